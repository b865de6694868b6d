"""Gives Triton Inference Server tensors where they lie in the pool."""

import os
import sys
import threading
from collections.abc import Mapping
from typing import Any

from ._errors import InvalidArgument, NotFound, Unsupported
from ._tensors import Tensor

_DATATYPES = {
    "bool": "BOOL",
    "bfloat16": "BF16",
    **{f"float{bits}": f"FP{bits}" for bits in (16, 32, 64)},
    **{f"{sign}int{bits}": f"{sign}int{bits}".upper() for sign in ("", "u") for bits in (8, 16, 32, 64)},
}


class SharedPool:
    """Registers the pool with a Triton on this node: once, and again when either has been replaced.

    `triton` is tritonclient's InferenceServerClient, for HTTP or gRPC. `headers` go with each of its calls.
    """

    def __init__(self, triton: Any, *, headers: Mapping[str, str] | None = None) -> None:
        self._triton, self._headers = triton, dict(headers or {})
        self._is_grpc = type(triton).__module__.startswith("tritonclient.grpc")
        self._regions: dict[str, tuple[str, int]] = {}  # by segment: the region's name and its bytes
        self._lock = threading.Lock()

    def infer(self, model_name: str, inputs: Mapping[str, Tensor], **options: Any) -> Any:
        """Triton's infer, with tensors such as `obj["hidden"]` for its inputs, or a whole object."""
        from tritonclient.utils import InferenceServerException

        held = dict(inputs)  # each is a lease, which lasts until Triton has answered
        headers = self._headers | (options.pop("headers", None) or {})

        def attempt() -> Any:
            placed = [self.input(name, tensor) for name, tensor in held.items()]
            return self._triton.infer(model_name, placed, headers=headers, **options)

        try:
            return attempt()
        except InferenceServerException as error:
            if "Unable to find shared memory region" not in str(error):
                raise
        self._regions = {}  # Triton has restarted
        return attempt()

    def input(self, name: str, tensor: Tensor) -> Any:
        """An InferInput for a call of your own. Hold the tensor until Triton has answered."""
        if not isinstance(tensor, Tensor):
            raise InvalidArgument(f"the input {name!r} is a {type(tensor).__name__}: put it, and pass get's")
        if tensor.dtype not in _DATATYPES:
            raise Unsupported(f"Triton has no type for the {tensor.dtype} of {name!r}")
        where = tensor.descriptor()
        if not (where["shm_name"] or "").endswith(".pool"):
            raise InvalidArgument(f'the input {name!r} is not in the pool: put it with placement="pool"')
        protocol = sys.modules["tritonclient.grpc" if self._is_grpc else "tritonclient.http"]
        placed = protocol.InferInput(name, where["shape"], _DATATYPES[tensor.dtype])
        region = self._region(where["shm_name"], where["offset"] + tensor.nbytes)
        placed.set_shared_memory(region, tensor.nbytes, where["offset"])
        return placed

    def _region(self, segment: str, end: int) -> str:
        with self._lock:
            if self._regions.get(segment, ("", -1))[1] < end:  # a larger capacity makes the pool grow
                self._regions[segment] = self._register(segment)
            return self._regions[segment][0]

    def _register(self, segment: str) -> tuple[str, int]:
        from tritonclient.utils import InferenceServerException

        name = segment.lstrip("/")
        try:
            size = os.path.getsize(f"/dev/shm/{name}")
        except FileNotFoundError:
            raise NotFound("the tensor's pool has been purged: put it again") from None
        region = f"{name}.{size}"
        same_socket = name.rsplit(".", 2)[0] + "."
        for other in self._registered():
            # Triton would keep a purged pool's memory for good, and cannot map one segment twice.
            if other.startswith(same_socket) and other != region:
                self._triton.unregister_system_shared_memory(other, headers=self._headers)
        try:
            self._triton.register_system_shared_memory(region, f"/{name}", size, headers=self._headers)
        except InferenceServerException:
            if region not in self._registered():  # by another process
                raise
        return region, size

    def _registered(self) -> list[str]:
        status = self._triton.get_system_shared_memory_status(headers=self._headers)
        return list(status.regions) if self._is_grpc else [region["name"] for region in status]
