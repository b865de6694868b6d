"""Runs a call that may wait on another thread, so that cancelling its coroutine leaves nothing behind."""

import asyncio
import contextlib
import functools
import os
import queue
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from typing import Any, TypeVar

from . import _native

_T = TypeVar("_T")


class _Threads:
    """A thread for each wait. With fewer, waiting gets could starve the very put that they wait for.

    Not a ThreadPoolExecutor, whose threads Python joins at exit: one pending wait would hang the process.
    """

    def __init__(self) -> None:
        self._calls: queue.SimpleQueue[tuple[Future[Any], Callable[[], Any]]] = queue.SimpleQueue()
        self._idle = threading.Semaphore(0)

    def submit(self, call: Callable[..., _T], *arguments: object) -> Future[_T]:
        if not self._idle.acquire(blocking=False):
            threading.Thread(target=self._serve, name="shmtensor", daemon=True).start()
        work: Future[_T] = Future()
        self._calls.put((work, functools.partial(call, *arguments)))
        return work

    def _serve(self) -> None:
        while True:
            _perform(*self._calls.get())
            self._idle.release()


def _perform(work: Future[_T], call: Callable[[], _T]) -> None:
    if work.set_running_or_notify_cancel():
        try:
            work.set_result(call())
        except BaseException as error:
            work.set_exception(error)
            del work  # see run()


@functools.cache
def _threads(pid: int) -> _Threads:
    """Keyed by process, because a forked child has none of its parent's threads."""
    return _Threads()


def _undo_if_done(work: Future[_T], undo: Callable[[_T], object] | None) -> None:
    with contextlib.suppress(Exception, CancelledError):
        if work.exception() is None and undo is not None:
            undo(work.result())


async def run(call: Callable[[], _T], undo: Callable[[_T], object] | None = None) -> _T:
    """If it is cancelled, it stops the call, or has `undo` take back its result, and only then raises."""
    threads = _threads(os.getpid())
    cancellation = _native.Cancellation()
    work: Future[_T] = threads.submit(cancellation.run, call)
    try:
        return await asyncio.wrap_future(work)
    except asyncio.CancelledError:
        cancellation.request()
        await asyncio.shield(asyncio.wrap_future(threads.submit(_undo_if_done, work, undo)))
        raise
    finally:
        # It holds its error, whose traceback holds this frame. That cycle would keep the callers' locals, and
        # so their leases, until a garbage collection.
        del work
