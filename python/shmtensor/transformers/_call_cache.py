"""The whole result of an image or video processor's call, kept in the pool for every process of the node."""

import contextlib
import os
import sys
from collections.abc import Callable, Mapping
from typing import Any

from PIL import Image, ImageFile

from .. import _code
from .._errors import Error, Unavailable
from .._features import Request
from .._fingerprint import Fingerprint, NotKeyable, random_state
from . import _inputs, _stored
from ._fallback import Daemon, is_local
from ._image_inputs import unread_of
from ._unread import ReadPath, UnreadVideo

KEY_PREFIX = "processed/"
_LIBRARIES = ("numpy", "PIL", "shmtensor", "transformers")
_OPTIONAL_LIBRARIES = ("torch", "torchcodec", "torchvision")


class Call:
    """`media` are the images or the videos, and `rest` is everything else that decides the result."""

    def __init__(self, daemon: Daemon, processor: Any, media: Any, rest: Mapping[str, Any]) -> None:
        self._daemon, self._processor, self._rest = daemon, processor, dict(sorted(rest.items()))
        self._is_video = hasattr(processor, "fetch_videos")
        self._paths: list[ReadPath] = []
        self._videos: dict[str, str] = {}  # the identity of each path
        self.media = media if self._is_video else _inputs.each(self._read, media)
        self._random = random_state()
        self.key: str | None = None
        with contextlib.suppress(NotKeyable):
            self._state = self._state_digest()
            whole = Fingerprint()
            whole.add((self._state, _inputs.each(self._describe, self.media)))
            self.key = KEY_PREFIX + whole.digest().hex()

    def is_repeatable(self) -> bool:
        """Asked after the processor has run: whether the key promises the result that it gave."""
        if self.key is None or random_state() != self._random:
            return False
        try:
            return (
                all(path.was_used_as_read() for path in self._paths)
                and self._state_digest() == self._state
                and all(self._identity_of(path) == known for path, known in self._videos.items())
            )
        except NotKeyable:
            return False

    def _state_digest(self) -> bytes:
        _refuse_files(self._rest)
        state = Fingerprint()
        state.study(type(self._processor))
        settings = dict(sorted(vars(self._processor).items()))
        named = [os.stat(value) for value in settings.values() if _is_file(value)]  # such as a font
        files = [(status.st_ino, status.st_size, status.st_ctime_ns) for status in named]
        state.add((settings, files, self._rest, _surroundings()))
        return state.digest()

    def _read(self, item: Any) -> Any:
        if not is_local(item):
            return item
        try:
            self._paths.append(ReadPath(item))
        except (OSError, LookupError, ValueError):  # the processor will give its own error
            return item
        return self._paths[-1]

    def _describe(self, item: Any) -> Any:
        if (file := item.image if isinstance(item, ReadPath) else unread_of(item)) is not None:
            return {"file": file.digest, "form": type(item), "rule": file.rule, "named": bool(file.given)}
        if isinstance(item, UnreadVideo):
            chosen = [int(index) for index in item.indices]
            return {"video": self._identity_of(item.source), "frames": (chosen, item.height, item.width)}
        if self._is_video and isinstance(item, str) and os.path.isfile(item):
            return {"video": self._videos.setdefault(item, self._identity_of(item))}
        if isinstance(item, str | os.PathLike):
            raise NotKeyable("what is behind a URL may change")
        _refuse_files(item)
        return item

    def _identity_of(self, video: Any) -> str:
        """A probe's key names the content, and the daemon does not read a large file to know it."""
        try:
            with self._daemon.client._compute(
                Request("probe", video, None, {"kind": "video"}), None
            ) as about:
                return about.key
        except Unavailable:
            raise
        except Error as error:
            raise NotKeyable(str(error)) from error


def cached(call: Call, daemon: Daemon, compute: Callable[[Any], Any]) -> Any:
    """`compute` of the call's media, or a copy of what it gave before."""
    if call.key is not None:
        with _unless_refused(), daemon.client.get(call.key) as stored:
            result = _stored.result_of(stored)
            daemon.served(was_cached=True)
            return result
    result = compute(call.media)
    if not daemon.has_result and call.is_repeatable():
        with _unless_refused():
            daemon.client.put(str(call.key), _stored.tensors_of(result), evictable=True, ttl=None, timeout=0)
    daemon.served(was_cached=False)
    return result


@contextlib.contextmanager
def _unless_refused() -> Any:
    """An absent key, a full pool or another writer of the key loses only the caching."""
    try:
        yield
    except Unavailable:
        raise
    except (Error, _stored.NotStorable):
        pass


def _is_file(value: Any) -> bool:
    return isinstance(value, str | os.PathLike) and os.path.isfile(value)


def _refuse_files(value: Any) -> None:
    """An argument such as a mask may be given by its path, which says nothing of its content."""
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            _refuse_files(item)
    elif _is_file(value) or (isinstance(value, str) and "://" in value):
        raise NotKeyable("an argument names a file")


def _surroundings() -> list[Any]:
    """The settings of the process that change what a processor gives."""
    found: list[Any] = [ImageFile.LOAD_TRUNCATED_IMAGES, Image.MAX_IMAGE_PIXELS]
    found += [*map(_code.version_of, _LIBRARIES), *map(_code.installed_version_of, _OPTIONAL_LIBRARIES)]
    if torch := sys.modules.get("torch"):
        autocast = torch.is_autocast_enabled("cpu") and torch.get_autocast_dtype("cpu")
        found += map(str, (torch.__version__, torch.get_default_dtype(), torch.empty(0).device, autocast))
        found.append(torch.backends.cpu.get_cpu_capability())
    return found
