"""Inside vLLM, vllm-omni, SGLang and Triton. Other scripts do the measuring, in their environments."""

import os
import pickle
import subprocess
from pathlib import Path

from clips import clip, ffmpeg
from image_rows import photograph
from measure import TESTS
from report import Rows

from support.processes import LOOPBACK_ONLY

BENCH = Path(__file__).resolve().parent


def servers(scratch: Path) -> Rows:
    yield from measured_by("in_servers.py", scratch)


def media(scratch: Path) -> Rows:
    video = scratch / "10 s.mp4"
    ffmpeg("-i", clip(scratch, "H.264", 1080, 16), "-frames:v", 300, "-c:v", "libx264", video)
    yield from measured_by("in_vllm_media.py", scratch, photograph(scratch / "photo.jpg", 4000, 3000), video)


def sound(scratch: Path) -> Rows:
    yield from measured_by("in_vllm_sound.py", scratch)


def omni(scratch: Path) -> Rows:
    yield from measured_by("in_omni.py", scratch, server="OMNI")


def sglang(scratch: Path) -> Rows:
    yield from measured_by("in_sglang.py", scratch, server="SGLANG")


def measured_by(script: str, scratch: Path, *files: Path, server: str = "VLLM") -> Rows:
    results = scratch / "servers.pickle"
    command = [*LOOPBACK_ONLY, os.environ[f"SHMTENSOR_{server}_PYTHON"], BENCH / script, *files, results]
    paths = os.pathsep.join([os.environ["PYTHONPATH"], str(TESTS), str(TESTS.parent)])
    ended = subprocess.run(command, env=os.environ | {"PYTHONPATH": paths}, capture_output=True, text=True)
    if ended.returncode != 0:
        raise RuntimeError(ended.stdout + ended.stderr)
    yield from pickle.loads(results.read_bytes())
