"""Turns PIL images and arrays of any type into 8-bit pixels."""

import math
import sys
from typing import Any

import numpy as np

from . import _pil
from ._errors import BadMedia, InvalidArgument

CHANNELS = (1, 3, 4)
_EXIF_ORIENTATION = 0x112
# The native library checks these too, but only after the conversions and copies here.
_MAX_PIXELS, _MAX_SIDE = 210_000_000, 1 << 20


def is_array(source: Any) -> bool:
    return isinstance(source, np.ndarray | getattr(sys.modules.get("torch"), "Tensor", np.ndarray))


def is_pil(source: Any) -> bool:
    return isinstance(source, getattr(sys.modules.get("PIL.Image"), "Image", ()))


def upright_size(source: Any) -> list[int] | None:
    """The height and the width of a PIL image or an array."""
    if is_array(source):
        return list(of_array(source).shape[:2])
    if not is_pil(source):
        return None
    if source.format == "TIFF" and source.getexif().get(_EXIF_ORIENTATION, 1) != 1:
        source.load()  # Pillow turns a TIFF itself, and only then drops the tag
    is_turned = source.getexif().get(_EXIF_ORIENTATION) in (5, 6, 7, 8)
    return [source.width, source.height] if is_turned else [source.height, source.width]


def of_pil(image: Any) -> Any:
    """The pixels that the daemon would decode from a file of this image."""
    from PIL import ImageOps

    _check_size(image.height, image.width)
    try:
        image.load()  # which may find alpha in the palette
        if image.getexif().get(_EXIF_ORIENTATION, 1) != 1:
            image = ImageOps.exif_transpose(image)
        clear = image.info.get("transparency")
        if image.mode.startswith(("I", "F")):
            values = np.asarray(image)
            grey = _scaled(values, values.max(initial=0, where=np.isfinite(values)))
            return grey if clear is None else np.dstack([grey] * 3 + [np.uint8(255) * (values != clear)])
        if image.mode == "La":  # which Pillow converts to nothing else
            image = image.convert("LA")
        bands = image.palette.mode if image.mode == "P" and image.palette else image.mode
        mode = "RGBA" if bands.endswith(("A", "a")) or clear is not None else "RGB"
        return _pil.array_of(image if image.mode == mode else image.convert(mode))
    except (OSError, SyntaxError, ValueError) as error:
        raise BadMedia(f"the PIL image cannot be loaded: {error}") from error


def of_array(array: Any) -> Any:
    """As [H, W] or [H, W, C] in NumPy, and still of its own type."""
    is_numpy = isinstance(array, np.ndarray)
    shape = list(array.shape)
    if len(shape) == 4 and shape[0] == 1:
        array = array[0]
    first, last = (array.ndim == 3 and array.shape[axis] in CHANNELS for axis in (0, -1))
    if 0 in shape or not (array.ndim == 2 or first or last):
        advice = " (several images are a video)" if array.ndim == 4 else ""
        raise InvalidArgument(
            f"pixels are [H, W], [H, W, C] or [C, H, W] with C 1, 3 or 4, not {shape}{advice}"
        )
    channels_first = first and not (last and is_numpy)
    _check_size(*(array.shape[1:] if channels_first else array.shape[:2]))
    if not is_numpy:  # NumPy lacks some of torch's types
        array = (array.float() if array.is_floating_point() else array).numpy(force=True)
    if array.dtype.kind not in "uif" and "float" not in array.dtype.name:
        raise InvalidArgument(f"pixels are integers or floats, not {array.dtype.name}")
    return array.transpose(1, 2, 0) if channels_first else array


def dense(pixels: Any) -> Any:
    # Stacking the planes is several times as fast as copying the transpose.
    if pixels.ndim == 3 and pixels.shape[2] > 1 and (planes := pixels.transpose(2, 0, 1)).flags.c_contiguous:
        return np.ascontiguousarray(np.stack(list(planes), axis=2))
    return np.ascontiguousarray(pixels)


class Levels:
    """How arrays become uint8. A video's frames share one, so that a dark one is scaled as the rest."""

    def __init__(self, arrays: list[Any], do_rescale: bool) -> None:
        floats = [array for array in arrays if is_float(array)]
        integers = [array for array in arrays if array.dtype != np.uint8 and not is_float(array)]
        least, self._greatest = _range_of(integers)
        if least < 0:
            raise InvalidArgument(f"the pixels go down to {least:.0f}, and black is 0 (shift or clip them)")
        self.are_fractions = bool(floats) and _are_fractions(*_range_of(floats), do_rescale)

    def in_8_bits(self, array: Any) -> Any:
        if not is_float(array):
            return array if array.dtype == np.uint8 else _scaled(array, self._greatest)
        levels = np.multiply(array, 255 if self.are_fractions else 1, dtype=np.float32)
        return np.rint(levels, out=levels).astype(np.uint8)


def is_float(array: Any) -> bool:
    return array.dtype.kind not in "ui"


def _range_of(arrays: list[Any]) -> tuple[float, float]:
    ends = [float(end) for array in arrays for end in (array.min(), array.max())]
    if not all(map(math.isfinite, ends)):
        raise InvalidArgument("a pixel is NaN or infinite")
    return min(ends, default=0), max(ends, default=0)


def _are_fractions(least: float, greatest: float, do_rescale: bool) -> bool:
    """Whether white is 1. Values that would not round to a level are refused."""
    if do_rescale and least >= 0 and greatest <= 1:
        raise InvalidArgument("the pixels all lie within 0 and 1: pass do_rescale=False, or values up to 255")
    white = 1 if not do_rescale and greatest < 2 else 255
    margin = 0.499 * white / 255
    if least < -margin or greatest > white + margin:
        raise InvalidArgument(
            f"the pixels go from {least:.4g} to {greatest:.4g}; floats lie within 0 and 255, "
            "or with do_rescale=False within 0 and 1 (clip them, or undo their normalisation)"
        )
    return white == 1


def _scaled(values: Any, greatest: float) -> Any:
    """By the bits that the greatest value needs, as the daemon scales a file's."""
    surplus = max(int(greatest).bit_length() - 8, 0)
    if is_float(values):
        return np.nan_to_num(np.ldexp(values, -surplus)).clip(0, 255).astype(np.uint8)
    return (np.maximum(values, 0) >> surplus).astype(np.uint8)


def _check_size(height: int, width: int) -> None:
    if max(height, width) > _MAX_SIDE or height * width > _MAX_PIXELS:
        raise BadMedia(
            f"the image is {width}x{height}; the limits are {_MAX_PIXELS} pixels, "
            f"and {_MAX_SIDE} on a side (scale it down)"
        )
