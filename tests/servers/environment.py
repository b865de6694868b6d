"""What vLLM needs to run here, for the tests and the benchmark. Call prepare() before importing it."""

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
    "VLLM_CPU_OMP_THREADS_BIND": "nobind",
    "VLLM_ENABLE_V1_MULTIPROCESSING": "0",
    "VLLM_HOST_IP": "127.0.0.1",
    "VLLM_NO_USAGE_STATS": "1",
    "VLLM_TARGET_DEVICE": "cpu",
}


def prepare(folder: Path):
    """The build folder's package has no entry points, so those of pyproject.toml are written to `folder`."""
    plugins = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["entry-points"]
    lines = [f"{name} = {target}" for name, target in plugins["vllm.general_plugins"].items()]
    info = folder / "shmtensor_tests-0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: shmtensor-tests\nVersion: 0\n")
    (info / "entry_points.txt").write_text(
        "\n".join(["[vllm.general_plugins]", "cpu_kernels = servers.cpu_kernels:register", *lines])
    )
    sys.path.append(str(folder))
    os.environ.update(
        VARIABLES, PYTHONPATH=os.pathsep.join(map(str, [BUILD / "python", ROOT / "tests", folder]))
    )
