"""A client's image file, which is decoded only if vLLM's cache lacks it."""

import contextlib
import copy
import functools
from collections.abc import Callable, Hashable
from types import SimpleNamespace
from typing import Any

from PIL import Image
from vllm.multimodal.image import normalize_image
from vllm.multimodal.media import MediaWithBytes

from .._serving.metrics import Outcome
from ..transformers._unread import Rule, ServersImage, turns_once
from ._passes import current, off_thread

_WHITE = (255, 255, 255)

Resize = Callable[["Upload", tuple[int, int], int], Image.Image]


class Upload(ServersImage):
    """`as_stock` is vLLM's own reader. It decodes the file for whoever looks at the pixels."""

    def __init__(self, content: bytes, as_stock: Callable[[], Any], resize: Resize) -> None:
        super().__init__(content, Rule.ON_WHITE)
        self.as_stock, self._resize = as_stock, resize
        self.outcomes: set[Outcome] = set()  # its copies share it

    def decoded(self) -> Image.Image:
        self.outcomes.add("fallback")
        return _own(id(self.content), lambda: self.as_stock().media)

    def resize(self, size: Any, resample: Any = None, box: Any = None, reducing_gap: Any = None) -> Any:
        size = tuple(size)
        is_plain = (
            box is None and reducing_gap is None and all(type(side) is int and side > 0 for side in size)
        )
        if not (self.is_unread and is_plain):
            return super().resize(size, resample, box, reducing_gap)
        resample = Image.Resampling.BICUBIC if resample is None else int(resample)
        return _own((id(self.content), size, resample), lambda: self._resize(self, size, resample))


def _own(key: Hashable, work: Callable[[], Image.Image]) -> Image.Image:
    """A processor that comes here in a pass will probably wait again, and may draw on the image."""
    image = off_thread(key, work)
    return image if current.get() is None else image.copy()


def read(media_io: Any, resize: Resize, content: bytes) -> Any:
    """In place of the load_bytes of vLLM's ImageMediaIO, with a result that has the same hash."""
    with contextlib.suppress(_Admitted):
        return _with_budget(media_io, _stopping(media_io.decoded_budget)).load_bytes(content)
    upload = Upload(content, functools.partial(_with_budget(media_io, None).load_bytes, content), resize)
    header, background = upload.header, media_io.rgba_background_color
    if header is None or (header.has_alpha and background != _WHITE):
        return upload.as_stock()
    if header.orientation != 1 and not turns_once(content, normalize_image):
        return upload.as_stock()
    if header.has_alpha:
        upload.info = {}  # vLLM pastes it onto a new image
    is_converted = header.has_alpha or header.mode != "RGB"
    io_config = {"image_mode": "RGB", "rgba_background_color": background} if is_converted else None
    return MediaWithBytes(upload, content, io_config)


class _Admitted(BaseException):
    """vLLM has found the file within all its limits, and would now decode it."""


def _stopping(budget: Any) -> Any:
    """Charging the request's budget is the last of vLLM's checks."""

    def charge(decoded_bytes: int) -> None:
        if budget is not None:
            budget.charge(decoded_bytes)
        raise _Admitted

    return SimpleNamespace(charge=charge)


def _with_budget(media_io: Any, budget: Any) -> Any:
    twin = copy.copy(media_io)
    twin.decoded_budget = budget
    return twin
