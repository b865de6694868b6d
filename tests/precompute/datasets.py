"""Small datasets, and running shm-precompute on them."""

import hashlib
import json
import os
import subprocess
from pathlib import Path

from audio.sounds import noise, write_wav
from support.ffmpeg import ffmpeg
from support.paths import BIN

PROGRAM = BIN / "shm-precompute"
LAUNCHER_VARIABLES = ("RANK", "LOCAL_RANK", "WORLD_SIZE", "SLURM_", "TORCHELASTIC_")


def environment(**variables):
    inherited = {key: value for key, value in os.environ.items() if not key.startswith(LAUNCHER_VARIABLES)}
    return inherited | {key: str(value) for key, value in variables.items()}


def precompute(*args, status=0, cwd=None, wrapper=(), **variables):
    """Runs the program, checks its exit status, and returns all that it printed."""
    command = [*map(str, (*wrapper, PROGRAM, *args))]
    done = subprocess.run(command, capture_output=True, text=True, cwd=cwd, env=environment(**variables))
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def audio_args(root, cache="cache"):
    return ["audio", "--qa-root", root, "--splits", "train", "--cache-dir", root / cache]


def write_split(root, paths):
    (root / "train.jsonl").write_text("".join(json.dumps({"audio_path": str(path)}) + "\n" for path in paths))


def make_clips(root, count):
    """Four-channel clips, listed in train.jsonl."""
    clips = [write_wav(root / f"clip{i:03}.wav", noise(2000 + i, 4, seed=i)) for i in range(count)]
    write_split(root, clips)
    return clips


def link_clips(root, count, seconds):
    """Much work in little space: one clip under many names."""
    first = write_wav(root / "clip.wav", noise(seconds * 44100, 4), rate=44100)
    clips = [root / f"link{i:04}.wav" for i in range(count)]
    for clip in clips:
        clip.symlink_to(first)
    write_split(root, clips)


def make_video(path, pattern="testsrc2"):
    path.parent.mkdir(parents=True, exist_ok=True)
    ffmpeg("-f", "lavfi", "-i", f"{pattern}=s=96x64:r=10:d=3", "-pix_fmt", "yuv420p", "-f", "mp4", path)
    return path


def cache_name(path):
    return f"{Path(path).stem}-{hashlib.sha1(str(path).encode()).hexdigest()[:16]}.pt"


def entries(cache, name="manifest.json"):
    return json.loads((cache / name).read_text())["entries"]


def reported(folder, kind):
    """The errors or the warnings by path, from the reports of all shards."""
    lines = [
        line for report in folder.glob("precompute-report.*") for line in report.read_text().splitlines()
    ]
    return {line["path"]: line[kind] for line in map(json.loads, lines) if kind in line}


def failures(folder):
    return reported(folder, "error")


def results(cache):
    """What a trainer reads, and any leftovers: everything but the files that describe a shard."""
    found = {path.name: path.read_bytes() for path in cache.iterdir() if ".shard" not in path.name}
    found["manifest.json"] = found["manifest.json"].replace(str(cache).encode(), b"CACHE")
    return found
