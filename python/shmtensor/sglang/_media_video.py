"""Video: the daemon decodes the frames that SGLang chooses, and keeps what SGLang's resize makes of them."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch
from sglang.srt.utils import video_decoder

from .. import _code
from .._digest import digest_of
from .._errors import AlreadyExists, Error, Full, NotFound
from .._features import Request
from .._qwen.back_ends import Torchcodec
from ..transformers._call_cache import KEY_PREFIX
from ..transformers._fallback import NotReproduced
from ..transformers._lazy import lazy_tensor, source_of
from ..transformers._pixel_sources import Resize, Source
from ..transformers._results import plain
from ._media_link import MediaLink, count

if TYPE_CHECKING:
    from .._serving.metrics import Outcome


class _Opened(Torchcodec):
    def __init__(self, reader: Any) -> None:
        self._decoder = reader._decoder
        self.frames, self.fps = len(reader), reader.avg_fps


class _Frames(Source):
    """It raises Error or NotReproduced for a video that has to be left to SGLang's `reader`."""

    def __init__(self, link: MediaLink, reader: Any, indices: Any) -> None:
        if video_decoder._BACKEND != "torchcodec" or reader.decodes_on_cuda:
            raise NotReproduced("video is decoded as torchcodec does it on a CPU, and SGLang has another way")
        self._link, self._reader, self._indices = link, reader, [int(index) for index in indices]
        self.outcomes: set[Outcome] = set()
        self._daemon = link.daemon(self.outcomes)
        self.identity, about = self.probe()
        if not about["frames"] or not self._indices:
            raise NotReproduced("a video has no frames")
        if kind := _Opened(reader).own_way(about):
            raise NotReproduced(f"torchcodec has its own way to decode {kind}")
        super().__init__((len(self._indices), 3, about["height"], about["width"]))

    def probe(self) -> tuple[str, dict[str, Any]]:
        """A probe's key names the content."""
        request = Request("probe", self._reader._source, None, {"kind": "video"})
        with self._daemon.client._compute(request, self._link.timeout) as about:
            return about.key, about.meta

    def from_daemon(self) -> Any:
        """The object. Its frame_tensor has the channels last."""
        options: dict[str, Any] = {"indices": self._indices, "size": "source", "channels_last": True}
        video = self._daemon.client.video(self._reader._source, "frame-cache", **options)
        if video.meta["warnings"]:
            raise NotReproduced("torchcodec has its own way to decode a damaged video")
        self._daemon.served(was_cached=False)
        return video

    def fetch(self, resizes: list[Resize]) -> list[Any]:
        try:
            with self.from_daemon() as video:
                frames = video["frame_tensor"].numpy(copy=False)
        except (Error, NotReproduced) as error:
            self._link.gave_up(error, self.outcomes)
            frames = _stock_frames(self._reader, self._indices).contiguous().numpy()
        return [frames if each == self.own_size else each.by_torch(frames) for each in resizes]

    def resized(self, resize: Callable[[], torch.Tensor], settings: Any) -> torch.Tensor:
        """SGLang resizes in floats, whose last bits only the same code on the same kind of CPU gives."""
        versions = [*map(_code.installed_version_of, ("sglang", "torch", "torchvision"))]
        named = (self.identity, self._indices, settings, versions, torch.backends.cpu.get_cpu_capability())
        key = KEY_PREFIX + digest_of(repr(named).encode()).hex()
        with self._unless_refused(), self._link.client().get(key) as kept:
            return kept["frames"].torch().permute(0, 3, 1, 2)
        frames = resize()
        with self._unless_refused():
            if "fallback" not in self.outcomes and self.probe()[0] == self.identity:
                tensors = {"frames": frames.permute(0, 2, 3, 1)}
                self._link.client().put(key, tensors, evictable=True, ttl=None, timeout=0)
        return frames

    @contextlib.contextmanager
    def _unless_refused(self) -> Any:
        """An absent key, a full pool or another writer of the key loses only the caching."""
        try:
            yield
        except (AlreadyExists, Full, NotFound):
            pass
        except Error as error:
            self._link.report(error)


def _stock_frames(reader: Any, indices: list[int]) -> Any:
    return type(reader).get_frames_as_tensor.__wrapped__(reader, indices)


class Videos:
    def __init__(self, link: MediaLink) -> None:
        self._link = link

    def as_tensor(self, decode: Callable[..., Any], reader: Any, indices: Any) -> Any:
        """Around get_frames_as_tensor."""
        frames = self._decoded(reader, indices)
        return decode(reader, indices) if frames is None else frames

    def as_array(self, decode: Callable[..., Any], reader: Any, indices: Any) -> Any:
        """Around get_frames_at."""
        frames = self._decoded(reader, indices)
        return decode(reader, indices) if frames is None else frames.numpy()

    def put_off(self, decode: Callable[..., Any], reader: Any, indices: Any, *more: Any) -> Any:
        """Around Qwen's _decode_frames, whose frames need no decoding if their resized ones are kept."""
        reader._check_batch_size(len(indices))
        with contextlib.suppress(Error, NotReproduced):  # as_tensor() comes to the same, and reports it
            return lazy_tensor(_Frames(self._link, reader, indices), channels_last=True).permute(0, 2, 3, 1)
        return decode(reader, indices, *more)

    def resize(self, resize: Callable[..., Any], video: Any, size: Any, *more: Any, **keywords: Any) -> Any:
        """Around Qwen's _resize_frames."""

        def here() -> Any:
            return resize(plain(video), size, *more, **keywords)

        if not isinstance(frames := source_of(video), _Frames):
            return here()
        resized = frames.resized(here, (list(size), keywords))
        count("video", frames.outcomes)
        return resized

    def _decoded(self, reader: Any, indices: Any) -> Any:
        reader._check_batch_size(len(indices))
        try:
            frames = _Frames(self._link, reader, indices)
            with frames.from_daemon() as video:
                pixels, outcomes = video["frame_tensor"].torch(), frames.outcomes
        except (Error, NotReproduced) as error:
            pixels, outcomes = None, set()
            self._link.gave_up(error, outcomes)
        count("video", outcomes)
        return pixels
