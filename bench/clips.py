"""Videos of any size, codec and length, made by looping 250 frames of footage."""

import functools
import os
import subprocess
from pathlib import Path

FRAMES, RATE = 250, 30
ENCODERS = {
    "H.264": "-c:v libx264",
    "H.264 without B-frames": "-c:v libx264 -bf 0",
    "HEVC": "-c:v libx265 -preset fast -x265-params log-level=error",
    "VP9": "-c:v libvpx-vp9 -deadline realtime -cpu-used 6 -b:v 2M -g 250",
    "AV1": "-c:v libsvtav1 -preset 10 -g 250",
    "MPEG-4 in AVI": "-c:v mpeg4 -q:v 4 -bf 2 -g 250",
    "H.264 in AVI": "-c:v libx264",
}
footage: Path | None = None


def ffmpeg(*args: object) -> None:
    subprocess.run(
        ["ffmpeg", "-nostdin", "-v", "error", "-y", *map(str, args)],
        check=True,
        env=os.environ | {"SVT_LOG": "1"},
    )


def _suffix(codec: str) -> str:
    return "avi" if codec.endswith("AVI") else "mp4"


@functools.cache
def _interval(scratch: Path, codec: str, height: int) -> Path:
    path = scratch / f"{codec}-{height}.{_suffix(codec)}"
    source = (
        ["-stream_loop", -1, "-i", footage]
        if footage
        else ["-f", "lavfi", "-i", "testsrc2=s=1280x720,noise=alls=6:allf=t"]
    )
    filters = f"scale={height * 16 // 9}:{height},setsar=1,setpts=N/{RATE}/TB,format=yuv420p"
    ffmpeg(
        *source, "-an", "-sn", "-vf", filters, "-r", RATE, "-frames:v", FRAMES, *ENCODERS[codec].split(), path
    )
    return path


@functools.cache
def clip(scratch: Path, codec: str, height: int, seconds: int) -> Path:
    """Whole loops, so it is up to 4 s shorter or longer than asked."""
    path = scratch / f"{codec}-{height}-{seconds}.{_suffix(codec)}"
    loops = max(1, round(seconds * RATE / FRAMES))
    ffmpeg("-stream_loop", loops - 1, "-i", _interval(scratch, codec, height), "-c", "copy", path)
    return path
