"""How coroutines wait. They repeat the sync call or run it on a thread, so its checks and errors hold."""

from __future__ import annotations

import asyncio
import contextlib
import math
import time
from collections.abc import Awaitable, Callable, Iterator
from typing import Any, TypeVar

from . import _lanes, _native
from ._deadline import Deadline
from ._errors import Aborted, Error, InvalidArgument, NotFound, Timeout, Unavailable
from ._threads import Threads
from ._watching import Start, Watch

_T = TypeVar("_T")
_GRACE = 0.25  # seconds that a call's last try may queue for a thread after its timeout
_ANSWER_TIME = 0.5  # seconds that the daemon gets for its answer after a timeout, as in the library
_LONGEST_TIMER = 1e9


class Waits:
    """The pending calls of one client, queue, follower or writer. close() ends them."""

    def __init__(self, owner: str, threads: Threads, socket: str, daemon_timeout: float) -> None:
        self._owner, self._threads = owner, threads
        self._socket, self._daemon_timeout = socket, daemon_timeout
        self._stops: set[Callable[[], object]] = set()
        self._closed = False

    def of(self, owner: str) -> Waits:
        """For something that a client gives out, and that outlives the client."""
        return Waits(owner, self._threads, self._socket, self._daemon_timeout)

    def close(self) -> None:
        self._closed = True
        for stop in list(self._stops):
            with contextlib.suppress(RuntimeError):  # its loop is closed
                stop()

    async def until(
        self,
        attempt: Callable[[], Awaitable[_T]],
        not_yet: type[Error],
        start: Start,
        deadline: Deadline,
        missing: str,
        watch_first: bool = False,
    ) -> _T:
        """Repeats `attempt` whenever the watch that `start` begins has news. It takes no thread to wait.

        At the deadline it raises Timeout for what is `missing`.
        """
        aborted = False
        while True:
            try:
                if not watch_first:
                    return await attempt()
                watch_first = False
            except not_yet as error:
                if aborted:
                    raise Aborted(f"{missing}: its writer died or gave up") from None
                if deadline.left() == 0:
                    if deadline.timeout:
                        why = str(error).rpartition('"')[2] if not_yet is NotFound else ""
                        raise Timeout(f"{missing} within {deadline.timeout} s{why}") from None
                    raise
            self._check_open()
            watch = Watch(start)
            timer = watch.news.get_loop().call_later(min(deadline.left(), _LONGEST_TIMER), watch.wake)
            self._stops.add(watch.wake_from_any_thread)
            try:
                aborted = not self._closed and await watch.news
            finally:
                self._stops.discard(watch.wake_from_any_thread)
                timer.cancel()
                watch.end()

    async def short(self, call: Callable[[], _T], undo: Callable[[_T], object] | None = None) -> _T:
        """For a request that the daemon answers at once."""
        return await self.request(_lanes.SHORT, lambda _: call(), Deadline(None), undo)

    async def request(
        self,
        kind: _lanes.Kind,
        call: Callable[[float | None], _T],
        deadline: Deadline,
        undo: Callable[[_T], object] | None = None,
        check: Callable[[], object] = lambda: None,
    ) -> _T:
        """Runs `call` on a thread of its lane, with the timeout that is left, or with 0 for a try.

        `undo` is as for Threads.run(). `check` runs on the loop first, and can raise to spare the thread.
        """
        lane, arrival = _lanes.lane_of(self._socket, kind), time.monotonic()

        async def run(timeout: float | None) -> _T:
            check()
            # The library bounds only a call that is given a timeout.
            is_unbounded = deadline.timeout and (not timeout or kind is _lanes.SHORT)
            limit = deadline.left() + _ANSWER_TIME if is_unbounded else _LONGEST_TIMER
            return await self._run(lambda: call(timeout), undo, lane, arrival, min(limit, _LONGEST_TIMER))

        try:
            with lane.waits.claim() as place:
                while not place.done():
                    with lane.tries.claim() as turn:
                        patience = deadline.left(_GRACE) if deadline.timeout else math.inf
                        await self._sleep(patience, place, turn)
                        self._check_open()
                        if place.done():
                            break
                        if not turn.done():
                            raise kind.late(f"earlier {kind.name} used up the {deadline.timeout} s timeout")
                        if deadline.left() == 0:
                            return await run(0)
                        with contextlib.suppress(*kind.not_yet):
                            return await run(0)
                    await self._sleep(min(lane.pause(), deadline.left()), place)
                return await run(deadline.timeout_left())
        except NotFound as error:
            if deadline.timeout and NotFound in kind.not_yet:  # the last try had no timeout of its own
                raise Timeout(f"{error} within {deadline.timeout} s") from None
            raise

    async def _run(
        self,
        call: Callable[[], _T],
        undo: Callable[[_T], object] | None,
        lane: _lanes.Lane,
        arrival: float,
        limit: float,
    ) -> _T:
        # The calls that were queued fail with the one that met the silence, or each would sit it out in turn.
        if lane.silence[0] > arrival:
            raise Unavailable(lane.silence[1])
        cancellation, start = _native.Cancellation(), time.monotonic()
        try:
            with self._stopped_by(cancellation.request):
                return await self._threads.run(call, undo, cancellation, limit)
        except Unavailable as error:
            is_the_hubs = error.__cause__ is not None
            if time.monotonic() - start >= self._daemon_timeout and not is_the_hubs:
                lane.silence = (time.monotonic(), str(error))
            raise
        except Error as error:
            if type(error) is Error:  # what an interrupted wait raises
                self._check_open()
                raise Unavailable(
                    "no answer came within the timeout (the daemon is stopped or busy)"
                ) from None
            raise

    def _check_open(self) -> None:
        if self._closed:
            raise InvalidArgument(f"the {self._owner} has been closed") from None

    async def _sleep(self, seconds: float, *futures: asyncio.Future[Any]) -> None:
        """Until one of the futures is done, the time is over, or close() is called."""
        if any(future.done() for future in futures):
            return
        loop = asyncio.get_running_loop()
        closing = loop.create_future()
        with self._stopped_by(lambda: loop.call_soon_threadsafe(closing.cancel)):
            timeout = seconds if seconds < _LONGEST_TIMER else None
            await asyncio.wait([closing, *futures], timeout=timeout, return_when=asyncio.FIRST_COMPLETED)

    @contextlib.contextmanager
    def _stopped_by(self, stop: Callable[[], object]) -> Iterator[None]:
        self._stops.add(stop)
        try:
            if self._closed:
                stop()
            yield
        finally:
            self._stops.discard(stop)
