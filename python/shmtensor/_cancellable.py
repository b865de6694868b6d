"""Runs a call that may wait on another thread, so that its coroutine can be cancelled."""

import asyncio
import contextlib
import functools
import os
import queue
import sys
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


async def commit(call: Callable[[], _T]) -> _T:
    """For a call that others can see, and that so cannot be undone.

    If it is cancelled too late to be stopped, it returns, and the task is cancelled at its next await.
    """
    cancellation = _native.Cancellation()
    work: Future[_T] = _threads(os.getpid()).submit(cancellation.run, call)
    try:
        return await asyncio.wrap_future(work)
    except asyncio.CancelledError:
        cancellation.request()
        work.cancel()
        await _finish(work)
        if work.cancelled() or work.exception() is not None:
            raise
        _cancel_again(asyncio.current_task())
        return work.result()
    finally:
        del work  # see run()


async def _finish(work: Future[_T]) -> None:
    """Waits through any further cancellation."""
    while not work.done():
        with contextlib.suppress(Exception, asyncio.CancelledError):
            await asyncio.wrap_future(work)


def _cancel_again(task: asyncio.Task[Any] | None) -> None:
    def cancel(task: asyncio.Task[Any]) -> None:
        if sys.version_info >= (3, 11):
            if task.cancelling() == 0:
                return  # asyncio.timeout() has taken its request back
            task.uncancel()
        task.cancel()

    # Not now: a task that returned with a cancellation pending would lose its result.
    if task is not None:
        task.get_loop().call_soon(cancel, task)
