"""VLLM_MEDIA_CONNECTOR=shmtensor: the daemon decodes and prepares the media that vLLM's cache lacks."""

import copy
import json
import os
from typing import Any

from vllm.multimodal.media import MEDIA_CONNECTOR_REGISTRY, MediaConnector

from .._errors import InvalidArgument
from .._serving.link import Link, logger
from .._serving.options import Options
from . import _private, _renderer
from ._medium import Medium
from .images import Images
from .sound import Sounds
from .video import Videos

# Not in --media-io-kwargs, which any client of the server can change.
_VARIABLE = "SHMTENSOR_VLLM_VIDEO"
_LONGEST_HEAD = 200

_media: list[Medium] = []


def register() -> None:
    options = _options()
    if not _private.MEDIA.is_there:
        MEDIA_CONNECTOR_REGISTRY.register("shmtensor")(MediaConnector)
        return
    link = Link(options.socket, "media go to vLLM's own decoders")
    _media[:] = [kind(options, link) for kind in (Images, Videos, Sounds)]
    for medium in _media:
        medium.install()
    _renderer.register(_media)
    MEDIA_CONNECTOR_REGISTRY.register("shmtensor")(ShmtensorMediaConnector)


def _options() -> Options:
    try:
        given = json.loads(os.environ.get(_VARIABLE) or "{}")
    except ValueError as error:
        raise InvalidArgument(f"{_VARIABLE} is not JSON: {error}") from None
    if not isinstance(given, dict):
        raise InvalidArgument(f"{_VARIABLE} is not a JSON object")
    if given.pop("resize", None) is not None:
        logger.warning(
            "shmtensor: the option resize is ignored: frames get the size that the model and "
            "--mm-processor-kwargs give them"
        )
    return Options().updated(given, ("socket", "timeout"))


class ShmtensorMediaConnector(MediaConnector):
    """Hooks in here, where vLLM has chosen its reader for the model, and has yet to check the URL."""

    def load_from_url(self, url: str, media_io: Any, **keywords: Any) -> Any:
        return super().load_from_url(*_for_url(url, media_io), **keywords)

    async def load_from_url_async(self, url: str, media_io: Any, **keywords: Any) -> Any:
        return await super().load_from_url_async(*_for_url(url, media_io), **keywords)


def _for_url(url: str, media_io: Any) -> tuple[str, Any]:
    """vLLM gets only the head of a data URL, since splitting it would copy megabytes once more."""
    for medium in _media:
        media_io = medium.reader(media_io)
    start = url.find(",", 0, _LONGEST_HEAD) + 1
    if not (url.startswith("data:") and start):
        return url, media_io
    reader = copy.copy(media_io)
    reader.load_base64 = lambda media_type, _: media_io.load_base64(media_type, url[start:])
    return url[:start], reader
