"""What vLLM needs to run here, for the tests and the benchmark. Call prepare() before importing it."""

import importlib.metadata
import os
import sys
from pathlib import Path

from support.paths import BUILD, ROOT
from support.servers import prepare_plugins

VARIABLES = {
    "DO_NOT_TRACK": "1",
    "GLOO_SOCKET_IFNAME": "lo",
    "HF_HUB_OFFLINE": "1",
    "OMP_NUM_THREADS": "1",
    "TORCH_COMPILE_DISABLE": "1",
    "VLLM_CPU_OMP_THREADS_BIND": "nobind",
    "VLLM_ENABLE_V1_MULTIPROCESSING": "0",
    "VLLM_HOST_IP": "127.0.0.1",
    "VLLM_NO_USAGE_STATS": "1",
    "VLLM_TARGET_DEVICE": "cpu",
}
# Later releases have only the model runner for GPUs, whose kernels Triton then interprets with NumPy.
IS_OLDEST = importlib.metadata.version("vllm").startswith("0.33.")
if not IS_OLDEST:
    VARIABLES |= {"CUDA_VISIBLE_DEVICES": "", "TRITON_INTERPRET": "1"}
STAND_INS = [f"{name} = servers.{name}:register" for name in ("cpu_kernels", "decodings", "quick_start")]


def prepare(folder: Path):
    prepare_plugins(folder, "vllm.general_plugins", before=STAND_INS)
    sys.path.append(str(folder))
    os.environ.update(
        VARIABLES, PYTHONPATH=os.pathsep.join(map(str, [BUILD / "python", ROOT / "tests", folder]))
    )
