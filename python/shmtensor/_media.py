"""Turns what callers give as media into a path, a descriptor, a file's content, samples or pixels."""

import contextlib
import inspect
import io
import math
import mmap
import os
import re
import stat
import sys
from typing import IO, Any, NamedTuple, TypeAlias

import numpy as np

from . import _pil
from ._errors import BadMedia, InvalidArgument

Media: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview | IO[bytes]

_PATHS_AND_BYTES = (str, bytes, os.PathLike)
CHANNELS = (1, 3, 4)
_EXIF_ORIENTATION = 0x112
# The native library checks these too, but only after the conversions and copies here.
_MAX_PIXELS, _MAX_SIDE, _MAX_IMAGE_BYTES, _MAX_IMAGES = 210_000_000, 1 << 20, 2 << 30, 1 << 16
_MAX_SAMPLE_CHANNELS, _MAX_SAMPLE_BYTES = 256, 4 << 30
_URL = re.compile(r"(data|file|https?):|([a-z][a-z0-9+.-]{0,15})://", re.IGNORECASE)


class Source(NamedTuple):
    """What the native compute reads."""

    given: bytes | int | memoryview | list[Any]  # a path, a descriptor, the content, or a list of Sources
    rate: int = 0  # unless 0, the content is samples
    channels: int = 0
    is_int16: bool = False
    height: int = 0  # unless 0, the content is pixels
    width: int = 0


def file_of(source: Any, limit: int = sys.maxsize) -> Source:
    """Of a stream with more than `limit` bytes, it reads only enough to be refused."""
    if isinstance(source, str) and (url := _URL.match(source)) and not os.path.exists(source):
        return Source(_open_url(source, (url[1] or url[2]).lower()))
    if isinstance(source, str | os.PathLike):
        try:
            return Source(os.fsencode(source))
        except UnicodeEncodeError as error:
            raise InvalidArgument(f"the path is not text: {error.reason}") from None
    if isinstance(source, bytes | bytearray | memoryview | mmap.mmap):
        content = memoryview(source)
        return Source(content if content.contiguous else memoryview(content.tobytes()))
    if isinstance(source, io.TextIOBase) or not hasattr(source, "read"):
        raise InvalidArgument(f"media is a path, bytes or a binary file, not a {type(source).__name__}")
    if type(source) is io.BytesIO:
        return Source(memoryview(source.getvalue()))
    if inspect.iscoroutinefunction(source.read):
        raise InvalidArgument(f"a {type(source).__name__} must be awaited: pass what its read() gives")
    return Source(_descriptor_of(source) if _is_plain_file(source) else _content_of(source, limit))


def sound_of(source: Any, rate: int | None) -> Source:
    """A file, samples at `rate`, or a row with "array" and "sampling_rate"."""
    if rate is None and isinstance(source, _PATHS_AND_BYTES):
        return file_of(source)
    if _is_array(source):
        return _samples_of(source, rate)
    if row := _row_of(source):
        if rate not in (None, row[1]):
            raise InvalidArgument("rate differs from the source's own sampling_rate: drop it")
        return _samples_of(*row)
    if rate is not None:
        raise InvalidArgument("rate is for samples in an array: a file has its own")
    return file_of(source)


def image_of(source: Any) -> Source:
    """A file, a PIL image or a uint8 array."""
    if isinstance(source, getattr(sys.modules.get("PIL.Image"), "Image", ())):
        return _pixels_of(_array_of_pil(source), channels_first=False)
    if not _is_array(source):
        return file_of(source, _MAX_IMAGE_BYTES)
    if str(source.dtype).removeprefix("torch.") != "uint8":
        raise InvalidArgument(f"pixels are uint8, not {source.dtype}")
    is_numpy = isinstance(source, np.ndarray)
    first, last = (source.ndim == 3 and source.shape[axis] in CHANNELS for axis in (0, -1))
    return _pixels_of(source if is_numpy else source.numpy(force=True), first and not (last and is_numpy))


def video_of(source: Any) -> Source:
    """A file, or a list or an array of images."""
    if isinstance(source, list | tuple) or (_is_array(source) and source.ndim == 4):
        if len(source) > _MAX_IMAGES:
            raise InvalidArgument(f"the list has {len(source)} images; from 1 to {_MAX_IMAGES} are allowed")
        return Source([image_of(image) for image in source])
    return file_of(source)


def _check_image_size(height: int, width: int) -> None:
    if max(height, width) > _MAX_SIDE or height * width > _MAX_PIXELS:
        raise BadMedia(
            f"the image is {width}x{height}; the limits are {_MAX_PIXELS} pixels, "
            f"and {_MAX_SIDE} on a side (scale it down)"
        )


def _array_of_pil(image: Any) -> Any:
    """The pixels that the daemon would decode from a file of this image."""
    from PIL import ImageOps

    _check_image_size(image.height, image.width)
    try:
        image.load()  # which may find alpha in the palette
        if image.getexif().get(_EXIF_ORIENTATION, 1) != 1:
            image = ImageOps.exif_transpose(image)
        clear = image.info.get("transparency")
        if image.mode.startswith("I;16"):
            levels = np.asarray(image)
            grey = (levels >> 8).astype(np.uint8)
            return grey if clear is None else np.dstack([grey] * 3 + [np.uint8(255) * (levels != clear)])
        if image.mode == "La":  # which Pillow converts to nothing else
            image = image.convert("LA")
        bands = image.palette.mode if image.mode == "P" and image.palette else image.mode
        mode = "RGBA" if bands.endswith(("A", "a")) or clear is not None else "RGB"
        return _pil.array_of(image if image.mode == mode else image.convert(mode))
    except (OSError, SyntaxError, ValueError) as error:
        raise BadMedia(f"the PIL image cannot be loaded: {error}") from error


