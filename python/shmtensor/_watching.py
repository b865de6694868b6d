"""News of keys, streams and queues that takes no thread for each waiter. Each loop has one native watcher."""

import asyncio
import os
import weakref
from collections.abc import Callable

from . import _native

Start = Callable[[_native.Watcher], int]


class _Watcher:
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.pid = os.getpid()
        self.native = _native.Watcher()
        self.waiting: dict[int, Watch] = {}
        loop.add_reader(self.native.fileno(), self._deliver)

    def _deliver(self) -> None:
        for number, aborted in self.native.events():
            if number in self.waiting:
                self.waiting[number].wake(aborted)


# The loop's reader is what keeps its watcher, so that it goes when the loop is closed.
_watchers: weakref.WeakKeyDictionary[object, weakref.ref[_Watcher]] = weakref.WeakKeyDictionary()


class Watch:
    """`news` is done once the call is worth another try. It tells whether the key's writer gave up.

    There may be tens of thousands, so it makes few objects for the garbage collector to walk.
    """

    __slots__ = ("_number", "_watcher", "news")

    def __init__(self, start: Start) -> None:
        loop = asyncio.get_running_loop()
        watcher = _watchers[loop]() if loop in _watchers else None
        if watcher is None or watcher.pid != os.getpid():
            watcher = _Watcher(loop)
            _watchers[loop] = weakref.ref(watcher)
        self._watcher, self._number = watcher, start(watcher.native)
        self.news: asyncio.Future[bool] = loop.create_future()
        watcher.waiting[self._number] = self

    def wake(self, aborted: bool = False) -> None:
        if not self.news.done():
            self.news.set_result(aborted)

    def wake_from_any_thread(self) -> None:
        self.news.get_loop().call_soon_threadsafe(self.wake)

    def end(self) -> None:
        del self._watcher.waiting[self._number]
        self._watcher.native.cancel(self._number)
