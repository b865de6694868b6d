"""A tensor in shared memory, as NumPy and torch see it."""

from __future__ import annotations

import base64
import math
from typing import TYPE_CHECKING, Any, Generic, NoReturn, TypeVar

import numpy as np

from . import _cuda, _dtypes, _native, _torch_memory
from ._errors import InvalidArgument

if TYPE_CHECKING:
    import torch
    from numpy.typing import DTypeLike, NDArray

_ViewT = TypeVar("_ViewT", _native.Tensor, _native.DraftTensor)
_SelfT = TypeVar("_SelfT", "Tensor", "DraftTensor")
_UINT8 = np.dtype(np.uint8)
_DLPACK_HOST = (1, 0)
_DLPACK_CUDA = 2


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

    def view(self: _SelfT, *, stream: Any = None) -> _SelfT:  # type: ignore[misc]
        """The same tensor, for arrays in place that only this CUDA stream works on.

        A seal then waits for that stream alone, and a lease outlasts only its work. Without one that is all
        of the device's work. In host memory the stream is of no effect.
        """
        if stream is None or not self._view.on_device:
            return self
        return type(self)(self._view.on_stream(_cuda.handle_of(stream), _cuda.owner_of(stream)))

    def __dlpack__(self, *, stream: object = None, copy: bool | None = None, **options: Any) -> Any:
        """In place. No work is pending on the bytes, so the consumer's stream has nothing to wait for."""
        to_host = self._view.on_device and options.get("dl_device") == _DLPACK_HOST
        if (copy or to_host) and copy is not False:
            if self._view.on_device and not to_host:
                raise BufferError(
                    "a copy on the device is the consumer's to make: import the tensor in place"
                )
            return np.array(self).__dlpack__(**options)
        return self._view.typed_dlpack(_dtypes.dlpack_code_of(self.dtype)).__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return (_DLPACK_CUDA, self._view.device) if self._view.on_device else _DLPACK_HOST

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        """In place, while the consumer holds this tensor. bfloat16 and float8 are opaque elements."""
        if not self._view.on_device:
            raise AttributeError("a tensor in host memory has no __cuda_array_interface__")
        return {
            "version": 3,
            "shape": self.shape,
            "typestr": _dtypes.typestr_of(self.dtype),
            "data": (self._view.device_address() if self.nbytes else 0, isinstance(self, Tensor)),
            "strides": None,
            "stream": None,
        }

    def _torch_in_place(self) -> torch.Tensor:
        import torch

        raw = torch.from_dlpack(self._view.dlpack())
        dtype = getattr(torch, self.dtype)
        return raw.view(dtype).view(self.shape) if self.nbytes else raw.new_empty(self.shape, dtype=dtype)


