"""Gives a processor, for each form of image, a lazy one of the kind that it would have made of that form."""

import functools
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from PIL import Image

from ._fallback import Daemon, is_local
from ._image_sources import ArraySource, Backend, FileSource, own_way
from ._inputs import each
from ._lazy import LazyTensor, lazy_copy, lazy_tensor, plain_tensor, source_of
from ._lazy_array import LazyArray
from ._lazy_pil import LazyImage, UnconvertedImage
from ._pixel_sources import Source
from ._unread import Rule, UnreadImage

_TENSOR_LOADER, _PIL_LOADER = "transformers.image_processing_backends", "transformers.image_processing_base"
_CONVERTERS = (_TENSOR_LOADER, "transformers.image_processing_utils_fast")
_UNCONVERTED_MODES = ("L", "LA", "RGBA")
# Up to this, a side can be taken for the channels.
_AMBIGUOUS_SIDE = 4
# With fewer pixels, a decoded image is done sooner than putting off its work takes.
_LEAST_PIXELS = 1 << 20


def leaves(images: Any) -> Iterator[Any]:
    if isinstance(images, list | tuple):
        for item in images:
            yield from leaves(item)
    else:
        yield images


def file_source_of(image: Any) -> FileSource | None:
    """Of a lazy image or tensor that stands for a file as it is decoded."""
    is_untouched_image = isinstance(image, LazyImage) and image.is_untouched
    source = image.source if is_untouched_image else source_of(image)
    return source if isinstance(source, FileSource) else None


def unread_of(image: Any) -> UnreadImage | None:
    """The file that an image from fetch_images stands for, unless the image has been changed."""
    source = file_source_of(image)
    file = image if source is None else source.file
    is_converted = source is not None and file.mode != "RGB"
    return file if isinstance(file, UnreadImage) and file.is_unread and not is_converted else None


def is_rgb_array(image: Any) -> bool:
    """With its channels last, beyond doubt."""
    is_pixels = type(image) is np.ndarray and image.dtype == np.uint8 and image.ndim == 3
    return is_pixels and image.shape[2] == 3 and min(image.shape[:2]) > _AMBIGUOUS_SIDE


def is_rgb_image(image: Any) -> bool:
    """A PIL image that no conversion to RGB changes."""
    is_rgb = isinstance(image, Image.Image) and image.mode == "RGB" and "transparency" not in image.info
    return is_rgb and min(image.size) > _AMBIGUOUS_SIDE


def is_large(image: Any) -> bool:
    """Of a decoded RGB image or array."""
    pixels: int = image.width * image.height if isinstance(image, Image.Image) else image.size // 3
    return pixels >= _LEAST_PIXELS


def _home_of(processor: Any, method: str) -> str:
    """The module that defines the processor's method, if its class has one."""
    if method in vars(processor):
        return ""
    return str(getattr(getattr(processor, method, None), "__module__", ""))


