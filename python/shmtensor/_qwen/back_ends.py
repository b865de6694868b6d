"""The libraries that the originals read videos with, and where the daemon gives their frames."""

import abc
import os
from typing import Any

import torch

_EIGHT_BITS = {f"yuv{full}{chroma}p" for full in ("", "j") for chroma in (420, 422, 444)}


class BackEnd(abc.ABC):
    """An open video. Libraries count and time frames in their own ways, so these two numbers are theirs."""

    frames: int
    fps: float

    @abc.abstractmethod
    def __init__(self, source: Any) -> None: ...

    @abc.abstractmethod
    def decode(self, indices: list[int]) -> torch.Tensor:
        """uint8 [n, 3, H, W]."""

    def own_way(self, about: dict[str, Any]) -> str | None:
        """What the video is, by its probe, if this library may give other frames for it than the daemon."""
        if about["warnings"] or about.get("packet_order", "unknown") == "unknown":
            return "a video that is untidy, or has a rare codec"
        # In the others, they seek to other frames than they are asked for.
        is_plain_avi = (about["container"], about["packet_order"]) == ("avi", "shown")
        if about["container"] not in ("mov", "matroska", "flv") and not is_plain_avi:
            return f"a video in the container {about['container']}"
        if sum(stream["type"] == "video" for stream in about["streams"]) > 1:
            return "a file with several videos"
        if self.frames != about["frames"]:
            return "a video with hidden frames"
        return None


class Torchcodec(BackEnd):
    def __init__(self, source: Any) -> None:
        from torchcodec.decoders import VideoDecoder

        threads = int(os.environ.get("TORCHCODEC_NUM_THREADS", 8))
        self._decoder = VideoDecoder(source, num_ffmpeg_threads=threads)
        self.frames, self.fps = self._decoder.metadata.num_frames, self._decoder.metadata.average_fps

    def decode(self, indices: list[int]) -> torch.Tensor:
        return self._decoder.get_frames_at(indices).data

    def own_way(self, about: dict[str, Any]) -> str | None:
        size = about["height"], about["width"]
        if about.get("pixel_format") not in _EIGHT_BITS or size[0] % 2 or size[1] % 2:
            return "a video with an odd side, or that is not 8-bit YUV"  # its colour is converted otherwise
        if size != (self._decoder.metadata.height, self._decoder.metadata.width):
            return "a rotated video"  # which early releases leave as it is stored
        return super().own_way(about)


class Decord(BackEnd):
    def __init__(self, source: Any) -> None:
        import decord

        self._reader = decord.VideoReader(source)
        self.frames, self.fps = len(self._reader), self._reader.get_avg_fps()

    def decode(self, indices: list[int]) -> torch.Tensor:
        return torch.from_numpy(self._reader.get_batch(indices).asnumpy()).permute(0, 3, 1, 2)

    def own_way(self, about: dict[str, Any]) -> str | None:
        return "a video with open GOPs" if about.get("packet_order") == "open" else super().own_way(about)


def has_torchvision_reader() -> bool:
    """Recent releases have none."""
    try:
        import torchvision
    except ImportError:
        return False
    return hasattr(torchvision.io, "read_video")


def read_by_torchvision(source: Any, start: float, end: float | None) -> tuple[torch.Tensor, float]:
    """All frames of that time, and their rate."""
    from torchvision.io import read_video

    frames, _, about = read_video(source, start, end, pts_unit="sec", output_format="TCHW")
    return frames, about["video_fps"]