class Tensor(_TensorBase[_native.Tensor]):
    """A tensor of a sealed object. It holds its own lease, and so does each array that shows it in place."""

    __slots__ = ()

    def numpy(self, *, copy: bool = True, out: NDArray[Any] | None = None) -> NDArray[Any]:
        """A writable copy, in `out` if that is given. With copy=False, a read-only array in place."""
        view = self._view
        if not copy and out is None and (array := view.plain_array()) is not None:
            return array
        dtype = _dtypes.numpy_type(view.dtype)
        if out is None:
            return view.copy(dtype, False) if copy else view.array(dtype, False)
        fits = (
            isinstance(out, np.ndarray)
            and out.dtype == dtype
            and out.flags.c_contiguous
            and out.flags.writeable
        )
        self._check_out(out, fits, copy)
        view.copy_into(out, 0, False, 0)
        return out

    def uint8(self, *, copy: bool = True) -> NDArray[np.uint8]:
        """The bytes, whatever the type: bfloat16 [n, 3584] is uint8 [n, 7168]."""
        return self._view.copy(_UINT8, True) if copy else self._view.array(_UINT8, True)

    def torch(
        self,
        *,
        copy: bool = True,
        device: torch.device | str | None = None,
        out: torch.Tensor | None = None,
        stream: Any = None,
    ) -> torch.Tensor:
        """A copy in `out`, or on `device`; by default where the object is.

        With copy=False the tensor is in place, and `stream` is as for view(). You must not write to it, which
        torch cannot enforce: that crashes the process, or in a plain device pool changes the object.
        """
        import torch

        dtype = getattr(torch, self.dtype)
        if device is not None and (out is not None or not copy):
            raise InvalidArgument("device= asks for a new copy, so it cannot go with copy=False or out=")
        if stream is not None and copy:
            raise InvalidArgument("stream= goes with copy=False: a copy follows torch's current stream")
        if out is not None:
            fits = isinstance(out, torch.Tensor) and out.dtype == dtype and out.layout == torch.strided
            self._check_out(out, fits and out.is_contiguous() and not (out.is_conj() or out.is_neg()), copy)
        elif not copy:
            return self.view(stream=stream)._torch_in_place()
        else:
            home = f"cuda:{self._view.device}" if self._view.on_device else "cpu"
            out = torch.empty(self.shape, dtype=dtype, device=home if device is None else device)
            if out.is_cpu:
                _torch_memory.back(out)
        if not (out.is_cpu or _cuda.is_cuda(out)):
            return out.copy_(self.torch(device="cpu"))
        self._view.copy_into(
            out.data_ptr(), self.nbytes, out.is_cuda, 0 if out.is_cpu else _cuda.current_stream(out)
        )
        return out

    def item(self) -> bool | int | float | complex:
        """The value of a tensor of one element."""
        if math.prod(self.shape) != 1:
            raise InvalidArgument(f"{self!r} does not have exactly one element")
        if self.dtype == "bfloat16":  # the upper half of a float32, which needs no ml_dtypes
            return float(np.frombuffer(bytes(2) + self.uint8().tobytes(), np.float32)[0])
        value: bool | int | float | complex = self.numpy().item()
        return value

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        """np.asarray() is in place and read-only, if it can be. np.array() is a copy."""
        array = self.numpy(copy=self._view.on_device if copy is None else copy)
        if copy is False and dtype is not None and array.dtype != dtype:
            raise InvalidArgument(f"{self.dtype} cannot be seen as {dtype} without a copy")
        return np.asarray(array, dtype)

    def descriptor(self) -> dict[str, Any]:
        """Where a program without shmtensor finds the tensor; ready for JSON.

        It is good while the object is held; for the `named` placement, for as long as the name opens.
        """
        shm_name, offset, handle, uuid, pool_id, pool_nbytes = self._view.describe()
        descriptor = {
            "shm_name": shm_name or None,
            "offset": offset,
            "nbytes": self.nbytes,
            "shape": list(self.shape),
            "byte_shape": list(self._view.byte_shape),
            "dtype": self.dtype,
        }
        if self._view.on_device:
            descriptor |= {
                "cuda_ipc_handle": base64.b64encode(handle).decode() if any(handle) else None,
                "device_uuid": uuid,
                "cuda_pool_id": f"{pool_id:016x}",
                "cuda_pool_nbytes": pool_nbytes,
            }
        return descriptor

    def segment(self) -> tuple[str, list[int]]:
        """The segment's name and the shape in bytes, as LightLLM replies. Only for placement="named"."""
        return self._view.segment_name(), list(self._view.byte_shape)

    def _check_out(self, out: Any, fits: bool, copy: bool) -> None:
        if not copy:
            raise InvalidArgument("out= asks for a copy, so it cannot go with copy=False")
        if not fits or tuple(out.shape) != self.shape:
            given = f"{getattr(out, 'dtype', type(out).__name__)}{list(getattr(out, 'shape', ()))}"
            raise InvalidArgument(
                f"out= must be a writable, contiguous {self.dtype}{list(self.shape)}, and is {given}"
            )


class DraftTensor(_TensorBase[_native.DraftTensor]):
    """A tensor to write in place. After the seal, writes to its host arrays no longer reach the object."""

    __slots__ = ()

    def numpy(self) -> NDArray[Any]:
        return self._view.array(_dtypes.numpy_type(self._view.dtype), False)

    def uint8(self) -> NDArray[np.uint8]:
        return self._view.array(_UINT8, True)

    def torch(self, *, stream: Any = None) -> torch.Tensor:
        """`stream` is as for view(), and by default the draft's."""
        return self.view(stream=stream)._torch_in_place()

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.numpy(), dtype) if copy else np.asarray(self.numpy(), dtype)
