"""Images: SGLang fetches the file, and its processor gets an image that has no pixels yet."""

import functools
from collections.abc import Callable
from typing import Any

from PIL import Image
from sglang.srt.multimodal import media_budget, media_io
from sglang.srt.multimodal.modality import Modality

from .._errors import Error
from ..transformers._image_sources import own_way
from ..transformers._unread import Rule, ServersImage, turns_once
from ._media_link import MediaLink, count, load_or_take


class Upload(ServersImage):
    """`as_stock` is SGLang's own loader. `on_look` is told if code other than a wrapper wants the pixels."""

    as_stock: Callable[[], Image.Image]
    on_look: Callable[[], None]

    def decoded(self) -> Image.Image:
        return self.as_stock()

    def _decode(self) -> None:
        if self.is_unread:
            self.on_look()
        super()._decode()


class Images:
    def __init__(self, link: MediaLink) -> None:
        self._link = link
        self.takers: set[type] = set()  # SGLang's classes whose image processor is wrapped, and on the CPU

    def load_item(
        self,
        load: Callable[..., Any],
        kind: Any,
        data: Any,
        modality: Any,
        frame_count_limit: Any = None,
        audio_sample_rate: Any = None,
        discard_alpha_channel: bool = True,
        *more: Any,
        **keywords: Any,
    ) -> Any:
        """Around _load_single_item."""
        rest = (modality, frame_count_limit, audio_sample_rate, discard_alpha_channel, *more)
        if modality != Modality.IMAGE:
            return load(kind, data, *rest, **keywords)
        return self._load(kind, discard_alpha_channel, lambda file: load(kind, file, *rest, **keywords), data)

    def load_snapshot(self, decode: Callable[..., Any], owner: Any, snapshot: Any, modality: Any) -> Any:
        """Around decode_media_snapshot, whose snapshot holds the file."""
        converts = owner.artifact_discard_alpha_channel
        return self._load(owner, converts, lambda _: decode(owner, snapshot, modality), snapshot.data)

    def _load(self, owner: Any, converts: bool, load: Callable[[Any], Any], data: Any) -> Any:
        kind = owner if isinstance(owner, type) else type(owner)

        def as_stock(content: bytes) -> Any:
            with media_budget.decoding_admitted_media(content):
                return load(content)

        def take(content: bytes) -> Upload | None:
            if kind in self.takers:
                upload = Upload(content, Rule.PATH)
                upload.as_stock = functools.partial(as_stock, content)
                upload.on_look = functools.partial(self._stop_taking, kind)
                if self._is_read_alike(upload, owner, converts) and self._has_daemon():
                    return upload
            count("image", {"fallback"})
            return None

        return load_or_take(lambda: load(data), take)

    @staticmethod
    def _is_read_alike(upload: Upload, owner: Any, converts: bool) -> bool:
        header = upload.header
        if header is None or own_way(upload, by_pillow=True) or "transparency" in header.info:
            return False
        if media_io.is_jpeg_with_cuda(upload.content, owner.gpu_image_decode) or media_io.is_npu():
            return False
        if header.mode != "RGB" and (not converts or (owner.smart_rgb_conversion and header.has_alpha)):
            return False
        return header.orientation == 1 or (
            owner.apply_exif_orientation and turns_once(upload.content, media_io._apply_exif_orientation)
        )

    def _has_daemon(self) -> bool:
        """Without one, the image is best decoded now, on one of SGLang's threads for that."""
        try:
            self._link.client()
        except Error as error:
            self._link.report(error)
            return False
        return True

    def _stop_taking(self, kind: type) -> None:
        """Putting the decoding off gains nothing then, and may move it onto the event loop."""
        self.takers.discard(kind)
        self._link.report_once(f"{kind.__name__} reads the pixels of images by itself")
        count("image", {"fallback"})
