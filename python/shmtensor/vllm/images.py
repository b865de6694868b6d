"""Images: vLLM hashes the file, and only what its cache lacks goes to the daemon."""

import copy
import functools
from collections.abc import Callable, Hashable
from typing import Any

from blake3 import blake3
from PIL import Image
from vllm.multimodal.media import ImageMediaIO, MediaWithBytes

from .._errors import Error
from .._serving.metrics import Outcome
from ..transformers._image_sources import FileSource, own_way
from ..transformers._pixel_sources import Resize
from ..transformers._served import worst_of
from ..transformers._wrapper import wrap_with
from . import _passes, _upload
from ._medium import Call, Medium, Parse
from ._upload import Upload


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
        images = items["image"]
        for index, image in enumerate(given):
            if isinstance(image, Upload):
                images.data[index] = images[index]
        _passes.this().parsed[self.modality] = list(filter(_upload_in, images.get_all()))
        return items

    def call(self, part: Any, method: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        call = Call(part, method, arguments, keywords)
        images = _images_in(call)
        if not _can_be_named(images):
            return self._prepare(call)
        if len(images) == 1 and _upload_in(images[0]) and _passes.is_first_work():
            # Some models call their processor for one image after another.
            for other in _passes.this().parsed.get(self.modality, ()):
                if other.content is not images[0].content:
                    _passes.foresee(*self._work(_with_image(call, other)))
        return call.finish(*_passes.off_thread(*self._work(call), Call.copy_of))

    def as_stock(self, item: Any) -> Any:
        upload = _upload_in(item)
        if upload is None:
            return item
        return upload.as_stock().media if item is upload else upload.as_stock()

    def outcome_of(self, item: Any) -> Outcome | None:
        upload = _upload_in(item)
        return super().outcome_of(item) if upload is None else worst_of(upload.outcomes)

    def _work(self, call: Call) -> tuple[Hashable, Callable[[], Any]]:
        return call.mapped(_name_of).described(), functools.partial(call.apart, self._prepare)

    def _prepare(self, call: Call) -> Any:
        if not hasattr(call.part, "backend"):  # it is not built on transformers' own
            with _passes.in_turn():
                return call.on(call.part)
        uploads, outcomes = list(filter(_upload_in, _images_in(call))), set[Outcome]()
        try:
            result = call.on(wrap_with(call.part, self.reporting(outcomes)))
        except Error as error:
            self.link.report(error)
            result = call.on(call.part)
        for upload in uploads:  # each has noted by itself if vLLM decoded it
            upload.outcomes |= outcomes - {"fallback"} or {"miss"}
        return result

    def _resize(self, upload: Upload, size: tuple[int, int], resample: int) -> Image.Image:
        """For the processors that vLLM has written itself, which are made of Pillow's calls."""
        if own_way(upload, by_pillow=True) is not None:
            return upload.decoded().resize(size, resample)
        try:
            daemon = self.reporting(upload.outcomes)
            source = FileSource(upload, upload.background, daemon, "pil", upload.decoded)
            image = Image.fromarray(source.array(Resize(size[1], size[0], resample)))
            daemon.served(was_cached=False)
            image.info = dict(upload.info)
            return image
        except Error as error:
            self.link.report(error)
        return upload.decoded().resize(size, resample)


def _upload_in(item: Any) -> Upload | None:
    image = item.media if isinstance(item, MediaWithBytes) else item
    return image if isinstance(image, Upload) and image.is_unread else None


def _shielded(item: Any) -> Any:
    upload = _upload_in(item)
    if upload is None:
        return item
    return MediaWithBytes(upload.copy(), upload.content, None if item is upload else item.io_config)


def _images_in(call: Call) -> list[Any]:
    return [leaf for leaf in call.leaves() if isinstance(leaf, Image.Image) or hasattr(leaf, "shape")]


def _can_be_named(images: list[Any]) -> bool:
    """Pixels are hashed only where a pass can wait, and not if they may be a video's many frames."""
    if not images or not all(isinstance(image, Image.Image) for image in images):
        return False
    running, uploads = _passes.this(), list(map(_upload_in, images))
    is_server = running.may_wait or running.waits > 0
    return all(uploads) or (is_server and (any(uploads) or "video" not in running.modalities))


def _name_of(leaf: Any) -> Any:
    """The same in each pass, although vLLM copies the images."""
    if (upload := _upload_in(leaf)) is not None:
        return "file", id(upload.content)
    if isinstance(leaf, Image.Image):
        colours = leaf.mode, leaf.getpalette(), leaf.info.get("transparency")
        return "pixels", leaf.size, colours, blake3(leaf.tobytes()).hexdigest()
    return leaf


def _with_image(call: Call, upload: Upload) -> Call:
    return call.mapped(lambda leaf: upload.copy() if isinstance(leaf, Upload) else leaf)
