"""An image in RGB at a size, with the pixels that Pillow gives."""

import base64
import contextlib
import io
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import PIL
from PIL import ExifTags, Image

from .._pil import array_of
from ..transformers._fallback import NotReproduced
from .downloads import download_image, is_url
from .fallback import link

# The daemon decodes these as Pillow does. Pillow decodes all others, and the daemon only resizes them.
_ALIKE_MODES = {
    "JPEG": ("RGB", "L"),
    "MPO": ("RGB", "L"),
    "PNG": ("RGB", "RGBA", "L", "LA", "P", "1"),
    "WEBP": ("RGB", "RGBA"),
    "BMP": ("RGB",),
}
_LEAST_PIXELS = 1 << 16  # Pillow resizes fewer in the time of a request

Size = tuple[int, int]  # height and width


def to_rgb(pil_image: Image.Image) -> Image.Image:
    """White shows through RGBA. Any other kind of transparency is dropped."""
    if pil_image.mode != "RGBA":
        return pil_image.convert("RGB")
    page = Image.new("RGB", pil_image.size, "white")
    page.paste(pil_image, mask=pil_image.getchannel("A"))
    return page


def load_repeated(sources: Iterable[Any]) -> None:
    """Decodes each PIL image that is given twice, since two threads that load it would corrupt it."""
    seen: set[int] = set()
    for image in [source for source in sources if getattr(source, "fp", None) is not None]:
        if id(image.fp) in seen:
            image.load()
        seen.add(id(image.fp))


def fetch(
    source: Any, size_for: Callable[[int, int], Size], convert: Callable[[Image.Image], Image.Image]
) -> Image.Image:
    """`size_for` takes the height and the width. `convert` is to_rgb, or what has been put in its place."""
    with _opened(source) as image:
        if image is not source and convert is to_rgb and _is_decoded_alike(image):
            size = size_for(image.height, image.width)
            return link.or_here(lambda: _of_file(image, size), lambda: to_rgb(image).resize(size[::-1]))
        rgb = image if image.mode == "RGB" and convert is to_rgb else convert(image)
        rgb.load()  # which gives some formats another size
        return _of_pixels(rgb, size_for(rgb.height, rgb.width))


@contextlib.contextmanager
def _opened(source: Any) -> Iterator[Image.Image]:
    if isinstance(source, Image.Image):
        yield source
        return
    if not isinstance(source, str):
        raise TypeError(f"an image is a PIL image, or a path or URL as a str, not a {type(source).__name__}")
    file: str | io.BytesIO = source.removeprefix("file://")
    if is_url(source):
        file = io.BytesIO(download_image(source))
    elif source.startswith("data:image"):
        _, marker, text = source.partition("base64,")
        if not marker:
            raise ValueError(f"an image's data: URL must be in base64, and {source[:40]!r} is not")
        file = io.BytesIO(base64.b64decode(text))
    with Image.open(file) as image:
        yield image


def _is_decoded_alike(image: Any) -> bool:
    return (
        image.mode in _ALIKE_MODES.get(image.format, ())
        and "transparency" not in image.info  # which the conversion rewrites
        and (image.format == "MPO" or not getattr(image, "is_animated", False))
        and not (image.format == "PNG" and ";16" in image.tile[0][3])
    )


def _of_file(image: Any, size: Size) -> Image.Image:
    is_on_white = image.mode == "RGBA"
    with _request(image.fp, size, background="white" if is_on_white else None, upright=False) as result:
        meta = result.meta
        if meta["warnings"] or {meta["source_width"], meta["source_height"]} != set(image.size):
            raise NotReproduced("Pillow has its own way to decode a damaged file")
        info = {} if is_on_white else image.info
        # The caller may still turn it, and Pillow finds a tag behind a PNG's pixels only by decoding.
        if meta["orientation"] != 1 and ExifTags.Base.Orientation not in Image.Image.getexif(image):
            raise NotReproduced("a file's orientation follows its pixels")
        return _image_of(result, info)


def _of_pixels(image: Image.Image, size: Size) -> Image.Image:
    def here() -> Image.Image:
        return image.resize(size[::-1])

    def by_daemon() -> Image.Image:
        link.client()  # before the pixels are copied for it
        with _request(array_of(image), size) as result:
            return _image_of(result, image.info)

    is_little_work = size[::-1] == image.size or image.width * image.height < _LEAST_PIXELS
    return here() if is_little_work or image.mode != "RGB" else link.or_here(by_daemon, here)


def _request(source: Any, size: Size, **options: Any) -> Any:
    exact = {"backend": "pil", "pillow_version": PIL.__version__}
    return link.client().image(source, "resized", sizes=[size], **exact, **options)


def _image_of(result: Any, info: dict[Any, Any]) -> Image.Image:
    pixels = result["0"].numpy(copy=False)
    image = Image.new("RGB", pixels.shape[1::-1], None)
    image.frombytes(pixels)
    image.info = dict(info)
    return image
