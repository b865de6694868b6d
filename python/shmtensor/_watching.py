"""News of keys, streams and queues that takes no thread for each waiter. Each loop has one native watcher."""

import asyncio
import contextlib
import os
import weakref
from collections.abc import Callable, Iterator

from . import _native

Start = Callable[[_native.Watcher], int]


class _Watcher:
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.pid = os.getpid()
        self.native = _native.Watcher()
        self.waiting: dict[int, asyncio.Future[bool]] = {}
        loop.add_reader(self.native.fileno(), self._deliver)

    def _deliver(self) -> None:
        for number, aborted in self.native.events():
            if number in self.waiting:
                self.waiting[number].set_result(aborted)


# The loop's reader is what keeps its watcher, so that it goes when the loop is closed.
_watchers: weakref.WeakKeyDictionary[object, weakref.ref[_Watcher]] = weakref.WeakKeyDictionary()


@contextlib.contextmanager
def watch(start: Start) -> Iterator[asyncio.Future[bool]]:
    """The future is done once the call is worth another try. It tells whether the key's writer gave up."""
    loop = asyncio.get_running_loop()
    watcher = _watchers[loop]() if loop in _watchers else None
    if watcher is None or watcher.pid != os.getpid():
        watcher = _Watcher(loop)
        _watchers[loop] = weakref.ref(watcher)
    number = start(watcher.native)
    watcher.waiting[number] = loop.create_future()
    try:
        yield watcher.waiting[number]
    finally:
        del watcher.waiting[number]
        watcher.native.cancel(number)
