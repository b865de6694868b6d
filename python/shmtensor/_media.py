"""Turns what callers give as media into a path, a descriptor, a file's content, samples or pixels."""

import base64
import contextlib
import inspect
import io
import math
import mmap
import os
import re
import stat
import sys
from collections.abc import Mapping
from typing import IO, Any, NamedTuple, TypeAlias

import numpy as np

from . import _pixels
from ._errors import InvalidArgument
from ._pixels import is_array as _is_array

Media: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview | IO[bytes] | Mapping[str, Any]

_PATHS_AND_BYTES = (str, bytes, os.PathLike)
CHANNELS = _pixels.CHANNELS
# The native library checks these too, but only after the conversions and copies here.
_MAX_IMAGE_BYTES, _MAX_IMAGES = 2 << 30, 1 << 16
_MAX_SAMPLE_CHANNELS, _MAX_SAMPLE_BYTES = 256, 4 << 30
_URL = re.compile(r"(data|file|https?):|([a-z][a-z0-9+.-]{0,15})://", re.IGNORECASE)
_MAX_PATH = 4096
_BASE64 = re.compile(r"[A-Za-z0-9+/_\r\n -]{16,}(={1,2}\s*)?")
_MEDIA_START = re.compile(
    rb"\xff\xd8\xff|\x89PNG|GIF8|BM....\0\0|II[*+]\0|MM\0[*+]|P[1-6f]\s|\xff\x4f\xff\x51|\xff\x0a"
    rb"|.[\0\x01][\x01-\x03\x09-\x0b]\0\0|\0\0\x01\0"  # TGA and ICO
    rb"|\0\0\0.(ftyp|jP  |JXL )|RIFF|fLaC|OggS|ID3|\x1a\x45\xdf\xa3",
    re.DOTALL,
)


class Source(NamedTuple):
    """What the native compute reads."""

    given: bytes | int | memoryview | list[Any]  # a path, a descriptor, the content, or a list of Sources
    rate: int = 0  # unless 0, the content is samples
    channels: int = 0
    is_int16: bool = False
    height: int = 0  # unless 0, the content is pixels
    width: int = 0
    were_fractions: bool = False  # floats within 0 and 1, which the pixels are 255 times


def file_of(source: Any, limit: int = sys.maxsize) -> Source:
    """Of a stream with more than `limit` bytes, it reads only enough to be refused."""
    if isinstance(source, str) and (url := _URL.match(source)) and not os.path.exists(source):
        return Source(_open_url(source, (url[1] or url[2]).lower()))
    if isinstance(source, str) and (decoded := _bare_base64(source)):
        return Source(decoded)
    if isinstance(source, Mapping):
        return file_of(file_in_row(source), limit)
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


def image_of(source: Any, do_rescale: bool = True) -> Source:
    """A file, a PIL image or an array."""
    return _images_of([source], do_rescale)[0]


def video_of(source: Any, do_rescale: bool = True) -> Source:
    """A file, or a list or an array of images."""
    if not isinstance(source, list | tuple) and not (_is_array(source) and source.ndim == 4):
        return file_of(source)
    if len(source) > _MAX_IMAGES:
        raise InvalidArgument(f"the list has {len(source)} images; from 1 to {_MAX_IMAGES} are allowed")
    images = _images_of(source, do_rescale)
    kinds = {image.were_fractions for image in images}
    if len(kinds) > 1:
        raise InvalidArgument("the list has floats within 0 and 1 beside other images (multiply them by 255)")
    return Source(images, were_fractions=True in kinds)


def file_in_row(row: Mapping[str, Any]) -> Any:
    """The content, or else the path, in a row as the library datasets stores it."""
    file = row.get("path") if row.get("bytes") is None else row["bytes"]
    if file is None or isinstance(file, Mapping):
        raise InvalidArgument('a dict as media needs a file under "bytes" or "path"')
    return file


def _images_of(images: Any, do_rescale: bool) -> list[Source]:
    arrays = {index: _pixels.of_array(image) for index, image in enumerate(images) if _is_array(image)}
    levels = _pixels.Levels(list(arrays.values()), do_rescale)
    sources = []
    for index, image in enumerate(images):
        if index in arrays:
            were_fractions = levels.are_fractions and _pixels.is_float(arrays[index])
            sources.append(_pixels_of(levels.in_8_bits(arrays.pop(index)), were_fractions))
        elif _pixels.is_pil(image):
            sources.append(_pixels_of(_pixels.of_pil(image)))
        else:
            sources.append(file_of(image, _MAX_IMAGE_BYTES))
    return sources


def _pixels_of(pixels: Any, were_fractions: bool = False) -> Source:
    if pixels.size == 0:
        raise InvalidArgument("the image has no pixels")
    content = _pixels.dense(pixels).reshape(-1).data
    return Source(content, height=pixels.shape[0], width=pixels.shape[1], were_fractions=were_fractions)


def _bare_base64(text: str) -> memoryview | None:
    """A path can be made of the same letters, so a text that could be one must also start as media does."""
    if not _BASE64.fullmatch(text) or os.path.exists(text):
        return None
    letters = "".join(text.split()).rstrip("=")
    is_too_long = len(text) > _MAX_PATH
    if not is_too_long and not _MEDIA_START.match(base64.urlsafe_b64decode(letters[:16].ljust(16, "A"))):
        return None
    try:
        return memoryview(base64.urlsafe_b64decode(letters + "=="))
    except ValueError:
        raise InvalidArgument("the base64 text is cut short") from None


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
