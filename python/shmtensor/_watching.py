"""Waits that take no thread of their own. Each event loop has one native watcher."""

import asyncio
import os
import time
import weakref
from collections.abc import Callable
from typing import Literal

from . import _native
from ._errors import InvalidArgument

Outcome = Literal["ready", "aborted", "late"]
Start = Callable[[_native.Watcher], int]

_CALLS_AT_ONCE = 8


class Watcher:
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.pid = os.getpid()
        self.native = _native.Watcher()
        self.waiting: dict[int, asyncio.Future[Outcome]] = {}
        loop.add_reader(self.native.fileno(), self._deliver)
        # For short calls to the daemon, which thousands of waiters may become ready for together.
        self.turns = asyncio.Semaphore(_CALLS_AT_ONCE)

    def _deliver(self) -> None:
        for number, aborted in self.native.events():
            if number in self.waiting:
                _settle(self.waiting[number], "aborted" if aborted else "ready")


# The loop's reader is what keeps its watcher, so that it goes when the loop is closed.
_watchers: weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, weakref.ref[Watcher]] = (
    weakref.WeakKeyDictionary()
)


def watcher() -> Watcher:
    loop = asyncio.get_running_loop()
    found = _watchers[loop]() if loop in _watchers else None
    if found is None or found.pid != os.getpid():
        found = Watcher(loop)
        _watchers[loop] = weakref.ref(found)
    return found


def deadline_of(timeout: float | None) -> float:
    """On time.monotonic(). None is for good."""
    seconds = _native.seconds(timeout)
    if not seconds >= 0:
        raise InvalidArgument(f"timeout is {timeout}, but must be 0 or more seconds")
    return time.monotonic() + seconds


def _settle(future: asyncio.Future[Outcome], outcome: Outcome) -> None:
    if not future.done():
        future.set_result(outcome)


class Watch:
    """Starts at once, and ends with its `with`."""

    __slots__ = ("_future", "_number", "_timer", "_watcher")

    def __init__(self, start: Start, deadline: float) -> None:
        loop, self._watcher = asyncio.get_running_loop(), watcher()
        self._number = start(self._watcher.native)
        self._future = self._watcher.waiting[self._number] = loop.create_future()
        left = deadline - time.monotonic()
        self._timer = loop.call_later(left, _settle, self._future, "late") if left < 1e9 else None

    def __enter__(self) -> asyncio.Future[Outcome]:
        return self._future

    def __exit__(self, *exception: object) -> None:
        del self._watcher.waiting[self._number]
        self._watcher.native.cancel(self._number)
        if self._timer is not None:
            self._timer.cancel()
