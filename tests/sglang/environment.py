"""What SGLang needs to run here, for the tests and the benchmark. Call prepare() before importing it."""

import os
import sys
from pathlib import Path

from support.paths import BUILD, ROOT
from support.servers import prepare_plugins

IS_ON_GPU = os.environ.get("SHMTENSOR_REAL_GPU") == "1"
VARIABLES = {
    "DO_NOT_TRACK": "1",
    "GLOO_SOCKET_IFNAME": "lo",
    "HF_HUB_OFFLINE": "1",
    "OMP_NUM_THREADS": "1",
    "SGLANG_HOST_IP": "127.0.0.1",
    "TORCH_COMPILE_DISABLE": "1",
}
if not IS_ON_GPU:
    VARIABLES |= {"CUDA_VISIBLE_DEVICES": "", "SGLANG_USE_CPU_ENGINE": "1"}


def prepare(folder: Path, *more_plugins: str):
    prepare_plugins(folder, "sglang.srt.plugins", after=more_plugins)
    # These files are the package tests.sglang, because "sglang" is the server.
    more = [ROOT, folder] + [Path(__file__).with_name("without_gpu")] * (not IS_ON_GPU)
    sys.path += map(str, more)
    os.environ.update(
        VARIABLES, PYTHONPATH=os.pathsep.join(map(str, [BUILD / "python", ROOT / "tests", *more]))
    )