def _pixels_of(array: Any, channels_first: bool) -> Source:
    pixels = array.transpose(1, 2, 0) if channels_first else array
    if pixels.size == 0 or not (pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] in CHANNELS)):
        raise InvalidArgument(
            f"pixels are [H, W], [H, W, C] or [C, H, W] with C 1, 3 or 4, not {list(array.shape)}"
        )
    _check_image_size(*pixels.shape[:2])
    # Stacking the planes is several times as fast as copying the transpose.
    dense = (
        np.stack(list(array), axis=2)
        if channels_first and array.flags.c_contiguous
        else np.ascontiguousarray(pixels)
    )
    return Source(dense.reshape(-1).data, height=pixels.shape[0], width=pixels.shape[1])


def _open_url(url: str, scheme: str) -> bytes | memoryview:
    import urllib.parse
    import urllib.request  # here, because it takes as long to import as the rest of the package

    if scheme not in ("data", "file"):
        raise InvalidArgument(f"shmtensor fetches nothing: download the {scheme}: URL, and pass its bytes")
    try:
        if scheme == "data":
            return memoryview(urllib.request.urlopen(url).read())
        parts = urllib.parse.urlsplit(url)
    except (OSError, ValueError):
        raise InvalidArgument(f"the {scheme}: URL is malformed, or cut short") from None
    if parts.netloc not in ("", "localhost"):
        raise InvalidArgument("the file: URL names a host; a local one starts with file:///")
    return urllib.parse.unquote_to_bytes(os.fsencode(parts.path))


def _is_plain_file(file: Any) -> bool:
    """The descriptor of a gzip or tar member leads to other bytes than its read() does."""
    raw = getattr(file, "raw", file)
    return isinstance(raw, io.FileIO) and stat.S_ISREG(os.fstat(raw.fileno()).st_mode)


def _descriptor_of(file: Any) -> int:
    file.flush()
    return int(file.fileno())


def _content_of(file: Any, limit: int) -> memoryview:
    """All of a file that can seek, and else what is left of it."""
    position = None
    # seekable() is often missing or wrong, and each kind of stream refuses with an error of its own.
    with contextlib.suppress(Exception):
        if start := file.tell():
            file.seek(0)
        position = start
    content = io.BytesIO()
    try:
        if _takes_a_size(file.read):
            while content.tell() <= limit and (block := file.read(1 << 16)):
                content.write(block)
        else:
            content.write(file.read())
    except (TypeError, io.UnsupportedOperation):
        raise InvalidArgument(f"the {type(file).__name__} cannot be read as a binary file") from None
    if position is not None:
        with contextlib.suppress(Exception):
            file.seek(position)
    return content.getbuffer()


def _takes_a_size(read: Any) -> bool:
    return not (inspect.ismethod(read) or inspect.isfunction(read)) or bool(
        inspect.signature(read).parameters
    )


def _is_array(source: Any) -> bool:
    return isinstance(source, np.ndarray | getattr(sys.modules.get("torch"), "Tensor", np.ndarray))


def _row_of(source: Any) -> tuple[Any, Any] | None:
    try:
        return source["array"], source["sampling_rate"]
    except (LookupError, NotImplementedError, TypeError):
        return None


def _samples_of(array: Any, rate: Any) -> Source:
    if rate is None:
        raise InvalidArgument("samples need their rate, such as rate=16000")
    rate = rate.item() if _is_array(rate) or isinstance(rate, np.generic) else rate
    if not isinstance(rate, int | float) or not 0 < rate < 2**31 or rate != int(rate):
        raise InvalidArgument("rate is a whole number of samples a second, such as 16000")
    sample_bytes = 2 if str(getattr(array, "dtype", "")).endswith("int16") else 4
    if _is_array(array) and math.prod(array.shape) * sample_bytes > _MAX_SAMPLE_BYTES:
        raise InvalidArgument(f"there are {math.prod(array.shape)} samples; the limit is 4 GiB (pass a part)")
    if hasattr(array, "is_floating_point"):  # NumPy lacks some of torch's types
        array = (array.float() if array.is_floating_point() else array).numpy(force=True)
    try:
        samples = np.asarray(array)
    except ValueError:
        raise InvalidArgument("the samples are not an array") from None
    is_int16 = samples.dtype.name == "int16"
    if not is_int16 and "float" not in samples.dtype.name:
        raise InvalidArgument(f"samples are floats or int16, not {samples.dtype.name}")
    if samples.ndim not in (1, 2) or samples.shape[:-1] == (0,):
        raise InvalidArgument(f"samples are [L] or [channels, L], not {list(samples.shape)}")
    if samples.ndim == 2 and samples.shape[0] > samples.shape[1] > 0:
        raise InvalidArgument(
            f"samples are [channels, L], and {list(samples.shape)} looks like [L, channels], "
            "as soundfile gives them: pass the transpose, samples.T"
        )
    channels = len(samples) if samples.ndim == 2 else 1
    if channels > _MAX_SAMPLE_CHANNELS:
        raise InvalidArgument(f"the samples have {channels} channels; the limit is {_MAX_SAMPLE_CHANNELS}")
    dense = np.ascontiguousarray(samples, np.int16 if is_int16 else np.float32)
    return Source(dense.reshape(-1).data, int(rate), channels, is_int16)
