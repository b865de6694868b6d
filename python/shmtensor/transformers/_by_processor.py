"""client.image() and client.video() for a model with no recipe in the daemon: its own class is run here."""

import contextlib
import copy
import functools
import os
import uuid
import weakref
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np
import torch
from PIL import Image

from .. import _arguments, _dtypes, _media
from .._client import Client
from .._deadline import Deadline
from .._errors import AlreadyExists, BadMedia, Error, Full, InvalidArgument, NotFound, Unsupported
from .._features import Request
from .._objects import Object
from . import _call_cache, _calls, _models
from ._fallback import Daemon, NotReproduced, side_by_side
from ._inputs import FileInMemory
from ._unread import Rule, UnreadImage

_T = TypeVar("_T")
_DTYPES = ("float32", "float16", "bfloat16", "uint8")
_OF_THE_SOURCE = ("background", "damaged")
_ATTEMPTS = 3  # to hold a result before it is evicted


class _Strict(Daemon):
    """A request refuses what the daemon refuses, whereas a wrapped processor would try it by itself."""

    def or_original(self, ours: Callable[[], _T], original: Callable[[], _T]) -> _T:
        try:
            return ours()
        except (NotReproduced, Unsupported):
            return original()

    def warn(self, cause: str, detail: str = "") -> None:
        pass


@functools.cache
def _prefetcher(process: int) -> ThreadPoolExecutor:
    """One for each process, since a fork has no threads."""
    return ThreadPoolExecutor(1, "shmtensor-prefetch")


