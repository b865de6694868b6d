"""Makes small videos, and holds results against what the ffmpeg command decodes from front to back."""

import json
import subprocess

import numpy as np

from support.ffmpeg import ffmpeg
from support.media_dump import compute
from support.paths import BIN

H264 = "-c:v libx264 -preset veryfast -pix_fmt yuv420p"
HEVC = "-c:v libx265 -preset ultrafast -x265-params log-level=none:pools=none:frame-threads=1"

# With these the frames keep their size, so they must equal the reference byte for byte.
UNRESIZED = {"image_factor": 1, "min_pixels": 1, "max_pixels": 2**26}


def make_clip(path, options=H264, *, size="160x96", frames=60):
    source = f"testsrc2=s={size}:r=30,trim=end_frame={frames}"
    ffmpeg("-f", "lavfi", "-i", source, "-threads", 1, *options.split(), path)
    return path


# Like a screen recording that idles: 2 s at 30 frames a second, 6 s at 1, and 2 s at 30.
IDLING_TIMES = [n / 30 for n in range(300) if n < 60 or n >= 240 or n % 30 == 0]


def make_idling_clip(path, options=H264):
    source = "testsrc2=s=160x96:r=30:d=10,select='lt(t,2)+gte(t,8)+not(mod(n,30))'"
    ffmpeg("-f", "lavfi", "-i", source, "-fps_mode", "vfr", "-threads", 1, *options.split(), path)
    return path


def probe(path, **options):
    return compute("probe", path, None, **options)[1]


def remux(source, path, options="", *, before=""):
    ffmpeg(*before.split(), "-i", source, "-c", "copy", *options.split(), path)
    return path


def packets(path):
    """The video packets in file order, as dicts of pts, pos, size and flags."""
    command = "ffprobe -v quiet -select_streams v:0 -show_entries packet=pts,pos,size,flags -of json"
    return json.loads(subprocess.check_output([*command.split(), path]))["packets"]


def plain_decode(path, height, width, *, stream="v:0"):
    """Every frame, as uint8 [frames, 3, height, width]."""
    convert = f"scale={width}:{height}:flags=bilinear,format=rgb24"
    raw = ffmpeg(
        *("-v", "quiet", "-threads", 1, "-i", path, "-map", f"0:{stream}", "-fps_mode", "passthrough"),
        *("-vf", convert, "-f", "rawvideo", "-"),
    )
    return np.frombuffer(raw, np.uint8).reshape(-1, height, width, 3).transpose(0, 3, 1, 2)


def sample(path, **options):
    """Returns (frames at their own size, metadata)."""
    tensors, meta = compute("video", path, "frame-cache", **(UNRESIZED | options))
    return tensors["frame_tensor"], meta


def check_against_plain_decode(path, shape=(96, 160), *, stream="v:0", **options):
    frames, meta = sample(path, **({"fps": 5} | options))
    assert frames.shape[2:] == shape
    reference = plain_decode(path, *shape, stream=stream)
    assert meta["source_frames"] == len(reference)
    np.testing.assert_array_equal(frames, reference[meta["frame_indices"]])
    return meta


def work(path, **options):
    """Returns (frames decoded, bytes read)."""
    recipe = json.dumps({"preset": "frame-cache", **UNRESIZED, **options})
    decoded, read = subprocess.check_output([BIN / "video-work", recipe, path]).split()
    return int(decoded), int(read)
