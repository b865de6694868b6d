"""A video processor's work, through the daemon. The processor itself chooses the frames, and their size."""

import contextlib
import copy
import functools
import sys
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from transformers.video_utils import VideoMetadata

from .._errors import Error, InvalidArgument, Unsupported
from . import _inputs, _lazy, _results
from ._fallback import Daemon, NotReproduced, is_genuine, is_local, settings_of, side_by_side
from ._families import by_recipe, concatenated
from ._pixel_sources import Resize, Source
from ._retry import lazily_or_again
from ._unread import UnreadVideo

_SAMPLING = ("fps", "num_frames", "min_frames", "max_frames")
_NOT_OF_THE_PART = ("second_per_grid_ts",)  # the daemon gives it, as the whole processor would


class _Frames(Source):
    def __init__(self, call: "_Call", video: UnreadVideo) -> None:
        super().__init__((len(video.indices), 3, video.height, video.width))
        self.source, self.indices = video.source, [int(index) for index in video.indices]
        self._daemon, self._refusals = call.daemon, call.refusals
        self.join(call.batch)

    def fetch(self, resizes: list[Resize]) -> list[Any]:
        try:
            return [self._fetch_one(resize) for resize in resizes]
        except (Error, NotReproduced) as error:
            self._refusals.append(error)
            raise

    def _fetch_one(self, resize: Resize) -> Any:
        # Any processor's settings ask for torchvision's exact resize, and `size` replaces the rest of them.
        exact = {"video_processor_type": "Qwen2VLVideoProcessor", "resample": resize.resample}
        size = "source" if resize == self.own_size else resize[:2]
        with self._daemon.client.video(
            self.source, exact, indices=self.indices, size=size, channels_last=True
        ) as result:
            frames = result["frame_tensor"].numpy(copy=False)
        if frames.shape != (len(self.indices), resize.height, resize.width, 3):
            raise NotReproduced("a video's frames have another size than was said")
        return frames


class _Call:
    def __init__(self, original: Any, daemon: Daemon) -> None:
        self.original, self.daemon = original, daemon
        self.is_genuine = is_genuine(original)
        self.batch: weakref.WeakSet[Source] = weakref.WeakSet()
        # Kept here, because the processor may turn them into errors of its own.
        self.refusals: list[Exception] = []

    def hooked(self) -> Any:
        hooked = copy.copy(self.original)
        if _is_inherited(self.original, "fetch_videos"):
            hooked.fetch_videos = self.fetch_videos
        else:
            self.daemon.warn(f"{type(hooked).__name__} decodes videos by itself")
        if hasattr(hooked, "backend") and self.is_genuine:
            hooked._preprocess = functools.partial(self.preprocess, hooked)
        return hooked

    def lazy(self, video: Any) -> Any:
        return _lazy.lazy_tensor(_Frames(self, video)) if isinstance(video, UnreadVideo) else video

    def fetch_videos(self, sources: Any, sample_indices_fn: Any = None) -> Any:
        if not isinstance(sources, list):
            return next(zip(*self.fetch_videos([sources], sample_indices_fn), strict=True))
        try:
            described = side_by_side(self._describe, sources)
        except (Error, NotReproduced) as error:
            self.refusals.append(error)
            raise
        videos = []
        for source, metadata in zip(sources, described, strict=True):
            every = np.arange(metadata.total_num_frames)
            metadata.frames_indices = sample_indices_fn(metadata=metadata) if sample_indices_fn else every
            videos.append(
                self.lazy(UnreadVideo(source, metadata.frames_indices, metadata.height, metadata.width))
            )
        return [tuple(videos), tuple(described)]

    def _describe(self, source: Any) -> Any:
        if not is_local(source):
            raise NotReproduced("a video that is no local file is not reproduced")
        about = self.daemon.client.probe(source, kind="video")
        if about.get("warnings") or not about.get("frames") or not about.get("duration"):
            raise NotReproduced("transformers has its own way to decode a damaged video")
        return VideoMetadata(
            total_num_frames=about["frames"],
            fps=_whole_if_possible(about["frames"] / about["duration"]),
            duration=_whole_if_possible(about["duration"]),
            width=about["width"],
            height=about["height"],
            video_backend="torchcodec",  # whose frames these are, bit for bit
        )

    def preprocess(self, hooked: Any, videos: Any, **keywords: Any) -> Any:
        """By the daemon's own recipe, if it has one for the class and the settings."""
        with contextlib.suppress(InvalidArgument, NotReproduced, Unsupported):
            return self._by_recipe(videos, keywords)
        return type(hooked)._preprocess(hooked, videos=videos, **keywords)

    def _by_recipe(self, videos: Any, keywords: dict[str, Any]) -> Any:
        chosen = {name: value for name, value in keywords.items() if name not in _SAMPLING}
        settings = settings_of(self.original, "video_processor_type", chosen)
        settings |= {"do_sample_frames": False, "draw_on_frames": False}  # the class has done these
        options: dict[str, Any] = {"output": "patches"}
        if keywords.get("return_tensors") == "pt":
            options |= self.daemon.rounding(settings)

        def compute(video: Any) -> Any:
            if isinstance(frames := _lazy.source_of(video), _Frames):
                source, indices = frames.source, frames.indices
            elif (
                type(video) is torch.Tensor
                and video.is_cpu
                and (video.dtype, video.shape[1]) == (torch.uint8, 3)
            ):
                source, indices = video, None
            else:
                raise NotReproduced("only files, and uint8 RGB on the CPU, have a recipe")
            with self.daemon.client.video(source, settings, indices=indices, **options) as result:
                return {name: result[name].torch() for name in result if name not in _NOT_OF_THE_PART}

        results = by_recipe(self.original, settings, lambda: side_by_side(compute, videos))
        self.daemon.has_result = True
        return _joined(type(self.original), results, keywords.get("return_tensors"))


