"""Copies finished requests' hidden states out of vLLM's cache, on threads of its own."""

import threading
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import torch

from .. import _cuda
from .._deadline import Deadline
from .._errors import AlreadyExists, Error, Timeout
from . import _streams
from ._link import SILENCE, Link
from ._options import Options

_THREADS = 4
_MOST_UNTOLD_FAILURES = 10_000
_SECONDS_BETWEEN_TRIES = 0.25
_MOST_REASON_CHARACTERS = 1000


class Save(NamedTuple):
    request_id: str
    key: str
    token_ids: list[int]
    block_ids: list[int]
    error: str | None = None  # if set, nothing is saved, and readers are told this reason


class StateWriter:
    def __init__(self, cache: torch.Tensor, options: Options, link: Link) -> None:
        """`cache` is [blocks, layers, tokens of a block, hidden size]."""
        self._blocks = cache.transpose(1, 2)
        self._options, self._link = options, link
        self._threads = ThreadPoolExecutor(_THREADS, "shmtensor-hidden-states")
        self._saves: dict[str, Future[None]] = {}
        self._failures = _Failures(link, options.ttl)
        self._model_stream: Any = None

    def note_stream(self) -> None:
        """To be called inside a step, where the model's stream is the current one."""
        self._model_stream = _streams.current_stream(self._blocks)

    def start(self, save: Save) -> None:
        if save.error is not None:
            self._failures.add(save.key, save.error)
            return
        deadline = Deadline(self._options.timeout or 0)
        written = _streams.mark(self._model_stream)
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
            with _streams.after(written, self._blocks.device):
                self._write(save, deadline)
        except Exception as error:  # also torch's, such as a GPU's lack of memory
            self._link.report(error)
            self._failures.add(save.key, str(error))

    def _write(self, save: Save, deadline: Deadline) -> None:
        client, options = self._link.client(patient=True), self._options
        token_ids = torch.tensor(save.token_ids, dtype=torch.int64)
        shape = (len(token_ids), *self._blocks.shape[2:])
        device = self._blocks.device
        own_gpu = f"cuda:{device.index}" if _cuda.is_cuda(self._blocks) else None
        placement = own_gpu if own_gpu and options.placement == "cuda" else options.placement
        keywords: dict[str, Any] = {"ttl": options.ttl, "placement": placement}
        keywords["meta"] = {"request_id": save.request_id}
        if placement == own_gpu or (self._blocks.is_cpu and not placement.startswith("cuda")):
            specs = {"hidden_states": (shape, self._blocks.dtype), "token_ids": (shape[:1], "int64")}
            stream = _streams.current_stream(self._blocks)  # this thread's, not the model's
            keywords |= {"stream": stream, "zero": False}  # all of it is written
            with client.create(save.key, specs, timeout=deadline.left(), **keywords) as draft:
                draft["token_ids"].torch().copy_(token_ids)
                self._gather(save.block_ids, draft["hidden_states"].torch())
        else:
            # Gathered first, so that the put makes one transfer and not one for each block.
            states = self._gather(save.block_ids, self._blocks.new_empty(shape))
            if own_gpu and placement == "pool":
                client.pin_pool()
            tensors = {"hidden_states": states, "token_ids": token_ids}
            client.put(save.key, tensors, timeout=deadline.left(), **keywords)

    def _gather(self, block_ids: list[int], out: torch.Tensor) -> torch.Tensor:
        size = self._blocks.shape[1]
        whole, rest = divmod(len(out), size)
        index = torch.tensor(block_ids[:whole], dtype=torch.int64).to(out.device, non_blocking=True)
        torch.index_select(self._blocks, 0, index, out=out[: whole * size].unflatten(0, (whole, size)))
        if rest:
            out[-rest:] = self._blocks[block_ids[whole], :rest]
        return out


class _Failures:
    """Tells readers why their key will not come, as soon as a daemon answers."""

    def __init__(self, link: Link, ttl: float | None) -> None:
        self._link, self._ttl = link, ttl or 600  # a failure expires even if objects do not
        self._untold: deque[tuple[str, str]] = deque(maxlen=_MOST_UNTOLD_FAILURES)
        self._added, self._closed = threading.Event(), threading.Event()
        threading.Thread(target=self._tell, name="shmtensor-failures", daemon=True).start()

    def add(self, key: str, reason: str) -> None:
        self._untold.append((key, reason[:_MOST_REASON_CHARACTERS]))
        self._added.set()

    def close(self) -> None:
        self._closed.set()
        self._added.set()

    def _tell(self) -> None:
        while self._added.wait() and not self._closed.is_set():
            self._added.clear()
            while self._untold and not self._closed.is_set():
                key, reason = self._untold.popleft()
                try:
                    self._link.client(patient=True).fail(key, reason, self._ttl)
                except AlreadyExists:
                    pass  # it was sealed after all
                except Error as error:
                    self._link.report(error)
                    self._untold.append((key, reason))
                    self._closed.wait(_SECONDS_BETWEEN_TRIES)
