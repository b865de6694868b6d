"""Encoder outputs in the daemon.

Each is in host memory, where engines on any GPU can read it. A `cuda` placement adds a copy on the GPU that
computed it, for the engines there.
"""

import contextlib
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import torch

from .._client import Client
from .._deadline import Deadline
from .._errors import AlreadyExists, NotFound, Timeout, Unsupported
from .._serving import streams
from .._serving.link import SILENCE, Link
from .._serving.options import Options
from ._tally import Tally

_TENSOR = "encoder_output"
_ON_GPU = "/gpu"  # after the key of a copy
_MOST_UNSAVED_BYTES = 512 << 20


class EncoderStore:
    def __init__(self, config: Any, options: Options, link: Link, tally: Tally) -> None:
        self._options, self._link, self._tally = options, link, tally
        self._has_copies = options.placement.startswith("cuda")
        # Outputs reach a worker in another process through the host, so a copy on its GPU would not help.
        self._reads_copies = (
            self._has_copies
            and config.parallel_config.distributed_executor_backend == "uni"
            and config.device_config.device_type == "cuda"
        )
        self._thread = ThreadPoolExecutor(1, "shmtensor-encoder-cache")
        self._unsaved_bytes: dict[Future[None], int] = {}

    def read(self, key: str) -> torch.Tensor | None:
        client = self._link.client()
        if self._reads_copies:
            with contextlib.suppress(NotFound, Unsupported), client.get(key + _ON_GPU) as copy:
                if copy[_TENSOR].__dlpack_device__()[1] == torch.cuda.current_device():
                    return streams.copy_of(copy[_TENSOR])
        with contextlib.suppress(NotFound), client.get(key) as found:
            return found[_TENSOR].torch(device="cpu")
        return None

    def start_saving(self, key: str, output: torch.Tensor) -> None:
        self._unsaved_bytes = {save: size for save, size in self._unsaved_bytes.items() if not save.done()}
        if sum(self._unsaved_bytes.values()) > _MOST_UNSAVED_BYTES:
            self._give_up(Timeout("they come faster than the daemon takes them"))
            return
        computed = streams.mark(streams.current_stream(output))
        deadline = Deadline(self._options.timeout or 0)
        self._unsaved_bytes[self._thread.submit(self._save, key, output, computed, deadline)] = output.nbytes

    def close(self) -> None:
        self._thread.shutdown()

    def _save(self, key: str, output: torch.Tensor, computed: Any, deadline: Deadline) -> None:
        placement = self._options.placement
        try:
            if deadline.left(grace=SILENCE) == 0:
                raise Timeout("the outputs before it took up its timeout")
            client = self._link.client(patient=True)
            with streams.after(computed, output.device):
                self._put(client, key, output, "pool" if self._has_copies else placement, deadline)
                if self._has_copies:
                    self._put(client, key + _ON_GPU, output, placement, deadline)
        except Exception as error:  # also torch's
            self._give_up(error)

    def _put(
        self, client: Client, key: str, output: torch.Tensor, placement: str, deadline: Deadline
    ) -> None:
        with contextlib.suppress(AlreadyExists):
            client.put(
                key,
                {_TENSOR: output},
                ttl=self._options.ttl,
                evictable=True,
                placement=placement,
                timeout=deadline.left(),
            )

    def _give_up(self, error: Exception) -> None:
        self._link.report(error)
        self._tally.add("fallback")
