"""Limits how many of a loop's calls are on threads at once.

Each kind of call has a lane of its own, so calls that wait for one thing never hold up the calls that would
give it to them. In a lane, the oldest calls have a thread to wait on. The others queue for one. Meanwhile
they share two more threads for tries that do not wait, so a call that need not wait is not stuck behind them.
"""

import asyncio
import contextlib
import math
import weakref
from collections import OrderedDict
from collections.abc import Iterator
from typing import NamedTuple

from ._errors import Error, Full, NotFound, Timeout

_THREADS_FOR_TRIES = 2


class Kind(NamedTuple):
    name: str
    threads: int  # to wait on
    late: type[Error]  # what a call raises if its timeout is over before it has had a thread
    not_yet: tuple[type[Error], ...] = ()  # what a try raises where the call would have waited
    least_pause: float = 0.1  # seconds between a queued call's tries


SHORT = Kind("short requests", 4, Timeout)
ROOM = Kind("requests for memory", 8, Full, (Full,))
READS = Kind("reads of file objects", 4, Timeout)
PREFETCHES = Kind("prefetches", 2, Timeout)


def features(kind: str) -> Kind:
    """A try sends the media and queues its computation, so it is repeated only when the timeout is over."""
    return Kind(f"{kind} requests", 8, Timeout, (Timeout, Full), math.inf)


def queue_room(name: str) -> Kind:
    """Room is saved only for a put that waits in the library, so these take threads."""
    return Kind(f"puts into queue {name!r:.300}", 4, Full, (Full,))


def node(name: str) -> Kind:
    return Kind(f"requests to node {name!r:.300}", 8, Timeout, (NotFound, Full))


class Places:
    """A semaphore that gives its places in order, and whose waiters can do other things meanwhile."""

    def __init__(self, count: int) -> None:
        self._free = count
        self.line: OrderedDict[asyncio.Future[None], None] = OrderedDict()

    @contextlib.contextmanager
    def claim(self) -> Iterator[asyncio.Future[None]]:
        """The future is done once the place is the caller's."""
        place = asyncio.get_running_loop().create_future()
        self.line[place] = None
        self._admit()
        try:
            yield place
        finally:
            if place in self.line:
                del self.line[place]
            elif not place.get_loop().is_closed():
                self._free += 1
                self._admit()

    def _admit(self) -> None:
        if self._free > 0 and self.line:
            self._free -= 1
            self.line.popitem(last=False)[0].set_result(None)


class Lane:
    def __init__(self, kind: Kind) -> None:
        self._kind = kind
        self.waits, self.tries = Places(kind.threads), Places(_THREADS_FOR_TRIES)
        # When a call last gave up on a silent daemon or node, and what it said.
        self.silence = (-math.inf, "")

    def pause(self) -> float:
        """It grows with the queue, so that the lane makes at most 200 repeated tries a second."""
        return max(self._kind.least_pause, len(self.waits.line) / 200)


# A lane lives only while calls are in it.
_lanes: weakref.WeakValueDictionary[object, Lane] = weakref.WeakValueDictionary()


def lane_of(socket: str, kind: Kind) -> Lane:
    """The running loop's clients of one daemon share it."""
    key = (id(asyncio.get_running_loop()), socket, kind.name)
    return _lanes.get(key) or _lanes.setdefault(key, Lane(kind))
