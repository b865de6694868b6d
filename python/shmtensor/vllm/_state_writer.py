"""Copies finished requests' hidden states out of vLLM's cache, on threads of its own."""

from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import torch

from .. import _cuda
from .._client import Client
from .._deadline import Deadline
from .._errors import Aborted, Error, Full, Timeout, Unsupported
from .._serving import streams
from .._serving.failures import Failures
from .._serving.link import SILENCE, Link, Warnings
from .._serving.metrics import Outcome
from .._serving.options import Options
from ._tally import Tally

_THREADS = 4
_MORE_ROOM = "Take the objects sooner, or give the daemon more memory: --capacity, and Docker's --shm-size"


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
        self._is_on_host = cache.is_cpu
        self._own_gpu = f"cuda:{cache.device.index}" if _cuda.is_cuda(cache) else None
        self._group, self._options, self._link, self._tally = group, options, link, tally
        self._slower = Warnings("hidden states take a slower way")
        self._threads = ThreadPoolExecutor(_THREADS, "shmtensor-hidden-states")
        self._saves: dict[str, Future[None]] = {}
        self._failures = Failures(link, options.ttl)
        self._model_stream: Any = None

    def note_stream(self) -> None:
        """To be called inside a step, where the model's stream is the current one."""
        self._model_stream = streams.current_stream(self._blocks)

    def start(self, save: Save) -> None:
        if save.error is not None:
            self._fail(save, save.error)
            return
        deadline = Deadline(self._options.timeout or 0)
        written = streams.mark(self._model_stream)
        self._saves[save.request_id] = self._threads.submit(self._save, save, written, deadline)

    def take_finished(self) -> set[str]:
        """The requests whose blocks are no longer read."""
        finished = {request_id for request_id, save in self._saves.items() if save.done()}
        for request_id in finished:
            del self._saves[request_id]
        return finished

    def close(self) -> None:
        self._threads.shutdown()
        self._failures.close()

    def _save(self, save: Save, written: Any, deadline: Deadline) -> None:
        try:
            if deadline.left(grace=SILENCE) == 0:
                raise Timeout("the requests before it took up its timeout")
            with streams.after(written, self._blocks.device):
                outcome = self._write(save, deadline)
            self._tally.add(outcome)
        except Full as error:
            self._link.report(error)
            self._fail(save, f"{error}. {_MORE_ROOM}")
        except Exception as error:  # also torch's, such as a GPU's lack of memory
            self._link.report(error)
            self._fail(save, str(error))

    def _fail(self, save: Save, reason: str) -> None:
        self._failures.add(save.key, reason)
        self._tally.add("miss")

    def _write(self, save: Save, deadline: Deadline) -> Outcome:
        client, placement = self._link.client(patient=True), self._options.placement
        if placement == "cuda" and self._own_gpu:
            placement = self._own_gpu
        try:
            is_at_full_speed = self._write_to(client, placement, save, deadline)
        except Unsupported as error:
            if not placement.startswith("cuda"):
                raise
            self._slower.report(error)  # the daemon has no pool on that GPU
            self._write_to(client, "pool", save, deadline)
            return "fallback"
        return "hit" if is_at_full_speed else "fallback"

    def _write_to(self, client: Client, placement: str, save: Save, deadline: Deadline) -> bool:
        """Gives whether it went at full speed."""
        token_ids = torch.tensor(save.token_ids, dtype=torch.int64)
        shape = (len(token_ids), *self._blocks.shape[2:])
        keywords: dict[str, Any] = {"ttl": self._options.ttl, "placement": placement}
        keywords["meta"] = {"request_id": save.request_id}
        if placement == self._own_gpu or (self._is_on_host and not placement.startswith("cuda")):
            specs = {"hidden_states": (shape, self._blocks.dtype), "token_ids": (shape[:1], "int64")}
            stream = streams.current_stream(self._blocks)  # this thread's, not the model's
            keywords |= {"stream": stream, "zero": False}  # all of it is written
            with client.create(save.key, specs, timeout=deadline.left(), **keywords) as draft:
                draft["token_ids"].torch().copy_(token_ids)
                self._gather(save, draft["hidden_states"].torch())
            return True
        # Gathered first, so that the put makes one transfer and not one for each block.
        tensors = {"hidden_states": self._gather(save, self._blocks.new_empty(shape)), "token_ids": token_ids}
        is_at_full_speed = self._pin(client) if self._own_gpu and placement == "pool" else True
        client.put(save.key, tensors, timeout=deadline.left(), **keywords)
        return is_at_full_speed

    def _pin(self, client: Client) -> bool:
        try:
            client.pin_pool()
        except Error as error:
            self._slower.report(error)
            return False
        return True

    def _gather(self, save: Save, out: torch.Tensor) -> torch.Tensor:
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
        return out
