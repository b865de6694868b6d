"""Inside vLLM and Triton. The measuring is done by in_servers.py, in vLLM's environment."""

import os
import pickle
import subprocess
from pathlib import Path

from clips import clip, ffmpeg
from measure import TESTS
from report import Rows

from support.processes import LOOPBACK_ONLY

BENCH = Path(__file__).resolve().parent


def servers(scratch: Path) -> Rows:
    video, results = scratch / "10 s.mp4", scratch / "servers.pickle"
    ffmpeg("-i", clip(scratch, "H.264", 1080, 16), "-frames:v", 300, "-c:v", "libx264", video)
    command = [
        *LOOPBACK_ONLY,
        os.environ["SHMTENSOR_VLLM_PYTHON"],
        str(BENCH / "in_servers.py"),
        str(video),
        str(results),
    ]
    paths = os.pathsep.join([os.environ["PYTHONPATH"], str(TESTS)])
    ended = subprocess.run(command, env=os.environ | {"PYTHONPATH": paths}, capture_output=True, text=True)
    if ended.returncode != 0:
        raise RuntimeError(ended.stdout + ended.stderr)
    yield from pickle.loads(results.read_bytes())
