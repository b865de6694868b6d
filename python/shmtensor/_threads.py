"""Runs an async client's blocking calls on threads, so that their coroutines can be cancelled."""

import asyncio
import contextlib
import functools
import os
import queue
import sys
import threading
import weakref
from collections.abc import Callable
from typing import Any, TypeVar, cast

from . import _native

_T = TypeVar("_T")
_IDLE_SECONDS = 1.0  # after which a thread ends


class _Outcome(asyncio.Future[Any]):
    """Cancelling it only asks the call to stop. The task gets its CancelledError once the call has ended."""

    cancellation: _native.Cancellation

    def cancel(self, msg: Any = None) -> bool:
        self.cancellation.request()
        return False


class _Job:
    def __init__(self, call: Callable[[], object], outcome: _Outcome) -> None:
        self._call = functools.partial(outcome.cancellation.run, call)
        self._outcome = weakref.ref(outcome)
        self._result: object = None
        self._error: BaseException | None = None

    def perform(self) -> None:
        try:
            self._result = self._call()
        except BaseException as error:
            self._error = error
        del self._call

    def report(self) -> None:
        outcome = self._outcome()
        with contextlib.suppress(RuntimeError):  # the loop is closed
            if outcome is not None:
                outcome.get_loop().call_soon_threadsafe(self._settle, outcome)

    def _settle(self, outcome: _Outcome) -> None:
        if self._error is None:
            outcome.set_result(self._result)
        else:
            outcome.set_exception(self._error)
        self._result = self._error = None  # the error's traceback holds this job


class Threads:
    """Gives each call a thread at once. _lanes.py limits how many calls there are.

    Not a ThreadPoolExecutor, whose threads Python joins at exit: one pending wait would hang the process.
    It has no lock, which a fork could leave taken.
    """

    def __init__(self) -> None:
        self._idle: list[queue.SimpleQueue[_Job | None]] = []  # each idle thread's inbox
        self._pid = os.getpid()
        self._closed = False

    def close(self) -> None:
        """Ends the idle threads. From now on each thread ends with its call."""
        self._closed = True
        with contextlib.suppress(IndexError):
            while True:
                self._idle.pop().put(None)

    async def run(
        self,
        call: Callable[[], _T],
        undo: Callable[[_T], object] | None,
        cancellation: _native.Cancellation,
        limit: float,
    ) -> _T:
        """If the task is cancelled, the call is stopped. If it is too late, `undo` takes back the result.

        A call that others can see has no `undo`. It then returns, and the task's next await is cancelled.
        After `limit` seconds the call is stopped too, and raises its own error.
        """
        outcome = self._start(call, cancellation)
        # This timer also keeps the task alive, which the thread does not. So a task whose loop was closed
        # under it is collected, which stops the call.
        keeper = outcome.get_loop().call_later(limit, outcome.cancel)
        try:
            return cast("_T", await outcome)
        except asyncio.CancelledError:
            if outcome.exception() is not None:
                raise
            if undo is None:
                _cancel_again(asyncio.current_task())
                return cast("_T", outcome.result())
            with contextlib.suppress(Exception):
                await self._start(functools.partial(undo, outcome.result()), _native.Cancellation())
            raise
        finally:
            cancellation.request()
            keeper.cancel()
            # It holds its error, whose traceback holds this frame. That cycle would keep the callers' locals,
            # and so their leases, until a garbage collection.
            del outcome

    def _start(self, call: Callable[[], object], cancellation: _native.Cancellation) -> _Outcome:
        if self._pid != os.getpid():  # the child of a fork has none of its parent's threads
            self._pid, self._idle = os.getpid(), []
        try:
            inbox = self._idle.pop()
        except IndexError:
            inbox = queue.SimpleQueue()
            threading.Thread(target=self._serve, args=(inbox,), name="shmtensor", daemon=True).start()
        outcome = _Outcome()
        outcome.cancellation = cancellation
        inbox.put(_Job(call, outcome))
        return outcome

    def _serve(self, inbox: queue.SimpleQueue[_Job | None]) -> None:
        job = inbox.get()
        while job is not None:
            job.perform()
            self._idle.append(inbox)  # before the report, so that the caller's next call finds this thread
            job.report()
            del job
            job = self._next_job(inbox)

    def _next_job(self, inbox: queue.SimpleQueue[_Job | None]) -> _Job | None:
        with contextlib.suppress(queue.Empty):
            return inbox.get(timeout=0 if self._closed else _IDLE_SECONDS)
        try:
            self._idle.remove(inbox)
        except ValueError:  # somebody has just chosen this thread
            return inbox.get()
        return None


def _cancel_again(task: asyncio.Task[Any] | None) -> None:
    def cancel(task: asyncio.Task[Any]) -> None:
        if sys.version_info >= (3, 11):
            if task.cancelling() == 0:
                return  # asyncio.timeout() has taken its request back
            task.uncancel()
        task.cancel()

    # Not at once: a task that returned with a cancellation pending would lose its result.
    if task is not None:
        task.get_loop().call_soon(cancel, task)
