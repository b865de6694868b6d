"""Images: vLLM hashes the file, and only what its cache lacks goes to the daemon."""

import copy
import functools
from collections.abc import Iterator
from typing import Any

from PIL import Image
from vllm.multimodal.media import ImageMediaIO, MediaWithBytes

from . import _upload
from ._medium import Medium, Parse
from ._metrics import Outcome
from ._passes import in_turn, off_thread
from ._upload import Upload
from ._wrapping import call_wrapped


class Images(Medium):
    modality = "image"
    parts = ("image_processor",)

    def reader(self, media_io: Any) -> Any:
        is_default = type(media_io) is ImageMediaIO and getattr(media_io, "image_backend", "pil") == "pil"
        if not (self.defers and is_default and media_io.image_mode == "RGB"):
            return media_io
        ours = copy.copy(media_io)
        ours.load_bytes = functools.partial(_upload.read, media_io, self._resize)
        return ours

    def parse(self, parse: Parse, mm_data: dict[str, Any]) -> Any:
        """vLLM turns and converts a bare PIL image, which would decode it, and gives a copy."""
        given = mm_data.get("image")
        if not isinstance(given, list) or not any(map(_upload_in, given)):
            return parse(mm_data)
        items = parse({**mm_data, "image": list(map(_shielded, given))})
        for index, image in enumerate(given):
            if isinstance(image, Upload):
                items["image"].data[index] = items["image"][index]
        return items

    def call(self, part: Any, method: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        def work() -> Any:
            if hasattr(part, "backend"):
                return call_wrapped(self, part, method, arguments, keywords)
            with in_turn():  # it is not built on transformers' own, and its resizing comes to _resize()
                return getattr(part, method)(*arguments, **keywords)

        images = list(_images_in([arguments, keywords]))
        if not images or not all(isinstance(image, Upload) and image.is_unread for image in images):
            return work()  # nothing would name decoded images in the next pass
        files = tuple(id(image.content) for image in images)
        return off_thread((files, method, repr(arguments), repr(keywords)), work)

    def as_stock(self, item: Any) -> Any:
        upload = _upload_in(item)
        if upload is None:
            return item
        return upload.as_stock().media if item is upload else upload.as_stock()

    def outcome_of(self, item: Any) -> Outcome | None:
        upload = _upload_in(item)
        if upload is None:
            return super().outcome_of(item)
        return "fallback" if "fallback" in upload.outcomes else "miss" if "miss" in upload.outcomes else "hit"

    def _resize(self, upload: Upload, size: tuple[int, int], resample: int) -> Image.Image:
        return upload.decoded().resize(size, resample)


def _upload_in(item: Any) -> Upload | None:
    image = item.media if isinstance(item, MediaWithBytes) else item
    return image if isinstance(image, Upload) and image.is_unread else None


def _shielded(item: Any) -> Any:
    upload = _upload_in(item)
    if upload is None:
        return item
    return MediaWithBytes(upload.copy(), upload.content, None if item is upload else item.io_config)


def _images_in(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _images_in(item)
    elif isinstance(value, Image.Image) or hasattr(value, "shape"):
        yield value
