"""An image file that passes for a PIL image, and is decoded only if somebody looks at its pixels."""

import base64
import contextlib
import dataclasses
import enum
import io
import os
import struct
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from PIL import ExifTags, Image, ImageOps

from .._digest import digest_of
from ._fallback import is_base64

# The formats whose size and mode are the same before and after decoding.
_TOLD_BY_HEADER = ("JPEG", "MPO", "PNG", "WEBP", "BMP")
_ORIENTATION_FIELDS = ("exif", "Raw profile type exif", "XML:com.adobe.xmp", "xmp")
_SIDES_SWAPPED = (5, 6, 7, 8)


class Rule(enum.Enum):
    """How a file becomes an image. Each applies the EXIF orientation."""

    PATH = "path"  # as transformers loads a path: RGB, with alpha dropped
    ROW = "row"  # as datasets decodes a row: in the file's own mode
    ON_WHITE = "on white"  # as vLLM does: RGB, with white behind what is transparent


class Header(NamedTuple):
    """What Pillow reads of the file without decoding it."""

    format: str
    mode: str  # the file's own
    size: tuple[int, int]  # width and height, after the orientation
    orientation: int
    has_alpha: bool
    info: dict[Any, Any]


class UnreadImage(Image.Image):
    """`source` is a path, a data: URL or a file's content.

    A path is read at once, so that the digest and the pixels are of the same content. Once decoded, the image
    may be drawn on, so `content` and `digest` stand for it only while `is_unread`.
    """

    def __init__(self, source: str | os.PathLike[str] | bytes, rule: Rule = Rule.PATH) -> None:
        super().__init__()
        self.content: bytes = source.fetch() if isinstance(source, ReadPath) else _content_of(source)
        self.rule = rule
        # What transformers would have loaded by itself, perhaps with another decoder than Pillow.
        self.given = source if rule is Rule.PATH and isinstance(source, str) else None
        self.is_unread = True
        del self._size, self._mode, self.info, self.palette  # __getattr__ finds them when they are wanted

    @property
    def digest(self) -> bytes:
        """Of the content alone, without the rule."""
        if "_digest" not in vars(self):
            self._digest = digest_of(self.content)
        return self._digest

    @property
    def header(self) -> Header | None:
        """None if only decoding tells the size and the mode, or that the file is no image."""
        if "_header" not in vars(self):
            self._header = _header_of(self.content)
        return self._header

    @property
    def background(self) -> str | None:
        """The daemon's option for this rule. A row with alpha has none: the processor decides."""
        return None if self.rule is Rule.PATH else "white"

    @property
    def im(self) -> Any:
        self._decode()
        return self._im

    @im.setter
    def im(self, core: Any) -> None:
        self._im = core

    def __getattr__(self, name: str) -> Any:
        if name not in ("_size", "_mode", "info", "palette"):
            raise AttributeError(name)
        header = self.header
        if header is not None:
            mode = header.mode if self.rule is Rule.ROW else "RGB"
            known: dict[str, Any] = {"_size": header.size, "_mode": mode}
            if mode != "P":
                known["palette"] = None
            if self.rule is Rule.ROW or "transparency" not in header.info:  # which a conversion changes
                known["info"] = dict(header.info)
            if name in known:
                return self.__dict__.setdefault(name, known[name])
        self._decode()
        return vars(self)[name]

    def __reduce_ex__(self, protocol: Any) -> Any:
        if self.is_unread:
            return UnreadImage, (self.content, self.rule), {"given": self.given}
        return Image.Image, (), self.__getstate__()

    def __setstate__(self, state: Any) -> None:
        self.__dict__.update(state)

    def __repr__(self) -> str:
        return f"<UnreadImage of {len(self.content)} bytes, {self.rule}>"

    def load(self) -> Any:
        self._decode()
        return super().load()

    def copy(self) -> Image.Image:
        if not self.is_unread:
            return super().copy()
        twin = UnreadImage(self.content, self.rule)
        twin.__dict__.update(
            {name: vars(self)[name] for name in ("given", "_digest", "_header") if name in vars(self)}
        )
        return twin

    __copy__ = copy

    def convert(self, mode: str | None = None, *arguments: Any, **keywords: Any) -> Image.Image:
        """Processors convert to RGB what is RGB already."""
        if self.is_unread and mode == self.mode == "RGB" and not arguments and not keywords:
            return self.copy()
        return super().convert(mode, *arguments, **keywords)

    def decoded(self) -> Image.Image:
        """A plain PIL image of the file. This one stays unread."""
        image: Image.Image = Image.open(io.BytesIO(self.content))
        image.load()
        # vLLM shows a file with broken EXIF data as it is stored.
        with contextlib.suppress(Exception) if self.rule is Rule.ON_WHITE else contextlib.nullcontext():
            if image.getexif().get(ExifTags.Base.Orientation, 1) != 1:
                image = ImageOps.exif_transpose(image)
        if self.rule is Rule.ON_WHITE and _has_alpha(image):
            clear = image.convert("RGBA")
            image = Image.new("RGB", image.size, "white")
            image.paste(clear, mask=clear)
        return image if self.rule is Rule.ROW or image.mode == "RGB" else image.convert("RGB")

    def _decode(self) -> None:
        if self.is_unread:
            image = self.decoded()
            self._im, self._mode, self._size = image.im, image.mode, image.size
            self.info, self.palette = image.info, image.palette
            self.is_unread = False


