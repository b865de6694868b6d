"""Turns the tensors that callers pass into contiguous memory."""

import math
import sys
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from . import _cuda, _dtypes, _native
from ._errors import InvalidArgument

_DLPACK_HOST = (1, 3)  # plain and page-locked
_DLPACK_CUDA = (2, 13)  # plain and managed
_MAX_OBJECT_BYTES = 1 << 40


class Source(NamedTuple):
    """The first six fields are what the native put reads."""

    name: str
    dtype: int
    shape: tuple[int, ...]
    memory: object  # a buffer, or an address in `owner`
    nbytes: int
    on_device: bool = False
    device: int = 0
    stream: int = 0  # 0 stands for all of the device's work
    owner: object = None


def source_of(name: str, tensor: Any) -> Source:
    if isinstance(tensor, np.ndarray | np.generic):
        if hasattr(tensor, "mask"):
            raise InvalidArgument(f"{name!r} is a masked array; put its data and its mask as two tensors")
        dtype = tensor.dtype
        _check_size(name, tensor.nbytes)
        array = np.asarray(tensor, dtype if dtype.isnative else dtype.newbyteorder(), order="C")
        return Source(name, _type_of(name, dtype), array.shape, array, array.nbytes)
    if isinstance(tensor, getattr(sys.modules.get("torch"), "Tensor", ())):
        return _from_torch(name, tensor)
    if hasattr(tensor, "__dlpack__"):
        return _from_dlpack(name, tensor)
    if type(tensor).__module__.startswith("shmtensor"):
        raise InvalidArgument(
            f"{name!r} is a {type(tensor).__name__}: pass the torch() or numpy() of a tensor"
        )
    raise InvalidArgument(
        f"{name!r} is a {type(tensor).__name__}, not a NumPy array, torch tensor or DLPack tensor"
    )


def _type_of(name: str, dtype: Any) -> int:
    try:
        return _dtypes.number_of(dtype)
    except InvalidArgument as error:
        raise InvalidArgument(f"in {name!r}, {error}") from None


def _check_size(name: str, nbytes: int) -> None:
    """Before a copy: a broadcast tensor can be far larger than its memory."""
    if nbytes > _MAX_OBJECT_BYTES:
        raise InvalidArgument(f"{name!r} has {nbytes} bytes; the limit is 1 TiB")


def _from_torch(name: str, tensor: Any) -> Source:
    dtype, torch = _type_of(name, tensor.dtype), sys.modules["torch"]
    if tensor.is_nested:
        raise InvalidArgument(f"{name!r} is a nested tensor (put its unbind())")
    if tensor.layout != torch.strided:
        raise InvalidArgument(f"{name!r} is not a dense tensor (call to_dense() first)")
    if tensor.is_meta:
        raise InvalidArgument(f"{name!r} is on the meta device, and has no values")
    nbytes = tensor.numel() * tensor.element_size()
    _check_size(name, nbytes)
    dense = (tensor if _cuda.is_cuda(tensor) else tensor.cpu()).resolve_conj().resolve_neg().contiguous()
    if nbytes and not dense.data_ptr():
        raise InvalidArgument(f"{name!r} is a {type(tensor).__name__} that wraps other tensors; put those")
    device, stream = (dense.device.index, _cuda.current_stream(dense)) if dense.is_cuda else (0, 0)
    return Source(
        name, dtype, tuple(dense.shape), dense.data_ptr(), nbytes, dense.is_cuda, device, stream, dense
    )


def _from_dlpack(name: str, tensor: Any) -> Source:
    owner, address, device_type, device, (code, bits), shape, strides = _native.import_dlpack(tensor)
    dtype = _dtypes.number_of_dlpack(code, bits)
    if device_type not in _DLPACK_HOST + _DLPACK_CUDA:
        raise InvalidArgument(f"{name!r} is on DLPack device type {device_type}; copy it to the host first")
    on_device, size = device_type in _DLPACK_CUDA, bits // 8
    nbytes = math.prod(shape) * size
    _check_size(name, nbytes)
    if nbytes == 0 or all(n == 1 or strides[i] == math.prod(shape[i + 1 :]) for i, n in enumerate(shape)):
        return Source(name, dtype, shape, address, nbytes, on_device, device, owner=owner)
    if on_device:
        raise InvalidArgument(f"{name!r} is a CUDA tensor that is not contiguous; make it so first")
    # NumPy gathers the elements as bytes of their size, so it need not know the type.
    layout = {"shape": shape, "strides": tuple(stride * size for stride in strides), "typestr": f"|V{size}"}
    strided = SimpleNamespace(__array_interface__={**layout, "data": (address, True), "version": 3})
    return Source(name, dtype, shape, np.array(strided, order="C"), nbytes)
