"""Images that the daemon decodes and resizes, and the files that it would decode to other pixels."""

import contextlib
import io
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
import PIL
from PIL import ExifTags, Image

from ._fallback import Daemon, NotReproduced
from ._pixel_sources import Resize, Source
from ._unread import UnreadImage

Backend = Literal["torchvision", "pil"]

# torchcodec and torchvision decode these to the same pixels as Pillow and the daemon do.
_ALIKE_FORMATS = ("JPEG", "MPO", "PNG", "WEBP")
_ALIKE_MODES = ("RGB", "RGBA", "L", "LA", "P", "1")
_PNG_BITS_AT, _WEBP_FLAGS_AT, _WEBP_ANIMATED = 24, 20, 2


def own_way(file: UnreadImage, *, by_pillow: bool) -> str | None:
    """What the file is, if the original's decoder may give other pixels for it than the daemon."""
    header, content = file.header, file.content
    if header is None:
        with contextlib.suppress(Exception):
            return f"a {str(Image.open(io.BytesIO(content)).format).lower()} file"
        return "a file that Pillow cannot open"
    if header.format not in _ALIKE_FORMATS and not (
        by_pillow and header.format == "BMP" and header.mode == "RGB"
    ):
        return f"a {header.format.lower()} file"
    if header.format == "PNG" and content[_PNG_BITS_AT] > 8:
        return "a 16-bit file"
    if header.mode not in _ALIKE_MODES:
        return f"a {header.mode} file"
    if header.format == "PNG" and "loop" in header.info:
        return "an animation"
    if header.format == "WEBP" and content[12:16] == b"VP8X" and content[_WEBP_FLAGS_AT] & _WEBP_ANIMATED:
        return "an animation"
    if header.orientation != 1 and not _is_turned_by_exif(content):
        return "a file that only its XMP turns"
    return None


def _is_turned_by_exif(content: bytes) -> bool:
    exif = Image.Exif()
    exif.load(Image.open(io.BytesIO(content)).info.get("exif", b""))
    return ExifTags.Base.Orientation in exif


def require_alike(meta: dict[str, Any], file: UnreadImage) -> None:
    """What only decoding shows."""
    assert file.header is not None
    described = (meta["source_width"], meta["source_height"]), meta["orientation"]
    if meta["warnings"] or described != (file.header.size, file.header.orientation):
        raise NotReproduced("transformers has its own way to decode a damaged file")


class _DaemonSource(Source):
    def __init__(self, height: int, width: int, daemon: Daemon, backend: Backend) -> None:
        super().__init__((3, height, width))
        self.daemon, self.backend = daemon, backend

    def _request(self, content: Any, resizes: list[Resize], **options: Any) -> tuple[list[Any], Any]:
        if self.backend == "pil":
            options["pillow_version"] = PIL.__version__
        sizes, filters = [resize[:2] for resize in resizes], [resize.resample for resize in resizes]
        with self.daemon.client.image(
            content, "resized", sizes=sizes, resample=filters, backend=self.backend, **options
        ) as result:
            return [result[str(index)].numpy(copy=False) for index in range(len(resizes))], result.meta

    def _resized_here(self, pixels: Any, resize: Resize) -> Any:
        if resize == self.own_size:
            return np.ascontiguousarray(pixels)
        if self.backend == "pil":
            return np.asarray(Image.fromarray(pixels).resize((resize.width, resize.height), resize.resample))
        return resize.by_torch(pixels[None])[0]


class FileSource(_DaemonSource):
    """`decode` gives the original's pixels, [H, W, 3], if the daemon refuses the file or finds a flaw."""

    def __init__(
        self,
        file: UnreadImage,
        background: str | None,
        daemon: Daemon,
        backend: Backend,
        decode: Callable[[], Any],
    ) -> None:
        super().__init__(file.height, file.width, daemon, backend)
        self.file, self.background, self._decode = file, background, decode

    def fetch(self, resizes: list[Resize]) -> list[Any]:
        def ours() -> list[Any]:
            arrays, meta = self._request(self.file.content, resizes, background=self.background)
            require_alike(meta, self.file)
            return arrays

        def original() -> list[Any]:
            pixels = np.asarray(self._decode())
            if pixels.dtype != np.uint8 or pixels.shape != (*self.shape[1:], 3):
                raise NotReproduced("a file's pixels are not as its header says")
            return [self._resized_here(pixels, resize) for resize in resizes]

        return self.daemon.or_original(ours, original)


class ArraySource(_DaemonSource):
    """Decoded pixels, [H, W, 3], which the daemon resizes as Pillow does, but faster."""

    def __init__(self, pixels: Any, daemon: Daemon) -> None:
        super().__init__(pixels.shape[0], pixels.shape[1], daemon, "pil")
        self.pixels = pixels

    def fetch(self, resizes: list[Resize]) -> list[Any]:
        def here() -> list[Any]:
            return [self._resized_here(self.pixels, resize) for resize in resizes]

        if resizes == [self.own_size]:
            return here()
        return self.daemon.or_original(lambda: self._request(self.pixels, resizes)[0], here)
