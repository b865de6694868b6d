"""The whole result of an image or video processor's call, kept in the pool for every process of the node."""

import contextlib
import os
import sys
from collections.abc import Callable, Mapping
from typing import Any

from PIL import Image, ImageFile

from .. import _code, _stored
from .._errors import Error, Unavailable
from .._features import Request
from .._fingerprint import Fingerprint, NotKeyable
from .._randomness import random_state
from . import _inputs
from ._fallback import Daemon, is_genuine, is_local
from ._image_inputs import leaves, unread_of
from ._unread import ReadPath, UnreadVideo

KEY_PREFIX = "processed/"
_LIBRARIES = ("numpy", "PIL", "shmtensor", "transformers")
_OPTIONAL_LIBRARIES = ("torch", "torchcodec", "torchvision")
_NOT_OF_A_CALL = ("__init__", "from_dict", "from_pretrained", "save_pretrained", "to_json_file")
# The methods that are handed the caller's own media.
_ENTRANCES = (
    *("__call__", "preprocess", "fetch_images", "fetch_videos", "_decode_and_sample_videos"),
    *("_preprocess_image_like_inputs", "_prepare_image_like_inputs", "_prepare_images_structure"),
    *("_prepare_input_videos", "process_image", "_process_image", "convert_to_rgb"),
)
_OF_A_FILE = ("filename", "format")


class Call:
    """`media` are the images or the videos, and `rest` is everything else that decides the result."""

    def __init__(self, daemon: Daemon, processor: Any, media: Any, rest: Mapping[str, Any]) -> None:
        self._daemon, self._processor, self._rest = daemon, processor, dict(sorted(rest.items()))
        self._is_video = hasattr(processor, "fetch_videos")
        self._is_genuine = is_genuine(processor)
        # Whether other code than transformers' gets them, which may look at their names or change them.
        self._shows_media = not self._is_genuine and _has_own_entrance(processor)
        self._paths: list[ReadPath] = []
        self._videos: dict[str, str] = {}  # the identity of each path
        self._names: set[str] = set()
        self.media = media if self._is_video else _inputs.each(self._read, media)
        self._random = random_state()
        self.key: str | None = None
        try:
            self._state = self._state_digest()
            whole = Fingerprint()
            if self._is_genuine:  # whose code no call changes, so it is not read again afterwards
                whole.study(type(processor))
        except NotKeyable as error:
            daemon.warn(f"the calls of {type(processor).__name__} are not cached", f": {error}")
            return
        with contextlib.suppress(NotKeyable):
            self._described = _inputs.each(self._describe, self.media)
            content = Fingerprint()
            content.add(self._described)
            self._content = content.digest()
            if self._is_genuine and not self._is_video:  # which draws on none before it takes its pixels
                daemon.pixels = content.pixels
            whole.add((self._state, self._content, _surroundings()))
            self.key = KEY_PREFIX + whole.digest().hex()

    def is_repeatable(self) -> bool:
        """Asked after the processor has run: whether the key promises the result that it gave."""
        if self.key is None or random_state() != self._random:
            return False
        has_arrays = any(
            hasattr(item, "dtype") for item in leaves(self.media)
        )  # which are passed on uncopied
        may_change_media = self._shows_media or (has_arrays and not self._is_genuine)
        try:
            return (
                all(path.was_used_as_read() for path in self._paths)
                and self._state_digest() == self._state
                and (not may_change_media or _digest_of(self._described) == self._content)
                and all(self._identity_of(path) == known for path, known in self._videos.items())
            )
        except NotKeyable:
            return False

    def _state_digest(self) -> bytes:
        _refuse_files(self._rest)
        state = Fingerprint()
        if not self._is_genuine:
            state.study(type(self._processor), _NOT_OF_A_CALL)
        settings = dict(sorted(vars(self._processor).items()))
        state.add((settings, self._rest))
        state.add_files(settings.values())  # such as a font
        self._names = state.names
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
        name = _name_of(item) if self._shows_media else None
        if (file := item.image if isinstance(item, ReadPath) else unread_of(item)) is not None:
            form = (type(item).__name__, file.rule.value, bool(file.given))
            return {"file": file.digest, "form": form, "name": name}
        if isinstance(item, UnreadVideo):
            chosen = [int(index) for index in item.indices]
            return {"video": self._identity_of(item.source), "frames": (chosen, item.height, item.width)}
        if self._is_video and isinstance(item, str) and os.path.isfile(item):
            return {"video": self._videos.setdefault(item, self._identity_of(item)), "name": name}
        if isinstance(item, str | os.PathLike):
            raise NotKeyable("what is behind a URL may change")
        if isinstance(item, ImageFile.ImageFile) and self._shows_media:
            if item.tile and not self._names.isdisjoint(("draft", "thumbnail")):
                raise NotKeyable("the decoder scales an image only until it is loaded")
            return {
                "image": item,
                **{name: getattr(item, name) for name in _OF_A_FILE if name in self._names},
            }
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


def _digest_of(value: Any) -> bytes:
    fingerprint = Fingerprint()
    fingerprint.add(value)
    return fingerprint.digest()


def _has_own_entrance(processor: Any) -> bool:
    methods = [getattr(processor, name, None) for name in _ENTRANCES]
    functions = [
        _code.layers_of(getattr(method, "__func__", method)) for method in methods if method is not None
    ]
    return not all(
        layers and all(_code.is_library(_code.module_of(layer)) for layer in layers) for layers in functions
    )


def _name_of(item: Any) -> str | None:
    """The path that the caller gave, if it gave one."""
    is_path = isinstance(item, str) and not isinstance(item, _inputs.FileInMemory) and os.path.isfile(item)
    return str(item) if is_path else None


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
