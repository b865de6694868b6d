"""Element types, as shmtensor, NumPy, torch and DLPack name them."""

import functools
import importlib
from typing import Any

import numpy as np

from . import _native
from ._errors import InvalidArgument

NAMES = {number: name for name, number in _native.dtypes.items()}
_DLPACK_FAMILIES = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex"}
_DLPACK_BYTES = {6: "bool", 10: "float8_e4m3fn", 12: "float8_e5m2"}


@functools.cache
def number_of(dtype: Any) -> int:
    """Takes a name, a NumPy type or a torch type."""
    is_named = isinstance(dtype, str | None) or type(dtype).__module__ == "torch"  # NumPy's None is float64
    name = str(dtype).removeprefix("torch.") if is_named else np.dtype(dtype).name
    if name not in _native.dtypes:
        raise InvalidArgument(
            f"{name[:80]!r} is not a type that can be shared (known: {', '.join(_native.dtypes)})"
        )
    return _native.dtypes[name]


def number_of_dlpack(code: int, bits: int) -> int:
    if bits == 8 and code in _DLPACK_BYTES:
        return number_of(_DLPACK_BYTES[code])
    return number_of(f"{_DLPACK_FAMILIES.get(code, f'DLPack code {code}, bits ')}{bits}")


def dlpack_code_of(name: str) -> int:
    codes = {family: code for code, family in (_DLPACK_FAMILIES | _DLPACK_BYTES).items()}
    return codes[name if name in codes else name.rstrip("0123456789")]


@functools.cache
def numpy_type(number: int) -> np.dtype[Any]:
    name = NAMES[number]
    if not name.startswith(("bfloat", "float8")):
        return np.dtype(name)
    try:
        dtype: np.dtype[Any] = np.dtype(getattr(importlib.import_module("ml_dtypes"), name))
    except ImportError:
        raise InvalidArgument(
            f"NumPy has no {name}: use uint8() for the bytes, or torch(), or install ml_dtypes"
        ) from None
    return dtype


def typestr_of(name: str) -> str:
    """As the array interfaces spell a type."""
    if name.startswith(("bfloat", "float8")):
        return "<V2" if name == "bfloat16" else "|V1"
    return np.dtype(name).str
