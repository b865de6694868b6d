"""What SGLang needs to run here, for the tests and the benchmark. Call prepare() before importing it."""

import gc
import os
import sys
from pathlib import Path

import tomllib

from support.paths import BUILD, ROOT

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
    """The build folder's package has no entry points, so those of pyproject.toml are written to `folder`."""
    plugins = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["entry-points"]
    lines = [f"{name} = {target}" for name, target in plugins["sglang.srt.plugins"].items()]
    info = folder / "shmtensor_tests-0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: shmtensor-tests\nVersion: 0\n")
    (info / "entry_points.txt").write_text("\n".join(["[sglang.srt.plugins]", *lines, *more_plugins]))
    # A test that names no daemon must not start this user's own.
    os.environ["SHMTENSOR_SOCKET"] = str(folder / "no-daemon.sock")
    sys.dont_write_bytecode = False  # or each of SGLang's processes compiles thousands of files
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    gc.set_threshold(100_000)  # the imports make millions of objects, and little garbage
    # These files are the package tests.sglang, because "sglang" is the server.
    more = [ROOT, folder] + [Path(__file__).with_name("without_gpu")] * (not IS_ON_GPU)
    sys.path += map(str, more)
    os.environ.update(
        VARIABLES, PYTHONPATH=os.pathsep.join(map(str, [BUILD / "python", ROOT / "tests", *more]))
    )
