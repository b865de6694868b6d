"""Processes a prompt's media with our hooks. What fails is done again as in stock vLLM."""

import asyncio
import functools
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from contextvars import ContextVar
from typing import Any

from .._serving import metrics
from . import _passes
from ._medium import Medium

_has_siblings = ContextVar("shmtensor_has_siblings", default=False)


def keep_in_order(render: Callable[..., Any], name: str) -> Callable[..., Any]:
    """Hooks a renderer's coroutine, whose first parameter `name` is a list of prompts.

    They reach the engine together and in order, and only the first to enter vLLM's cache with an item carries
    its data. So they must enter it in that order too, with no other request's between them.
    """

    async def hooked(*arguments: Any, **keywords: Any) -> Any:
        token = _has_siblings.set(len(arguments[0] if arguments else keywords[name]) > 1)
        try:
            return await render(*arguments, **keywords)
        finally:
            _has_siblings.reset(token)

    return hooked


class Processing:
    def __init__(self, media: Sequence[Medium], process: Callable[..., Any], thread: Executor) -> None:
        self._media, self._process, self._thread = media, process, thread

    def process(self, prompt: Any, mm_data: Any, mm_uuids: Any, *more: Any, **keywords: Any) -> Any:
        this, process = _passes.Pass(frozenset(mm_data)), self._for_prompt(prompt, more, keywords)
        try:
            result = this.run(functools.partial(process, *self._as_ours(mm_data, mm_uuids)))
        except Exception as error:
            if this.has_changed_cache:
                raise
            failure = error
        else:
            return self._counted(result, mm_data)
        return self._counted(process(self._as_stock(mm_data), mm_uuids), mm_data, failure)

    async def process_async(
        self, prompt: Any, mm_data: Any, mm_uuids: Any, *more: Any, **keywords: Any
    ) -> Any:
        on_thread = functools.partial(asyncio.get_running_loop().run_in_executor, self._thread)
        if _has_siblings.get():
            return await on_thread(lambda: self.process(prompt, mm_data, mm_uuids, *more, **keywords))
        this, process = _passes.Pass(frozenset(mm_data)), self._for_prompt(prompt, more, keywords)
        try:
            ours = functools.partial(process, *self._as_ours(mm_data, mm_uuids))
            result = await _passes.until_done(this, lambda: on_thread(this.run, ours))
        except Exception as error:
            if this.has_changed_cache:
                raise
            failure = error
        else:
            return self._counted(result, mm_data)
        stock = await asyncio.wrap_future(_passes.start(lambda: self._as_stock(mm_data)))
        return self._counted(await on_thread(process, stock, mm_uuids), mm_data, failure)

    def _for_prompt(self, prompt: Any, more: Any, keywords: Any) -> Callable[[Any, Any], Any]:
        # A model may change the list of tokens, and the next pass needs it as it was.
        return lambda mm_data, mm_uuids: self._process(list(prompt), mm_data, mm_uuids, *more, **keywords)

    def _as_ours(self, mm_data: Any, mm_uuids: Any) -> tuple[Any, Any]:
        for medium in self._media:
            mm_data, mm_uuids = medium.request(mm_data, mm_uuids)
        return mm_data, mm_uuids

    def _as_stock(self, mm_data: Any) -> dict[str, Any]:
        stock = dict(mm_data)
        for medium, items in self._present(mm_data):
            is_list = isinstance(items, list)
            stock[medium.modality] = list(map(medium.as_stock, items)) if is_list else medium.as_stock(items)
        return stock

    def _counted(self, result: Any, mm_data: Any, failure: Exception | None = None) -> Any:
        """A failure that stock vLLM does not share is ours."""
        for medium, items in self._present(mm_data):
            if failure is not None:
                cause = failure.__cause__ or failure  # vLLM's error around it quotes the whole request
                medium.note_failure(cause if isinstance(cause, Exception) else failure)
            for item in items if isinstance(items, list) else [items]:
                if outcome := medium.outcome_of(item):
                    metrics.count(medium.modality, outcome if failure is None else "fallback")
        return result

    def _present(self, mm_data: Any) -> Iterator[tuple[Medium, Any]]:
        return ((medium, mm_data[medium.modality]) for medium in self._media if medium.modality in mm_data)
