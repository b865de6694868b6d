"""What vLLM needs to run here, for the tests and the benchmark. Call prepare() before importing it."""

import gc
import importlib.metadata
import os
import sys
from pathlib import Path

import tomllib

from support.paths import BUILD, ROOT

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
    """The build folder's package has no entry points, so those of pyproject.toml are written to `folder`."""
    plugins = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["entry-points"]
    lines = [f"{name} = {target}" for name, target in plugins["vllm.general_plugins"].items()]
    info = folder / "shmtensor_tests-0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: shmtensor-tests\nVersion: 0\n")
    (info / "entry_points.txt").write_text("\n".join(["[vllm.general_plugins]", *STAND_INS, *lines]))
    # A test that names no daemon must not start this user's own.
    os.environ["SHMTENSOR_SOCKET"] = str(folder / "no-daemon.sock")
    sys.dont_write_bytecode = False  # or each of vLLM's processes compiles thousands of files
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    gc.set_threshold(100_000)  # the imports make millions of objects, and little garbage
    sys.path.append(str(folder))
    os.environ.update(
        VARIABLES, PYTHONPATH=os.pathsep.join(map(str, [BUILD / "python", ROOT / "tests", folder]))
    )
