"""Writes requests' hidden states on threads of its own, and tells readers if they will not come."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import torch

from .._client import Client
from .._deadline import Deadline
from .._errors import Error, Full, Timeout, Unsupported
from . import streams
from .failures import Failures
from .link import SILENCE, Link, Warnings
from .metrics import Outcome
from .options import Options

_THREADS = 4
_MORE_ROOM = "Take the objects sooner, or give the daemon more memory: --capacity, and Docker's --shm-size"


class States(NamedTuple):
    request_id: str
    key: str
    token_ids: Sequence[int]
    like: torch.Tensor  # has their type and device, and ends in [layers, hidden size]
    gather: Callable[[torch.Tensor], object]  # fills [tokens, layers, hidden size] on that device


class StateWriter:
    def __init__(
        self, options: Options, link: Link, count: Callable[[Outcome], None], own_gpu: str | None = None
    ) -> None:
        """`own_gpu` is the placement that the states are in already, such as "cuda:0"."""
        self.options, self.link, self.count, self._own_gpu = options, link, count, own_gpu
        self.failures = Failures(link, options.ttl)
        self._slower = Warnings("hidden states take a slower way")
        self._threads = ThreadPoolExecutor(_THREADS, "shmtensor-hidden-states")

    def start(self, states: States, written: Any = None) -> Future[None]:
        """`written` is the event, on a GPU, after which the states can be read."""

        def save(deadline: Deadline) -> None:
            with streams.after(written, states.like.device):
                outcome = self._write(states, deadline)
            self.count(outcome)

        return self.attempt(states.key, save)

    def attempt(self, key: str, work: Callable[[Deadline], None]) -> Future[None]:
        """For work that may wait for room. If it raises, the key's readers are told why."""
        return self._threads.submit(self._attempt, key, work, Deadline(self.options.timeout or 0))

    def fail(self, key: str, cause: Exception | str) -> None:
        if isinstance(cause, Exception):
            self.link.report(cause)
        self.failures.add(key, f"{cause}. {_MORE_ROOM}" if isinstance(cause, Full) else str(cause))
        self.count("miss")

    def close(self) -> None:
        self._threads.shutdown()
        self.failures.close()

    def _attempt(self, key: str, work: Callable[[Deadline], None], deadline: Deadline) -> None:
        try:
            if deadline.left(grace=SILENCE) == 0:
                raise Timeout("the requests before it took up its timeout")
            work(deadline)
        except Exception as error:  # also torch's, such as a GPU's lack of memory
            self.fail(key, error)

    def _write(self, states: States, deadline: Deadline) -> Outcome:
        client, placement = self.link.client(patient=True), self.options.placement
        if placement == "cuda" and self._own_gpu:
            placement = self._own_gpu
        try:
            is_at_full_speed = self._write_to(client, placement, states, deadline)
        except Unsupported as error:
            if not placement.startswith("cuda"):
                raise
            self._slower.report(error)  # the daemon has no pool on that GPU
            self._write_to(client, "pool", states, deadline)
            return "fallback"
        return "hit" if is_at_full_speed else "fallback"

    def _write_to(self, client: Client, placement: str, states: States, deadline: Deadline) -> bool:
        """Gives whether it went at full speed."""
        token_ids = torch.tensor(states.token_ids, dtype=torch.int64)
        shape = (len(token_ids), *states.like.shape[-2:])
        keywords: dict[str, Any] = {"ttl": self.options.ttl, "placement": placement}
        keywords["meta"] = {"request_id": states.request_id}
        is_on_host = states.like.is_cpu and not self._own_gpu
        if placement == self._own_gpu or (is_on_host and not placement.startswith("cuda")):
            specs = {"hidden_states": (shape, states.like.dtype), "token_ids": (shape[:1], "int64")}
            stream = streams.current_stream(states.like)  # this thread's, not the model's
            keywords |= {"stream": stream, "zero": False}  # all of it is written
            with client.create(states.key, specs, timeout=deadline.left(), **keywords) as draft:
                draft["token_ids"].torch().copy_(token_ids)
                states.gather(draft["hidden_states"].torch())
            return True
        # Gathered first, so that the put makes one transfer and not one for each part.
        tensors = {"hidden_states": states.like.new_empty(shape), "token_ids": token_ids}
        states.gather(tensors["hidden_states"])
        is_at_full_speed = self._pin(client) if self._own_gpu and placement == "pool" else True
        client.put(states.key, tensors, timeout=deadline.left(), **keywords)
        return is_at_full_speed

    def _pin(self, client: Client) -> bool:
        try:
            client.pin_pool()
        except Error as error:
            self._slower.report(error)
            return False
        return True