class Inputs:
    """Of one call."""

    def __init__(self, processor: Any, daemon: Daemon) -> None:
        self._processor, self._daemon = processor, daemon
        self._batch: weakref.WeakSet[Source] = weakref.WeakSet()
        self._loader = _home_of(processor, "fetch_images")
        self.loads_as_transformers = self._loader in (_TENSOR_LOADER, _PIL_LOADER)
        # The method that makes a tensor or an array of an image, unless the class has its own way.
        self.conversion = None
        for name in ("process_image", "_process_image"):
            if _home_of(processor, name) in _CONVERTERS and _home_of(processor, "convert_to_rgb").startswith(
                "transformers."
            ):
                self.conversion = name
        is_fast = any(
            base.__name__ in ("TorchvisionBackend", "BaseImageProcessorFast")
            for base in type(processor).__mro__
        )
        self.backend: Backend = "torchvision" if is_fast else "pil"

    def fetch(self, images: Any) -> Any:
        """As the processor's fetch_images."""
        if isinstance(images, list | tuple) and self.loads_as_transformers:
            return [self.fetch(image) for image in images]
        if not (self.loads_as_transformers and is_local(images)):
            return self._processor.fetch_images(each(self.adopt, images))
        path, gives_tensor = images, self._loader == _TENSOR_LOADER
        file = UnreadImage(path)
        if not self._is_alike(file, by_pillow=not gives_tensor):
            return self._processor.fetch_images(path)
        if not gives_tensor:
            return self._lazy_image(file, file.background)
        load = self._processor.fetch_images
        source = FileSource(file, None, self._daemon, "torchvision", lambda: load(path).movedim(0, -1))
        return lazy_tensor(self._joined(source), channels_last=True)

    def adopt(self, image: Any) -> Any:
        """Makes an unread image lazy, and a lazy one part of this call."""
        if source := file_source_of(image):
            self._joined(source)
        if not isinstance(image, UnreadImage) or isinstance(image, UnconvertedImage) or not image.is_unread:
            return image
        if image.given is not None:
            return self.fetch(image.given)
        if not self._is_alike(image, by_pillow=True):
            return image.decoded()
        if image.mode == "RGB":
            return self._lazy_image(image, image.background)
        if image.mode not in _UNCONVERTED_MODES:
            return image.decoded()
        row = UnconvertedImage(image.content, image.rule)
        row.in_rgb = functools.partial(self._lazy_image, image)
        return row

    def as_given(self, image: Any) -> Any:
        """What the original is to get."""
        if (file := unread_of(image)) is not None:
            return file.decoded() if file.given is None else self._processor.fetch_images(file.given)
        return plain_tensor(image) if isinstance(image, LazyTensor) else image

    def convert(self, convert: Callable[..., Any], image: Any, *arguments: Any, **keywords: Any) -> Any:
        """As the processor's `conversion`."""

        def original(image: Any) -> Any:
            return convert(image, *arguments, **keywords)

        if isinstance(image, Image.Image):
            lazy = self._converted(image, original) if min(image.size) > _AMBIGUOUS_SIDE else None
            return original(image) if lazy is None else lazy
        if self.backend == "torchvision" and is_rgb_array(image) and is_large(image):
            return original(lazy_copy(torch.from_numpy(image)))
        return original(image)

    def _converted(self, image: Image.Image, original: Callable[[Any], Any]) -> Any:
        is_unconverted = isinstance(image, UnconvertedImage) and image.is_unread
        if not (is_unconverted or (is_rgb_image(image) and (file_source_of(image) or is_large(image)))):
            return None
        # Releases and settings differ in what they do about alpha and strides, which a small image shows.
        result = original(_sample(image.mode))
        backgrounds = (name for name in (None, "white") if _shows(result, image.mode, name))
        if (background := next(backgrounds, "other")) == "other":
            return None
        if isinstance(image, UnconvertedImage) and is_unconverted:
            image = image.in_rgb(background)
        file = file_source_of(image)
        if self.backend == "pil":
            return LazyArray(file or self._source_of_pixels(image)).transpose(2, 0, 1)
        if file is None:
            lazy = lazy_copy(torch.from_numpy(self._daemon.array_of(image)).permute(2, 0, 1))
            return lazy.contiguous() if result.is_contiguous() else lazy
        source = self._joined(_pillows(file.file, file.background, self._daemon, "torchvision"))
        return lazy_tensor(source, channels_last=not result.is_contiguous())

    def _is_alike(self, file: UnreadImage, *, by_pillow: bool) -> bool:
        if what := own_way(file, by_pillow=by_pillow):
            self._daemon.warn(f"transformers has its own way to decode {what}")
            return False
        assert file.header is not None
        # Pillow remembers a transparent colour through a conversion, and some processors then act on it.
        return not by_pillow or file.rule is Rule.ON_WHITE or "transparency" not in file.header.info

    def _lazy_image(self, file: UnreadImage, background: str | None) -> LazyImage:
        assert file.header is not None
        info = {} if file.rule is Rule.ON_WHITE and file.header.has_alpha else file.header.info
        return LazyImage(self._joined(_pillows(file, background, self._daemon, "pil")), info)

    def _source_of_pixels(self, image: Image.Image) -> Source:
        return self._joined(ArraySource(self._daemon.array_of(image), self._daemon))

    def _joined(self, source: Source) -> Source:
        source.join(self._batch)
        return source


def _pillows(file: UnreadImage, background: str | None, daemon: Daemon, backend: Backend) -> FileSource:
    return FileSource(file, background, daemon, backend, lambda: _in_rgb(file.decoded(), background))


def _in_rgb(image: Image.Image, background: str | None) -> Image.Image:
    if background is None or "A" not in image.mode:
        return image.convert("RGB")
    return Image.alpha_composite(Image.new("RGBA", image.size, background), image.convert("RGBA")).convert(
        "RGB"
    )


@functools.cache
def _sample(mode: str) -> Image.Image:
    return Image.frombytes("RGBA", (7, 5), bytes(range(100, 240))).convert(mode)


@functools.cache
def _sample_in_rgb(mode: str, background: str | None) -> Any:
    return np.asarray(_in_rgb(_sample(mode), background)).transpose(2, 0, 1).tolist()


def _shows(result: Any, mode: str, background: str | None) -> bool:
    """Whether the result is the sample's RGB, with the channels first."""
    if isinstance(result, torch.Tensor) and not result.is_cpu:
        return False
    return result.dtype in (torch.uint8, np.uint8) and result.tolist() == _sample_in_rgb(mode, background)
