"""A payload as an object: its large tensors as they are, and the rest in vllm-omni's own encoding.

So what comes back has the types that vllm-omni's connectors give, such as dicts for its structs.
"""

import ctypes
import threading
from typing import Any

import numpy as np
import torch
from vllm_omni.distributed.omni_connectors.utils import serialization

from .. import _native
from .._objects import Object
from ._keys import REST

# What stands for a tensor in the rest has one of these.
_PART = "shmtensor"  # its name in the object
_INLINE = "shmtensor inline"  # its type, shape and bytes
_LEAST_BYTES = 64 << 10  # a smaller tensor is quicker inside the rest
_MOST_PARTS = 1023
_MOST_DIMENSIONS = 16
_TYPE_NAMES = {getattr(torch, name): name for name in _native.dtypes}


class _Encoder(serialization.OmniMsgpackEncoder):
    def __init__(self) -> None:
        super().__init__()
        self.parts: dict[str, Any] = {}

    def _encode_tensor(self, tensor: torch.Tensor) -> Any:
        if tensor.layout == torch.strided and (dtype := _TYPE_NAMES.get(tensor.dtype)):
            if self._is_part(tensor):
                return {serialization._TENSOR_MARKER: True, _PART: self._add(tensor)}
            if _is_plain(tensor):
                # vllm-omni's way takes five operations of torch, which are most of a small chunk's time.
                bits = ctypes.string_at(tensor.data_ptr(), tensor.nbytes)
                return {serialization._TENSOR_MARKER: True, _INLINE: (dtype, [*tensor.shape], bits)}
        return super()._encode_tensor(tensor)

    def _encode_ndarray(self, arr: Any) -> Any:
        is_known = type(arr) is np.ndarray and arr.dtype.isnative and arr.dtype.name in _native.dtypes
        if is_known and self._is_part(arr):
            return {serialization._NDARRAY_MARKER: True, _PART: self._add(arr)}
        return super()._encode_ndarray(arr)

    def _is_part(self, tensor: Any) -> bool:
        is_large = tensor.nbytes >= _LEAST_BYTES
        return bool(is_large and tensor.ndim <= _MOST_DIMENSIONS and len(self.parts) < _MOST_PARTS)

    def _add(self, tensor: Any) -> str:
        name = str(len(self.parts))
        self.parts[name] = tensor
        return name


def _is_plain(tensor: torch.Tensor) -> bool:
    """Whether it is small, and its values are the bytes at its address."""
    is_dense = type(tensor) is torch.Tensor and tensor.is_cpu and tensor.is_contiguous()
    has_bytes = is_dense and 0 < tensor.nbytes < _LEAST_BYTES and tensor.data_ptr() != 0
    return bool(has_bytes and not tensor.is_conj() and not tensor.is_neg())


class _Decoder(serialization.OmniMsgpackDecoder):
    """Copies, because a stage changes its inputs in place and keeps them for as long as it likes."""

    source: Any = None

    def _decode_tensor(self, obj: dict[str, Any]) -> Any:
        if _INLINE in obj:
            dtype, shape, bits = obj[_INLINE]
            return torch.frombuffer(bytearray(bits), dtype=getattr(torch, dtype)).view(shape)
        return self.source[obj[_PART]].torch() if _PART in obj else super()._decode_tensor(obj)

    def _decode_ndarray(self, obj: dict[str, Any]) -> Any:
        return self.source[obj[_PART]].numpy() if _PART in obj else super()._decode_ndarray(obj)


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.encoder, self.decoder = _Encoder(), _Decoder()


_own = _PerThread()


def pack(payload: Any) -> dict[str, Any]:
    """The tensors to put."""
    encoder = _own.encoder
    try:
        return {REST: np.frombuffer(encoder.encode(payload), np.uint8), **encoder.parts}
    finally:
        encoder.parts.clear()


def unpack(source: Object) -> Any:
    decoder = _own.decoder
    decoder.source = source
    try:
        return decoder.decode(source[REST].numpy(copy=False).data)
    finally:
        decoder.source = None
