"""What the tests and make_golden.py share: where the golden files are, and how results are described."""

import hashlib
import json
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np

GOLDEN = Path(__file__).resolve().parent / "golden"
FIRST, SECOND = "701a7e1", "508b346"

TEN_YEARS = 10 * 365 * 86400

# Cache files and manifests hold absolute paths. This one is right wherever they are unpacked.
HERE = Path("/proc/self/cwd")
PRECOMPUTE = {
    "audio": ["audio", "--qa-root", HERE, "--splits", "train", "--cache-dir", HERE / "cache"],
    "video": ["video", HERE / "videos", "--min-pixels", "784", "--max-pixels", "3136"],
    "image": ["image", HERE / "images", "--min-pixels", "3136", "--max-pixels", "3136"],
}

# For each kind: a source, a request, and the canonical recipe that names its result on disk.
ON_DISK = {
    "audio": (
        "sound.wav",
        {"preset": "qwen2.5-omni", "dtype": "float16"},
        "audio/2 qwen2.5-omni mels=128 window=300 padding=false float16 channel=-1 start=0 end=-1 "
        "max_samples=4800000 spatial=false track=-1 align=false normalize=false",
    ),
    "video": (
        "video.mkv",
        {"preset": "frame-cache", "size": (28, 28)},
        "video/2 rules=0 track=-1 filter=1 background=0 fps=1 frames=4..120 size=28x28",
    ),
    "image": (
        "image.png",
        {"preset": "qwen2.5-vl", "dtype": "bfloat16"},
        "image/1 patches=14x2x2 size=5:3136:12845056 filter=1 background=0 channels_last=false scale=1 "
        "mean=122.77094,116.74602,104.093735 deviation=68.500534,66.632164,70.32316 bfloat16",
    ),
}


def counting(count, dtype):
    return (np.arange(count) % 100 + 1).astype(dtype)


def filling_args(kind, sources, disk):
    """Puts a kind's source into a new folder, and gives shm-precompute's arguments for its result on disk."""
    source, request, _ = ON_DISK[kind]
    sources.mkdir()
    shutil.copy(GOLDEN / source, sources)
    options = [f"--option={name}={json.dumps(value)}" for name, value in request.items() if name != "preset"]
    return [kind, sources, "--preset", request["preset"], *options, "--disk", disk]


def describe(obj):
    """All that a reader gets of an object or a message, as JSON."""

    def tensor(name):
        digest = hashlib.sha256(obj[name].numpy().tobytes()).hexdigest()[:16]
        return f"{name} {obj[name].dtype}{list(obj[name].shape)} {digest}"

    return {"meta": obj.meta, "tensors": [tensor(name) for name in obj]}


def recorded(release, name):
    """What that release itself read of what it stored."""
    return json.loads((GOLDEN / release / f"{name}.json").read_text())


def unpack(release, name, folder, *options):
    archive = GOLDEN / release / f"{name}.tar.xz"
    subprocess.run(["tar", "-xf", archive, "--no-same-owner", "-C", folder, *options], check=True)


def flags_of(programs, command):
    program, *rest = command.split()
    usage = subprocess.check_output([programs / program, *rest, "--help"], text=True)
    return " ".join(sorted(set(re.findall(r"--[a-z][a-z-]+", usage))))
