"""Copies finished requests' hidden states out of vLLM's cache."""

import functools
from concurrent.futures import Future
from typing import Any, NamedTuple

import torch

from .. import _cuda
from .._errors import Aborted, Unsupported
from .._serving import state_writer, streams
from .._serving.link import Link
from .._serving.options import Options
from ._tally import Tally


class Save(NamedTuple):
    request_id: str
    key: str
    token_ids: list[int]
    block_ids: list[list[int]]  # for each group of the cache
    error: str | None = None  # if set, nothing is saved, and readers are told this reason


class Group(NamedTuple):
    """The group of vLLM's cache that has the hidden states."""

    position: int
    block_size: int  # the scheduler's, in tokens


class StateWriter:
    def __init__(self, cache: torch.Tensor, group: Group, options: Options, link: Link, tally: Tally) -> None:
        """`cache` is [blocks, layers, tokens of a kernel's block, hidden size]."""
        if cache.dim() != 4 or group.block_size % cache.shape[2]:
            raise Unsupported(f"a cache of {list(cache.shape)} has no blocks of {group.block_size} tokens")
        self._blocks = cache.transpose(1, 2)
        own_gpu = f"cuda:{cache.device.index}" if _cuda.is_cuda(cache) else None
        self._group, self._writer = group, state_writer.StateWriter(options, link, tally.add, own_gpu)
        self._saves: dict[str, Future[None]] = {}
        self._model_stream: Any = None

    def note_stream(self) -> None:
        """To be called inside a step, where the model's stream is the current one."""
        self._model_stream = streams.current_stream(self._blocks)

    def start(self, save: Save) -> None:
        if save.error is not None:
            self._writer.fail(save.key, save.error)
            return
        gather = functools.partial(self._gather, save)
        states = state_writer.States(save.request_id, save.key, save.token_ids, self._blocks, gather)
        self._saves[save.request_id] = self._writer.start(states, streams.mark(self._model_stream))

    def take_finished(self) -> set[str]:
        """The requests whose blocks are no longer read."""
        finished = {request_id for request_id, save in self._saves.items() if save.done()}
        for request_id in finished:
            del self._saves[request_id]
        return finished

    def close(self) -> None:
        self._writer.close()

    def _gather(self, save: Save, out: torch.Tensor) -> None:
        size = self._blocks.shape[1]
        # A kernel may want smaller blocks than the scheduler. The cache then has each in several parts.
        parts = self._group.block_size // size
        block_ids = [n * parts + part for n in save.block_ids[self._group.position] for part in range(parts)]
        if len(block_ids) * size < len(out):
            raise Aborted("vLLM's cache no longer has all of the request's tokens")
        whole, rest = divmod(len(out), size)
        index = torch.tensor(block_ids[:whole], dtype=torch.int64).to(out.device, non_blocking=True)
        torch.index_select(self._blocks, 0, index, out=out[: whole * size].unflatten(0, (whole, size)))
        if rest:
            out[-rest:] = self._blocks[block_ids[whole], :rest]