class ReadPath(str):
    """A path or a data: URL whose content has been read for a key, and need not be read again."""

    def __init__(self, source: str) -> None:
        self.image = UnreadImage(str(source))
        self._was_fetched = False

    def fetch(self) -> bytes:
        self._was_fetched = True
        return self.image.content

    def was_used_as_read(self) -> bool:
        """Not if the processor has its own way with paths, or the file has changed meanwhile."""
        with contextlib.suppress(OSError):
            return self._was_fetched and _content_of(self) == self.image.content
        return False


class ServersImage(UnreadImage):
    """A server copies its images, and such a copy is unread too."""

    def copy(self) -> Image.Image:
        if not self.is_unread:
            return super().copy()
        twin: Any = object.__new__(type(self))
        vars(twin).update(vars(self), info=dict(self.info))
        return twin

    __copy__ = copy


@dataclasses.dataclass(frozen=True)
class UnreadVideo:
    """Frames that somebody has chosen. A wrapped video processor takes it as it would take them decoded."""

    source: str | bytes
    indices: Sequence[int]
    height: int
    width: int


def turns_once(content: bytes, turn: Callable[[Image.Image], Image.Image]) -> bool:
    """A server's `turn` leaves an image whose EXIF data Pillow cannot rewrite. A tag left acts again."""
    sample = Image.new("RGB", (1, 1))
    sample.info = Image.open(io.BytesIO(content)).info
    turned = turn(sample)
    left = Image.new("RGB", (1, 1))
    left.info = turned.info
    return turned is not sample and ExifTags.Base.Orientation not in left.getexif()


def _content_of(source: str | os.PathLike[str] | bytes) -> bytes:
    if isinstance(source, str) and source.startswith("data:") and not os.path.isfile(source):
        return base64.decodebytes(source.split(",")[1].encode())
    if isinstance(source, str) and is_base64(source) and not os.path.isfile(source):
        return base64.decodebytes(source.encode())
    if isinstance(source, str | os.PathLike):
        with open(source, "rb") as file:
            return file.read()
    return bytes(source)


def _has_alpha(image: Image.Image) -> bool:
    return image.mode in ("RGBA", "LA", "PA") or "transparency" in image.info


def _header_of(content: bytes) -> Header | None:
    try:
        image = Image.open(io.BytesIO(content))
        if image.format not in _TOLD_BY_HEADER or (image.format == "PNG" and _may_turn_after_pixels(content)):
            return None
        # A PNG's own getexif() decodes it.
        orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)
    except Exception:  # decoding will give the error, in Pillow's words
        return None
    size = (image.height, image.width) if orientation in _SIDES_SWAPPED else image.size
    applied = _ORIENTATION_FIELDS if orientation != 1 else ()
    info = {name: value for name, value in image.info.items() if name not in applied}
    return Header(image.format, image.mode, size, orientation, _has_alpha(image), info)


def _may_turn_after_pixels(png: bytes) -> bool:
    """Whether a chunk that can hold an orientation, or transparency, follows the pixels."""
    keywords = tuple(field.encode() + b"\0" for field in _ORIENTATION_FIELDS)
    position, past_pixels = 8, False
    while position + 8 <= len(png):
        length, kind = struct.unpack_from(">I4s", png, position)
        is_text = kind in (b"tEXt", b"zTXt", b"iTXt")
        if past_pixels and (
            kind in (b"eXIf", b"tRNS") or (is_text and png.startswith(keywords, position + 8))
        ):
            return True
        past_pixels = past_pixels or kind == b"IDAT"
        position += length + 12
    return False
