"""Runs a call that may wait on another thread, so that cancelling its coroutine leaves nothing behind."""

import asyncio
import contextlib
import functools
import os
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from typing import TypeVar

from . import _native

_T = TypeVar("_T")

# A thread for each wait. With fewer, waiting gets could starve the very put that they wait for.
_MAX_THREADS = 1 << 16


@functools.cache
def _threads(pid: int) -> ThreadPoolExecutor:
    """Keyed by process, because a forked child has none of its parent's threads."""
    return ThreadPoolExecutor(_MAX_THREADS, thread_name_prefix="shmtensor")


def _undo_if_done(work: Future[_T], undo: Callable[[_T], object] | None) -> None:
    with contextlib.suppress(Exception, CancelledError):
        result = work.result()
        if undo is not None:
            undo(result)


async def run(call: Callable[[], _T], undo: Callable[[_T], object] | None = None) -> _T:
    """If it is cancelled, it stops the call, or has `undo` take back its result, and only then raises."""
    threads = _threads(os.getpid())
    cancellation = _native.Cancellation()
    work = threads.submit(cancellation.run, call)
    try:
        return await asyncio.wrap_future(work)
    except asyncio.CancelledError:
        cancellation.request()
        await asyncio.shield(asyncio.wrap_future(threads.submit(_undo_if_done, work, undo)))
        raise
