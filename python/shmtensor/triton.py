"""Gives tensors to Triton Inference Server through shared memory."""

import contextlib
import itertools
import mmap
import os
import sys
import threading
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from . import _triton_segments
from ._errors import InvalidArgument, NotFound, Unsupported
from ._tensors import Tensor
from ._triton_segments import Segment

_ALIGNMENT = 64
_DLPACK_HOST = 1
_DATATYPES = {
    "bool": "BOOL",
    "bfloat16": "BF16",
    **{f"float{bits}": f"FP{bits}" for bits in (16, 32, 64)},
    **{f"{sign}int{bits}": f"{sign}int{bits}".upper() for sign in ("", "u") for bits in (8, 16, 32, 64)},
}


class SharedPool:
    """Passes tensors to a Triton on this node, as copies in a segment that holds nothing else.

    `triton` is tritonclient's InferenceServerClient, for HTTP or gRPC. `headers` go with each of its calls.
    `whole_pool` saves the copy, but lets every client of that Triton read and change every object.
    """

    def __init__(
        self, triton: Any, *, headers: Mapping[str, str] | None = None, whole_pool: bool = False
    ) -> None:
        self._triton, self._headers, self._whole_pool = triton, dict(headers or {}), whole_pool
        self._is_grpc = type(triton).__module__.startswith("tritonclient.grpc")
        self._regions: dict[str, tuple[str, int]] = {}  # by segment: the region's name and its bytes
        self._idle: list[Segment] = []  # one for each call that ran at the same time
        self._lock = threading.Lock()

    def infer(self, model_name: str, inputs: Mapping[str, Tensor], **options: Any) -> Any:
        """Triton's infer, with tensors such as `obj["hidden"]` for its inputs, or a whole object."""
        from tritonclient.utils import InferenceServerException

        held = dict(inputs)  # each is a lease, which lasts until Triton has answered
        headers = self._headers | (options.pop("headers", None) or {})

        def attempt() -> Any:
            with self._placed(held) as placed:
                return self._triton.infer(model_name, placed, headers=headers, **options)

        try:
            return attempt()
        except InferenceServerException as error:
            if "Unable to find shared memory region" not in str(error):
                raise
        self._regions = {}  # Triton has restarted
        return attempt()

    def input(self, name: str, tensor: Tensor) -> Any:
        """An InferInput for a call of your own.

        It carries the bytes itself, since nothing tells when a segment could be wiped. With `whole_pool` it
        points into the pool: hold the tensor until Triton has answered.
        """
        from tritonclient.utils import triton_to_np_dtype

        placed = self._empty_input(name, tensor)
        if not self._whole_pool:
            placed.set_data_from_numpy(np.asarray(tensor, triton_to_np_dtype(placed.datatype())))
            return placed
        where = tensor.descriptor()
        if not (where["shm_name"] or "").endswith(".pool"):
            raise InvalidArgument(f'the input {name!r} is not in the pool: put it with placement="pool"')
        region = self._region(where["shm_name"], where["offset"] + tensor.nbytes)
        placed.set_shared_memory(region, tensor.nbytes, where["offset"])
        return placed

    def _empty_input(self, name: str, tensor: Tensor) -> Any:
        if not isinstance(tensor, Tensor):
            raise InvalidArgument(f"the input {name!r} is a {type(tensor).__name__}: put it, and pass get's")
        if tensor.dtype not in _DATATYPES:
            raise Unsupported(f"Triton has no type for the {tensor.dtype} of {name!r}")
        protocol = sys.modules["tritonclient.grpc" if self._is_grpc else "tritonclient.http"]
        return protocol.InferInput(name, list(tensor.shape), _DATATYPES[tensor.dtype])

    @contextlib.contextmanager
    def _placed(self, tensors: dict[str, Tensor]) -> Iterator[list[Any]]:
        if self._whole_pool or not tensors:
            yield [self.input(name, tensor) for name, tensor in tensors.items()]
            return
        placed = [self._empty_input(name, tensor) for name, tensor in tensors.items()]
        sizes = (-(-tensor.nbytes // _ALIGNMENT) * _ALIGNMENT for tensor in tensors.values())
        *offsets, end = itertools.accumulate(sizes, initial=0)
        segment = self._take_segment(end, next(iter(tensors.values())))
        memory = np.frombuffer(segment.memory, np.uint8, end)
        try:
            region = self._region(segment.name, end)
            for each, tensor, offset in zip(placed, tensors.values(), offsets, strict=True):
                is_on_host = tensor.__dlpack_device__()[0] == _DLPACK_HOST
                memory[offset : offset + tensor.nbytes] = tensor.uint8(copy=not is_on_host).reshape(-1)
                each.set_shared_memory(region, tensor.nbytes, offset)
            yield placed
        finally:
            memory.fill(0)
            self._idle.append(segment)

    def _take_segment(self, size: int, first: Tensor) -> Segment:
        with contextlib.suppress(IndexError):
            segment = self._idle.pop()
            if segment.pid == os.getpid() and segment.size >= size:
                return segment
            segment.remove()
            self._regions.pop(segment.name, None)
        _triton_segments.remove_abandoned()
        # With room to spare, so that inputs which keep growing do not each need a new one.
        return Segment(size + size // 4 + mmap.PAGESIZE, like=first.descriptor()["shm_name"])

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
        region = f"{name}.{size}" if self._whole_pool else name
        same_socket = name.rsplit(".", 2)[0] + "."
        for other in self._registered():
            # Triton would keep a removed segment's memory for good, and cannot map one segment twice.
            is_replaced = self._whole_pool and other.startswith(same_socket) and other != region
            if is_replaced or _triton_segments.is_removed(other):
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
