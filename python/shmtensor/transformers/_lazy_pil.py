"""PIL images whose resizing goes to their source."""

import operator
from collections.abc import Callable
from typing import Any

from PIL import Image

from ._pixel_sources import Resize, Source
from ._unread import UnreadImage

_FILTERS = tuple(Image.Resampling)


class LazyImage(Image.Image):
    """An RGB image of a source, in one of its sizes. Once Pillow has its pixels, it is like any other."""

    _im: Any

    def __init__(self, source: Source, info: dict[Any, Any], resize: Resize | None = None) -> None:
        super().__init__()
        self.source, self._resize = source, resize or source.own_size
        self._mode, self._size, self.info = "RGB", (self._resize.width, self._resize.height), dict(info)

    @property
    def is_untouched(self) -> bool:
        """Whether it stands for the source as it is decoded."""
        return self._im is None and self._resize == self.source.own_size

    @property
    def im(self) -> Any:
        if self._im is None:
            self._im = Image.fromarray(self.source.array(self._resize)).im
        return self._im

    @im.setter
    def im(self, core: Any) -> None:
        self._im = core

    @property
    def __array_interface__(self) -> Any:
        if self._im is not None:
            return super().__array_interface__
        pixels = self.source.array(self._resize)
        return {
            "version": 3,
            "shape": pixels.shape,
            "typestr": "|u1",
            "data": pixels.reshape(-1).data.toreadonly(),
        }

    def __reduce_ex__(self, protocol: Any) -> Any:
        return Image.Image, (), self.__getstate__()

    def load(self) -> Any:
        self._im = self.im
        return super().load()

    def copy(self) -> Image.Image:
        return LazyImage(self.source, self.info, self._resize) if self._im is None else super().copy()

    __copy__ = copy

    def convert(self, mode: str | None = None, *arguments: Any, **keywords: Any) -> Image.Image:
        if mode == self.mode == "RGB" and not arguments and not keywords:
            return self.copy()
        return super().convert(mode, *arguments, **keywords)

    def resize(
        self, size: Any, resample: Any = None, box: Any = None, reducing_gap: Any = None
    ) -> Image.Image:
        chosen = Image.Resampling.BICUBIC if resample is None else resample
        if not self.is_untouched or box is not None or reducing_gap is not None or chosen not in _FILTERS:
            return super().resize(size, resample, box, reducing_gap)
        width, height = map(operator.index, size)
        if (width, height) == self.size:
            return self.copy()
        if min(width, height) < 1:
            return super().resize(size, resample)
        resize = Resize(height, width, int(chosen))
        self.source.announce(resize)
        return LazyImage(self.source, self.info, resize)


class UnconvertedImage(UnreadImage):
    """A row that is not RGB. `in_rgb` takes a background, and gives the LazyImage with that behind it."""

    in_rgb: Callable[[str | None], LazyImage]

    def convert(self, mode: str | None = None, *arguments: Any, **keywords: Any) -> Image.Image:
        if self.is_unread and mode == "RGB" and not arguments and not keywords:
            return self.in_rgb(None)
        return super().convert(mode, *arguments, **keywords)
