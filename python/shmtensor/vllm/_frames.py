"""The frames that vLLM's loader has chosen, which are decoded only if its cache lacks them."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .._serving.metrics import Outcome
from ._passes import foresee, off_thread


class UnreadArray:
    """Passes for a uint8 array. Native code that needs a true one fails, and never reads false pixels."""

    dtype = np.dtype(np.uint8)
    itemsize = 1

    def __init__(self, shape: tuple[int, ...], make: Callable[[], Any]) -> None:
        self.shape, self.ndim, self.nbytes = shape, len(shape), math.prod(shape)
        self.strides = tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
        self._make, self._array = make, None

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return np.ndarray

    @property
    def __array_interface__(self) -> dict[str, Any]:
        """With strides, so that Pillow asks for the bytes, and not for a buffer."""
        return {**self.read().__array_interface__, "strides": self.read().strides}

    def read(self) -> Any:
        if self._array is None:
            self._array = self._make()
        return self._array

    def __getattr__(self, name: str) -> Any:
        if not hasattr(np.ndarray, name):
            raise AttributeError(name)
        return getattr(self.read(), name)

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        yield from self.read()

    def __getitem__(self, index: Any) -> Any:
        if type(index) is int and index == 0 and self.ndim == 4:  # which is how its size is asked for
            return UnreadArray(self.shape[1:], lambda: self.read()[0])
        return self.read()[index]

    def __repr__(self) -> str:
        return f"<{list(self.shape)} unread pixels>"


class UnreadFrames(UnreadArray):
    as_stock: Callable[[], Any]  # vLLM's own reader

    def __init__(
        self,
        content: bytes,
        indices: list[int],
        height: int,
        width: int,
        decode: Callable[["UnreadFrames"], Any],
    ) -> None:
        super().__init__((len(indices), height, width, 3), lambda: off_thread(id(self), lambda: decode(self)))
        self.content, self.indices, self._decode = content, indices, decode
        self.outcomes: set[Outcome] = set()

    def foresee(self) -> None:
        if self._array is None:
            foresee(id(self), lambda: self._decode(self))
