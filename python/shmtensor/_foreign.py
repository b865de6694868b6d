"""Headerless POSIX segments that other programs own, such as LightLLM's hidden states. No daemon needed."""

from __future__ import annotations

import contextlib
import errno
import functools
import math
import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from . import _arguments, _native
from ._errors import InvalidArgument, NotFound

if TYPE_CHECKING:
    from numpy.typing import DTypeLike, NDArray

_POOL_NAME = re.compile(r"/?shmtensor\.[0-9a-f]+\.[0-9a-f]+\.pool")


class ShmHandle:
    """Goes with an array that is in place. The array owns the mapping, so it stays valid after close()."""

    def __init__(self, name: str, segment: _native.Segment) -> None:
        self.name = name
        self._segment: _native.Segment | None = segment

    def close(self) -> None:
        self._segment = None

    def __enter__(self) -> ShmHandle:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class ShmClient:
    """Reads segments by name. It never unlinks one, not even when this process exits."""

    def read_hidden_states(
        self, shm_name: str, shape: Iterable[int], dtype: DTypeLike = np.uint8
    ) -> NDArray[Any]:
        """A writable copy."""
        _refuse_pool(shm_name)
        dimensions, element, size = _layout(shape, dtype)
        with _missing_as_file_error(shm_name):
            _native.Segment(shm_name, size)  # so that a wrong name or shape takes no memory
            array = np.empty(dimensions, element)
            _native.Segment.read(shm_name, array)
        return array

    def read_hidden_states_zero_copy(
        self, shm_name: str, shape: Iterable[int], dtype: DTypeLike = np.uint8
    ) -> tuple[NDArray[Any], ShmHandle]:
        """A read-only array in place. It shows whatever the owner writes there later."""
        _refuse_pool(shm_name)
        dimensions, element, size = _layout(shape, dtype)
        with _missing_as_file_error(shm_name):
            segment = _native.Segment(shm_name, size)
        return np.ndarray(dimensions, element, cast("memoryview", segment)), ShmHandle(shm_name, segment)

    def is_shm_available(self, shm_name: str) -> bool:
        """Never raises."""
        try:
            return _native.Segment.exists(shm_name)
        except TypeError:
            return False


@functools.cache
def get_shm_client() -> ShmClient:
    return ShmClient()


def _refuse_pool(name: str) -> None:
    if _POOL_NAME.fullmatch(str(name)):
        raise InvalidArgument(
            f"{name!r} is a daemon's whole pool, whose first bytes are some other object's "
            '(put the object with placement="named", and send its segment())'
        )


def _layout(shape: Iterable[int], dtype: DTypeLike) -> tuple[tuple[int, ...], np.dtype[Any], int]:
    dimensions, element = _arguments.shape_of(shape), np.dtype(dtype)
    size = math.prod(dimensions) * element.itemsize
    if element.hasobject or min(dimensions, default=0) < 0 or size >> 63:
        raise InvalidArgument(f"a segment cannot be read as {element}{list(dimensions)}")
    return dimensions, element, size


@contextlib.contextmanager
def _missing_as_file_error(name: str) -> Iterator[None]:
    try:
        yield
    except NotFound:
        raise FileNotFoundError(errno.ENOENT, "No such shared memory segment", name) from None
