"""Keeps slow work off vLLM's one processor thread.

vLLM's own code finds out what its cache lacks, and with which settings the processor is called. Where it
comes to slow work, its pass over the request is given up, the work is done on another thread, and a new pass
finds the result. Each pass looks into vLLM's cache anew, so an item may be evicted in between.
"""

import asyncio
import contextlib
import functools
import os
import threading
from collections.abc import Awaitable, Callable, Hashable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeVar

from vllm.utils.torch_utils import set_default_torch_num_threads

_T = TypeVar("_T")
_MOST_WAITS = 8  # each pass repeats vLLM's own work of the one before it
_MOST_FRUITLESS_WAITS = 3


class _Waiting(BaseException):
    """No Exception, which vLLM and transformers would catch."""


@dataclass
class Pass:
    modalities: frozenset[str]
    may_wait: bool = False
    waits: int = 0
    has_changed_cache: bool = False  # then there must be no other pass: the engine's cache has to follow
    started: dict[Hashable, Future[Any]] = field(default_factory=dict)
    asked: dict[Hashable, Callable[[], Any]] = field(default_factory=dict)
    taken: set[Hashable] = field(default_factory=set)  # the keys whose results a pass has used
    parsed: dict[str, list[Any]] = field(default_factory=dict)  # the latest items, by modality
    processors: dict[int, tuple[Any, Any]] = field(default_factory=dict)  # by id, each with its hooked copy

    @property
    def expects_another(self) -> bool:
        """Most requests wait only once, and should not pay for a copy of their result."""
        return self.may_wait and not self.has_changed_cache and (len(self.modalities) > 1 or self.waits > 1)

    def run(self, process: Callable[[], _T]) -> _T:
        self.processors = {}
        token = current.set(self)
        try:
            return process()
        finally:
            current.reset(token)


current: ContextVar[Pass | None] = ContextVar("shmtensor_pass", default=None)
_has_turn = ContextVar("shmtensor_has_turn", default=False)
_turn = threading.Lock()


def off_thread(key: Hashable, work: Callable[[], _T], copy_of: Callable[[_T], _T] | None = None) -> _T:
    """What `work` gives. `key` names it in all passes over one request.

    They all get the same object, so a result that the caller may change needs `copy_of`.
    """
    running = current.get()
    if running is not None:
        running.asked[key] = work
        if (
            running.may_wait
            and not running.has_changed_cache
            and not (key in running.started and running.started[key].done())
        ):
            raise _Waiting
        if key in running.started:
            running.taken.add(key)
            result: _T = running.started[key].result()
            if copy_of is not None and running.expects_another:
                return copy_of(result)
            if copy_of is not None:
                del running.started[key]
            return result
    if not _has_turn.get():
        return work()
    _turn.release()
    token = _has_turn.set(False)
    try:
        return work()
    finally:
        _has_turn.reset(token)
        _turn.acquire()


def foresee(key: Hashable, work: Callable[[], Any]) -> None:
    """Starts work that off_thread() will probably be asked for."""
    if key not in this().started:
        this().started[key] = start(work)


def is_first_work() -> bool:
    running = current.get()
    return running is not None and not running.asked and not running.started


def this() -> Pass:
    running = current.get()
    assert running is not None
    return running


def note_change_of_cache() -> None:
    if (running := current.get()) is not None:
        running.has_changed_cache = True


@contextlib.contextmanager
def in_turn() -> Iterator[None]:
    """For code that must not run on two threads at once, as Numba's. off_thread() lets others in."""
    if _has_turn.get():
        yield
        return
    with _turn:
        token = _has_turn.set(True)
        try:
            yield
        finally:
            _has_turn.reset(token)


async def until_done(running: Pass, run: Callable[[], Awaitable[_T]]) -> _T:
    """`run` makes the pass `running` on vLLM's thread."""
    while running.waits < min(_MOST_WAITS, len(running.taken) + _MOST_FRUITLESS_WAITS):
        running.may_wait = True
        with contextlib.suppress(_Waiting):
            return await run()
        running.waits += 1
        asked, running.asked = running.asked, {}
        running.started |= {key: start(work) for key, work in asked.items() if key not in running.started}
        await asyncio.gather(*map(asyncio.wrap_future, running.started.values()), return_exceptions=True)
    running.may_wait = False
    return await run()


def start(work: Callable[[], _T]) -> Future[_T]:
    def as_on_vllms_thread() -> _T:
        with set_default_torch_num_threads():
            return work()

    return _threads(os.getpid()).submit(as_on_vllms_thread)


@functools.cache
def _threads(process: int) -> ThreadPoolExecutor:
    """A fork needs its own."""
    return ThreadPoolExecutor(thread_name_prefix="shmtensor")
