"""A video processor's work, through the daemon. The processor itself chooses the frames."""

import copy
import functools
from typing import Any, NamedTuple

import numpy as np
import torch
from transformers.image_processing_base import BatchFeature
from transformers.video_utils import VideoMetadata

from ._fallback import Daemon, NotReproduced, is_local, require_own_class, settings_of, side_by_side
from ._images import concatenated

_REPRODUCED = ("Qwen2VLVideoProcessor", "Qwen3VLVideoProcessor")
_SAMPLING = ("fps", "num_frames", "min_frames", "max_frames")


class _UnreadVideo(NamedTuple):
    source: str
    indices: list[int]


def through_daemon(original: Any, daemon: Daemon) -> Any:
    """A copy for one call."""

    def prepare_input(videos: Any, **keywords: Any) -> Any:
        return (
            videos
            if isinstance(videos[0], _UnreadVideo)
            else original._prepare_input_videos(videos, **keywords)
        )

    def preprocess(videos: Any, **keywords: Any) -> Any:
        def ours() -> Any:
            require_own_class(original)
            # Checked first, so that a video which goes to the original anyway is not probed.
            if type(original).__name__ not in _REPRODUCED or not hasattr(original, "backend"):
                raise NotReproduced(f"{type(original).__name__} is not reproduced")
            settings_of(original, "", {"device": keywords.get("device")})
            return type(original).preprocess(hooked, videos, **keywords)

        return daemon.or_original(ours, lambda: original.preprocess(videos, **keywords))

    hooked = copy.copy(original)
    hooked.preprocess = preprocess
    hooked.fetch_videos = functools.partial(_choose_frames, daemon)
    hooked._prepare_input_videos = prepare_input
    hooked._preprocess = functools.partial(_prepare, original, daemon)
    return hooked


def _choose_frames(daemon: Daemon, sources: list[Any], sample_indices_fn: Any = None) -> tuple[Any, Any]:
    if not all(map(is_local, sources)):
        raise NotReproduced("a video that is no local file is not reproduced")
    videos, described = [], []
    for source, about in zip(sources, side_by_side(daemon.client.probe, sources), strict=True):
        if about["warnings"] or not about["frames"]:
            raise NotReproduced("transformers has its own way to decode a damaged video")
        metadata = VideoMetadata(
            total_num_frames=about["frames"],
            fps=about["frames"] / about["duration"],
            duration=about["duration"],
            width=about["width"],
            height=about["height"],
            video_backend="shmtensor",
        )
        metadata.frames_indices = (
            sample_indices_fn(metadata=metadata) if sample_indices_fn else np.arange(about["frames"])
        )
        videos.append(_UnreadVideo(source, [int(index) for index in metadata.frames_indices]))
        described.append(metadata)
    return tuple(videos), tuple(described)


def _prepare(processor: Any, daemon: Daemon, videos: Any, **keywords: Any) -> Any:
    chosen = {name: value for name, value in keywords.items() if name not in _SAMPLING}
    settings = {**settings_of(processor, "video_processor_type", chosen), "do_sample_frames": False}

    def compute(video: Any) -> Any:
        is_file = isinstance(video, _UnreadVideo)
        if not is_file and (video.dtype != torch.uint8 or video.shape[1] != 3 or not video.is_cpu):
            raise NotReproduced("frames that are not uint8 RGB on the CPU are not reproduced")
        source, indices = video if is_file else (video, None)
        with daemon.client.video(source, settings, indices=indices, output="patches") as result:
            return {name: result[name].torch() for name in ("pixel_values_videos", "video_grid_thw")}

    results = side_by_side(compute, videos)
    data = {name: concatenated([result[name] for result in results]) for name in results[0]}
    return BatchFeature(data, tensor_type=keywords.get("return_tensors"))
