"""A payload as an object: its large tensors as they are, and the rest in vllm-omni's own encoding.

So what comes back has the types that vllm-omni's connectors give, such as dicts for its structs.
"""

import threading
from typing import Any

import numpy as np
import torch
from vllm_omni.distributed.omni_connectors.utils import serialization

from .. import _native
from .._objects import Object
from ._keys import REST

_PART = "shmtensor"  # in place of a tensor's bytes: its name in the object
_LEAST_BYTES = 64 << 10  # a smaller tensor is quicker inside the rest
_MOST_PARTS = 1023
_MOST_DIMENSIONS = 16


class _Encoder(serialization.OmniMsgpackEncoder):
    def __init__(self) -> None:
        super().__init__()
        self.parts: dict[str, Any] = {}

    def _encode_tensor(self, tensor: torch.Tensor) -> Any:
        if tensor.layout == torch.strided and self._suits(tensor, str(tensor.dtype).removeprefix("torch.")):
            return {serialization._TENSOR_MARKER: True, _PART: self._add(tensor)}
        return super()._encode_tensor(tensor)

    def _encode_ndarray(self, arr: Any) -> Any:
        if type(arr) is np.ndarray and arr.dtype.isnative and self._suits(arr, arr.dtype.name):
            return {serialization._NDARRAY_MARKER: True, _PART: self._add(arr)}
        return super()._encode_ndarray(arr)

    def _suits(self, tensor: Any, dtype: str) -> bool:
        fits = tensor.ndim <= _MOST_DIMENSIONS and len(self.parts) < _MOST_PARTS
        return bool(tensor.nbytes >= _LEAST_BYTES and fits and dtype in _native.dtypes)

    def _add(self, tensor: Any) -> str:
        name = str(len(self.parts))
        self.parts[name] = tensor
        return name


class _Decoder(serialization.OmniMsgpackDecoder):
    """Copies, because a stage changes its inputs in place and keeps them for as long as it likes."""

    def __init__(self, source: Object) -> None:
        super().__init__()
        self._source = source

    def _decode_tensor(self, obj: dict[str, Any]) -> Any:
        return self._source[obj[_PART]].torch() if _PART in obj else super()._decode_tensor(obj)

    def _decode_ndarray(self, obj: dict[str, Any]) -> Any:
        return self._source[obj[_PART]].numpy() if _PART in obj else super()._decode_ndarray(obj)


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.encoder = _Encoder()


_own = _PerThread()


def pack(payload: Any) -> dict[str, Any]:
    """The tensors to put."""
    encoder = _own.encoder
    try:
        return {REST: np.frombuffer(encoder.encode(payload), np.uint8), **encoder.parts}
    finally:
        encoder.parts.clear()


def unpack(source: Object) -> Any:
    return _Decoder(source).decode(memoryview(source[REST].numpy(copy=False)))