def _joined(kind: Any, results: list[dict[str, Any]], tensor_type: Any) -> Any:
    """What the class's _preprocess() gives for these videos."""
    if "video_grid_thw" in results[0]:
        data = {name: concatenated([result[name] for result in results]) for name in results[0]}
        if "num_chunks_per_video" in data:
            data["num_chunks_per_video"] = data["num_chunks_per_video"].tolist()
    else:
        (name,) = results[0]  # a class that inherits the method renames this only afterwards
        frames = [result[name][0] for result in results]
        data = {name if "_preprocess" in vars(kind) else "pixel_values_videos": frames}
        if tensor_type == "pt" and len(results) == 1:  # which spares stacking a copy
            data = dict.fromkeys(data, results[0][name])
    # transformers has two classes of this name.
    return sys.modules[kind._preprocess.__module__].BatchFeature(data, tensor_type=tensor_type)


def process(original: Any, daemon: Daemon, videos: Any, invoke: Callable[[Any, Any], Any]) -> Any:
    """`invoke` makes the call, of the processor and the videos that it is given."""
    call = _Call(original, daemon)

    def raise_refusal() -> None:
        """Whatever the processor has made of it."""
        if call.refusals:
            raise call.refusals[0]

    def lazily() -> Any:
        result = invoke(call.hooked(), _inputs.each(call.lazy, videos))
        raise_refusal()
        return result

    def again() -> Any:
        raise_refusal()
        return theirs()

    def ours() -> Any:
        return lazily_or_again(original, daemon, lazily, again, walks_attributes=not call.is_genuine)

    def theirs() -> Any:
        return invoke(
            copy.copy(original), _inputs.each(lambda video: _results.plain(call.lazy(video)), videos)
        )

    return daemon.or_original(ours, theirs)


def _whole_if_possible(number: float) -> float:
    """As torchcodec gives it, which shows where a prompt prints it."""
    return int(number) if number == int(number) else number


def _is_inherited(processor: Any, method: str) -> bool:
    """Whether it is transformers' own, which a hook may stand in for."""
    function = getattr(getattr(processor, method, None), "__func__", None)
    return getattr(function, "__module__", "").startswith("transformers.")
