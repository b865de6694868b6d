from __future__ import annotations

import copy
from typing import Any, TypeVar, cast

from .._client import Client
from ._fallback import Daemon

_Processor = TypeVar("_Processor")


def wrap(processor: _Processor, client: Client) -> _Processor:
    """The processor, with its media decoded and prepared by the daemon, side by side and cached.

    It may also be an image processor, a video processor or a feature extractor alone. It is not changed, and
    the result reads and sets its attributes.
    """
    original = cast("_Wrapper", processor).__wrapped__ if type(processor) is _Wrapper else processor
    return cast("_Processor", _Wrapper(original, client))


class _Wrapper:
    """Each call works on a shallow copy with hooks, so it sees the processor's settings as they are then."""

    __wrapped__: Any
    _daemon: Daemon

    def __init__(self, processor: Any, client: Client) -> None:
        vars(self).update(__wrapped__=processor, _daemon=Daemon(client))

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self._run("__call__", arguments, keywords)

    def __getattr__(self, name: str) -> Any:
        found = getattr(self.__wrapped__, name)
        if name not in ("apply_chat_template", "preprocess"):
            return found
        return lambda *arguments, **keywords: self._run(name, arguments, keywords)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self.__wrapped__, name, value)

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        """Trainers ask isinstance() what they were given."""
        return type(self.__wrapped__)

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return wrap, (self.__wrapped__, self._daemon.client)

    def __repr__(self) -> str:
        return f"shmtensor.transformers.wrap({self.__wrapped__!r}, {self._daemon.client!r})"

    def _run(self, method: str, arguments: Any, keywords: Any) -> Any:
        return getattr(self._hooked(self.__wrapped__), method)(*arguments, **keywords)

    def _hooked(self, part: Any) -> Any:
        from . import _images, _sounds, _videos

        if hasattr(part, "fetch_videos"):
            return _videos.through_daemon(part, self._daemon)
        if hasattr(part, "fetch_images"):
            return _images.through_daemon(part, self._daemon)
        if hasattr(part, "fetch_audio"):
            return _sounds.through_daemon(part, self._daemon)
        whole = copy.copy(part)
        for name in ("image_processor", "video_processor", "feature_extractor", "audio_processor"):
            if vars(part).get(name) is not None:
                setattr(whole, name, self._hooked(vars(part)[name]))
        _sounds.hook_conversations(whole, self._daemon)
        return whole
