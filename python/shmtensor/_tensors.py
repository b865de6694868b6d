"""A tensor in shared memory, as NumPy and torch see it."""

from __future__ import annotations

import base64
from typing import TYPE_CHECKING, Any, Generic, NoReturn, TypeVar, cast

import numpy as np

from . import _dtypes, _native, _sources
from ._errors import InvalidArgument

if TYPE_CHECKING:
    import torch
    from numpy.typing import NDArray

_ViewT = TypeVar("_ViewT", _native.Tensor, _native.DraftTensor)
_UINT8 = np.dtype(np.uint8)


class _TensorBase(Generic[_ViewT]):
    __slots__ = ("_view",)

    def __init__(self, view: _ViewT) -> None:
        self._view: _ViewT = view

    @property
    def name(self) -> str:
        return self._view.name

    @property
    def dtype(self) -> str:
        return _dtypes.NAMES[self._view.dtype]

    @property
    def shape(self) -> tuple[int, ...]:
        return self._view.shape

    @property
    def nbytes(self) -> int:
        return self._view.nbytes

    def __repr__(self) -> str:
        return f"<shmtensor.{type(self).__name__} {self.name!r} {self.dtype}{list(self.shape)}>"

    def __reduce__(self) -> NoReturn:
        raise TypeError("a shmtensor.Tensor cannot be pickled: send its object's key, or numpy() or torch()")

    def __array__(self, *arguments: object, **options: object) -> NoReturn:
        # Or np.asarray() would quietly wrap the handle in an array of objects.
        raise TypeError("call numpy() on a shmtensor.Tensor to get an array")

    def _numpy_dtype(self) -> np.dtype[Any]:
        try:
            return _dtypes.NUMPY[self._view.dtype]
        except KeyError:
            raise InvalidArgument(
                f"NumPy has no {self.dtype}: use uint8() for the bytes, or torch()"
            ) from None

    def _array_in_place(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
        if self._view.on_device:
            raise InvalidArgument("NumPy cannot see device memory in place: take a copy, or use torch()")
        return np.ndarray(shape, dtype, cast("memoryview", self._view))

    def _torch_in_place(self) -> torch.Tensor:
        import torch

        raw = torch.from_dlpack(self._view.dlpack())
        dtype = getattr(torch, self.dtype)
        return raw.view(dtype).view(self.shape) if self.nbytes else raw.new_empty(self.shape, dtype=dtype)


class Tensor(_TensorBase[_native.Tensor]):
    """A tensor of a sealed object. It holds its own lease, and so does each array that shows it in place."""

    __slots__ = ()

    def numpy(self, *, copy: bool = True) -> NDArray[Any]:
        """A writable copy, or with copy=False a read-only array in place."""
        return self._array(self._view.shape, self._numpy_dtype(), copy)

    def uint8(self, *, copy: bool = True) -> NDArray[np.uint8]:
        """The bytes, whatever the type: bfloat16 [n, 3584] is uint8 [n, 7168]."""
        return self._array(self._view.byte_shape, _UINT8, copy)

    def torch(self, *, copy: bool = True, device: torch.device | str | None = None) -> torch.Tensor:
        """A copy on `device`; by default where the object is.

        With copy=False the tensor is in place, and you must not write to it. torch cannot enforce that: in
        host memory a write crashes the process, and on a GPU it changes what every reader sees.
        """
        import torch

        if not copy:
            if device is not None:
                raise InvalidArgument("device= asks for a copy, so it cannot go with copy=False")
            return self._torch_in_place()
        if device is None:
            device = f"cuda:{self._view.device}" if self._view.on_device else "cpu"
        result = torch.empty(self.shape, dtype=getattr(torch, self.dtype), device=device)
        if not (result.is_cuda or result.is_cpu):
            return self.torch(device="cpu").to(device)
        stream = _sources.torch_stream(result) if result.is_cuda else 0
        self._view.copy_into(result.data_ptr(), self.nbytes, result.is_cuda, stream)
        return result

    def descriptor(self) -> dict[str, Any]:
        """Where a program without shmtensor finds the tensor; ready for JSON.

        It is good while the object is held; for the `named` placement, for as long as the name opens.
        """
        shm_name, offset, handle, uuid = self._view.describe()
        descriptor = {
            "shm_name": shm_name or None,
            "offset": offset,
            "nbytes": self.nbytes,
            "shape": list(self.shape),
            "byte_shape": list(self._view.byte_shape),
            "dtype": self.dtype,
        }
        if self._view.on_device:
            descriptor |= {"cuda_ipc_handle": base64.b64encode(handle).decode(), "device_uuid": uuid}
        return descriptor

    def segment(self) -> tuple[str, list[int]]:
        """The segment's name and the shape in bytes, as LightLLM replies. Only for placement="named"."""
        return self._view.segment_name(), list(self._view.byte_shape)

    def _array(self, shape: tuple[int, ...], dtype: np.dtype[Any], copy: bool) -> NDArray[Any]:
        if not copy:
            return self._array_in_place(shape, dtype)
        array = np.empty(shape, dtype)
        self._view.copy_into(array, 0, False, 0)
        return array


class DraftTensor(_TensorBase[_native.DraftTensor]):
    """A tensor to write in place. After the seal, writes to its host arrays no longer reach the object."""

    __slots__ = ()

    def numpy(self) -> NDArray[Any]:
        return self._array_in_place(self._view.shape, self._numpy_dtype())

    def uint8(self) -> NDArray[np.uint8]:
        return self._array_in_place(self._view.byte_shape, _UINT8)

    def torch(self) -> torch.Tensor:
        return self._torch_in_place()