class ByProcessor:
    def __init__(self, client: Client, request: Request, source: _media.Source) -> None:
        self._client, self._request = client._native_only(), request
        options = {name: value for name, value in request.options.items() if value is not None}
        self._decoding = {name: request.options[name] for name in _OF_THE_SOURCE if name in request.options}
        self._dtype = _dtypes.NAMES[_dtypes.number_of(options.pop("dtype"))] if "dtype" in options else None
        if self._dtype not in (None, *_DTYPES):
            raise InvalidArgument(f"option dtype is one of {', '.join(_DTYPES)}, not {self._dtype}")
        if any(
            each.were_fractions for each in (source.given if isinstance(source.given, list) else [source])
        ):
            options |= {"do_rescale": True, "rescale_factor": 1 / 255}  # they have become levels
        if self._dtype == "uint8":
            options |= {"do_rescale": False, "do_normalize": False}
        self._indices = options.pop("indices", None) if request.kind == "video" else None
        processor, passed = _models.load(
            request.kind, request.preset, request.trusts_remote_code, options.pop("backend", None)
        )
        settings = {name: value for name, value in options.items() if name not in _OF_THE_SOURCE}
        self._processor, self._keywords = processor, _models.keywords_of(processor, passed, settings)
        if self._indices is not None:
            self._processor = copy.copy(processor)
            self._processor.sample_frames = functools.partial(
                _chosen, [int(index) for index in self._indices]
            )
            self._keywords["do_sample_frames"] = True
        elif isinstance(source.given, list):  # frames that were sampled already
            self._keywords.setdefault("do_sample_frames", False)
        self._source = _lasting(source, self)

    def compute(self, deadline: Deadline) -> Object:
        request = self._request
        held = deadline.within(lambda: self._held(deadline), f"the {request.kind} was not ready")
        if request.key is None:
            return held
        with held:
            lifetime: dict[str, Any] = {
                "ttl": request.ttl,
                "overwrite": request.overwrite,
                "placement": request.placement,
            }
            self._client.put(
                request.key,
                held.torch(copy=False),
                meta=held.meta,
                timeout=deadline.timeout_left(),
                **lifetime,
            )
        return self._client.get(request.key)

    def prefetch(self) -> None:
        if self._request.key is not None:
            raise InvalidArgument("a prefetch takes no key: it only fills the cache")
        _prefetcher(os.getpid()).submit(lambda: self._held(Deadline(None)).release())

    def _held(self, deadline: Deadline) -> Object:
        """The cached object. One that cannot be cached has no key that others could find."""
        request, daemon = self._request, _Strict(self._client)
        placement = request.placement if request.key is None else "pool"
        media, about = self._image() if request.kind == "image" else self._video()
        rest = {**self._keywords, "": ("request", self._dtype, placement, about)}
        call = _call_cache.Call(daemon, self._processor, media, rest)
        try:
            found = self._client.get(call.key) if call.key else None
        except NotFound:
            found = None
        if found is not None and (found.meta["kept"] or not request.keep):
            return found
        tensors, meta = (found.torch(), found.meta) if found else self._run(daemon, call.media, about)
        is_cached = found is not None or call.is_repeatable()
        key = str(call.key) if is_cached else _call_cache.KEY_PREFIX + uuid.uuid4().hex
        keeps = request.keep and is_cached
        for _ in range(_ATTEMPTS):
            with contextlib.suppress(AlreadyExists):  # somebody else has computed it too
                self._client.put(
                    key,
                    tensors,
                    meta={**meta, "kept": keeps},
                    ttl=None,
                    evictable=not keeps,
                    placement=placement,
                    timeout=1 if deadline.timeout is None else deadline.timeout_left(),
                    overwrite=keeps,
                )
            with contextlib.suppress(Error):
                return self._client.get(key, timeout=1) if is_cached else self._client.take(key)
        raise Full("the result was evicted before it could be held (raise --capacity)")

    def _run(
        self, daemon: Daemon, media: Any, about: dict[str, Any]
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        name, keywords = type(self._processor).__name__, dict(self._keywords)
        if self._request.kind == "video":
            keywords["return_metadata"] = True
        try:
            given = _calls.process(
                self._processor, daemon, media, lambda hooked, taken: hooked(taken, **keywords)
            )
        except Error:
            raise
        except (OSError, SyntaxError) as error:
            raise BadMedia(f"{name} cannot read the {self._request.kind}: {error}") from error
        except Exception as error:
            raise InvalidArgument(f"{name} refuses the {self._request.kind} or an option: {error}") from error
        result = dict(given) if isinstance(given, Mapping) else {"pixel_values": given}
        meta = {"processor": name, "warnings": [], **about}
        for video in result.pop("video_metadata", ()):
            indices = [int(index) for index in video.frames_indices]
            meta |= {
                "source_frames": video.total_num_frames,
                "source_fps": video.fps,
                "frame_indices": indices,
            }
        tensors = {}
        for field, value in result.items():
            try:
                tensors[field] = self._tensors_of(field, value)
            except (RuntimeError, TypeError, ValueError):  # texts, or ragged lists of numbers
                meta[field] = value
        return tensors, meta

    def _tensors_of(self, field: str, value: Any) -> Any:
        if isinstance(value, list | tuple) and value and isinstance(value[0], torch.Tensor | np.ndarray):
            return [self._tensors_of(field, item) for item in value]
        tensor = torch.as_tensor(value)
        is_pixels = tensor.is_floating_point() and ("pixel_values" in field or "patches" in field)
        if self._dtype is None or not is_pixels:
            return tensor
        converted = tensor.to(getattr(torch, self._dtype))
        if self._dtype == "uint8" and not torch.equal(converted.to(tensor.dtype), tensor):
            raise Unsupported(f"{type(self._processor).__name__} gives no pixels that uint8 can hold")
        return converted

    def _image(self) -> tuple[Any, dict[str, Any]]:
        """An image that the daemon reads as Pillow does stays unread, so that the daemon resizes it too."""
        source = self._source
        if not source.height and self._decoding.get("damaged", "refuse") in ("refuse", None):
            given: Any = source.given
            image = UnreadImage(os.fsdecode(given) if isinstance(given, bytes) else given, Rule.ON_WHITE)
            header = image.header
            is_plain = header is not None and header.mode in ("RGB", "L") and not header.has_alpha
            if is_plain and self._decoding.get("background", "white") in ("white", None):
                return image, {"source_height": image.height, "source_width": image.width}
        pixels, meta = self._decoded(source)
        return Image.fromarray(pixels), {
            name: meta[name] for name in ("source_height", "source_width", "warnings")
        }

    def _video(self) -> tuple[Any, dict[str, Any]]:
        given: Any = self._source.given
        if isinstance(given, list):
            frames = [pixels for pixels, _ in side_by_side(self._decoded, given)]
            if len({frame.shape for frame in frames}) != 1:
                raise InvalidArgument(
                    f"{type(self._processor).__name__} needs images that are all of one size"
                )
            return [torch.from_numpy(np.stack(frames)).permute(0, 3, 1, 2).contiguous()], {}
        path = os.fsdecode(given) if isinstance(given, bytes) else FileInMemory(given)
        about = self._client.probe(path, kind="video")
        if not about["frames"]:
            raise BadMedia("the file has no video")
        if about["warnings"] and self._decoding.get("damaged") != "use":
            self._client.video(
                path, "frame-cache", indices=[0], size=(2, 2)
            )  # which tells damaged from untidy
        return [path], {"warnings": about["warnings"]}

    def _decoded(self, source: _media.Source) -> tuple[Any, Mapping[str, Any]]:
        """By the daemon's rules for formats, alpha and damage."""
        whole = {"preset": "qwen2.5-vl", "output": "frames", "size": "source", "channels_last": True}
        prepared = (source, _arguments.recipe_of({**whole, **self._decoding}))
        with Request("image", None, None, {}).compute(self._client, prepared, None) as image:
            return image["frame_tensor"].numpy()[0], image.meta


def _chosen(indices: list[int], *arguments: Any, **keywords: Any) -> Any:
    return np.array(indices)


def _lasting(source: _media.Source, owner: object) -> _media.Source:
    """The work may outlast the call, after which the caller may close its file or change its buffer."""
    given = source.given
    if isinstance(given, list):
        return source._replace(given=[_lasting(item, owner) for item in given])
    if isinstance(given, int):
        descriptor = os.dup(given)
        weakref.finalize(owner, os.close, descriptor)
        return source._replace(given=b"/proc/self/fd/%d" % descriptor)
    if isinstance(given, bytes):
        return source._replace(given=os.path.abspath(given))
    return source if type(given.obj) is bytes else source._replace(given=memoryview(given.tobytes()))
