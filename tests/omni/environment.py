"""What vllm-omni needs to be imported here, for the tests and the benchmark. Call prepare() before that."""

import gc
import os
import sys
from pathlib import Path

import tomllib

from support.paths import BUILD, ROOT

REAL_GPU = os.environ.get("SHMTENSOR_REAL_GPU") == "1"
VARIABLES = {"DO_NOT_TRACK": "1", "HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": "1", "VLLM_NO_USAGE_STATS": "1"}
if not REAL_GPU:
    VARIABLES |= {"CUDA_VISIBLE_DEVICES": "", "VLLM_TARGET_DEVICE": "cpu"}


def prepare(folder: Path):
    """The build folder's package has no entry points, so those of pyproject.toml are written to `folder`."""
    groups = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["entry-points"]
    lines = []
    for group, plugins in groups.items():
        lines += [f"[{group}]", *(f"{name} = {target}" for name, target in plugins.items())]
    info = folder / "shmtensor_tests-0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: shmtensor-tests\nVersion: 0\n")
    (info / "entry_points.txt").write_text("\n".join(lines))
    # A test that names no daemon must not start this user's own.
    os.environ["SHMTENSOR_SOCKET"] = str(folder / "no-daemon.sock")
    sys.dont_write_bytecode = False
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    gc.set_threshold(100_000)  # the imports make millions of objects, and little garbage
    sys.path.append(str(folder))
    paths = os.pathsep.join(map(str, [BUILD / "python", ROOT / "tests", folder]))
    os.environ.update(VARIABLES, PYTHONPATH=paths)
