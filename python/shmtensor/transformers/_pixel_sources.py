"""Where the uint8 pixels behind a lazy tensor or image come from."""

import abc
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ._fallback import side_by_side

_TORCH_FILTERS = {1: "lanczos", 2: "bilinear", 3: "bicubic"}


class Resize(NamedTuple):
    height: int
    width: int
    resample: int  # Pillow's number of the filter

    def by_torch(self, pixels: Any) -> Any:
        """Of a uint8 array [n, H, W, 3], in this process."""
        import torch

        images = torch.tensor(pixels, device="cpu").permute(0, 3, 1, 2)
        resized = torch.nn.functional.interpolate(
            images, self[:2], mode=_TORCH_FILTERS[self.resample], antialias=True
        )
        return resized.permute(0, 2, 3, 1).contiguous().numpy()


class Rehearsed(BaseException):
    """Ends a run that was only to learn which sizes the processor asks for. It passes `except Exception`."""


class Source(abc.ABC):
    """An RGB image, or frames, that can be had in any size.

    Sizes are announced as the processor asks for them. Once any pixels are needed, each source of the batch
    fetches all of its sizes at once, and the sources do so side by side.
    """

    def __init__(self, shape: Sequence[int]) -> None:
        self.shape = tuple(shape)  # [..., 3, H, W]
        self.own_size = Resize(self.shape[-2], self.shape[-1], 2)
        self.batch: weakref.WeakSet[Source] = weakref.WeakSet([self])
        self.is_rehearsed = False
        self._arrays: dict[Resize, Any] = {}

    @abc.abstractmethod
    def fetch(self, resizes: list[Resize]) -> list[Any]:
        """For each, a contiguous uint8 NumPy array [..., height, width, 3]. It is only read."""

    def join(self, batch: "weakref.WeakSet[Source]") -> None:
        self.batch = batch
        batch.add(self)

    def announce(self, resize: Resize) -> None:
        self._arrays.setdefault(resize, None)

    def array(self, resize: Resize) -> Any:
        self.announce(resize)
        if self.is_rehearsed:
            raise Rehearsed
        if self._arrays[resize] is None:
            side_by_side(Source._fetch_announced, [source for source in self.batch if source._announced()])
        return self._arrays[resize]

    def _announced(self) -> list[Resize]:
        return [resize for resize, array in self._arrays.items() if array is None]

    def _fetch_announced(self) -> None:
        resizes = self._announced()
        self._arrays.update(zip(resizes, self.fetch(resizes), strict=True))


class SourcePixels(NamedTuple):
    source: Source
    resize: Resize

    def announce(self) -> None:
        self.source.announce(self.resize)

    def span(self) -> tuple[int, int]:
        """The address and the number of bytes, which stay for as long as this does."""
        array = self.source.array(self.resize)
        return array.__array_interface__["data"][0], array.nbytes


class LocalPixels:
    """The memory of a uint8 tensor, which is made in this process when it is first needed."""

    def __init__(self, make: Callable[[], Any]) -> None:
        self._make: Callable[[], Any] | None = make
        self._storage: Any = None

    def announce(self) -> None:
        pass

    def span(self) -> tuple[int, int]:
        if self._make is not None:
            self._storage, self._make = self._make().untyped_storage(), None
        return self._storage.data_ptr(), self._storage.nbytes()


Pixels = SourcePixels | LocalPixels
