"""The names of qwen_omni_utils' audio_process 0.0.9."""

import base64
from typing import Any

import numpy as np

from .._qwen import sounds as _sounds
from .._qwen.downloads import is_url
from .._qwen.messages import Conversations, Element, elements_of
from ..transformers._fallback import side_by_side

SAMPLE_RATE = 16000


def process_audio_info(conversations: Conversations, use_audio_in_video: bool) -> list[Any] | None:
    """The sounds of one conversation or of several, as mono float32 at SAMPLE_RATE; or else None."""
    kinds = ("audio", "video") if use_audio_in_video else ("audio",)
    return side_by_side(_load, (each for each in elements_of(conversations) if each["type"] in kinds)) or None


def _load(element: Element) -> Any:
    kind = element["type"]
    source = element.get(kind, element.get(f"{kind}_url"))
    start, end = element.get(f"{kind}_start", 0.0), element.get(f"{kind}_end")
    if source is None:
        raise ValueError(f'an element of type "{kind}" lacks "{kind}" or "{kind}_url"')
    if kind == "audio" and isinstance(source, np.ndarray):
        if source.ndim > 1:
            raise ValueError(f"samples must be mono, of shape [L], and these are {list(source.shape)}")
        return source[int(SAMPLE_RATE * start) : None if end is None else int(SAMPLE_RATE * end)]
    if not isinstance(source, str):
        raise TypeError(
            f"sound cannot be read from {kind} that is a {type(source).__name__}: give a path or URL"
        )
    path = source.removeprefix("file://")
    if kind == "video" or is_url(source):
        return _sounds.load_by_ffmpeg(path, SAMPLE_RATE, start, end, is_video=kind == "video")
    if not source.startswith("data:audio"):
        return _sounds.load_file(path, SAMPLE_RATE, start, end)
    _, marker, text = source.partition("base64,")
    if not marker:
        raise ValueError(f"a sound's data: URL must be in base64, and {source[:40]!r} is not")
    return _sounds.load_file(base64.b64decode(text), SAMPLE_RATE, start, end)
