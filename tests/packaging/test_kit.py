import subprocess
import sys

from support import needs
from support.paths import ROOT
from support.processes import with_own_shm


@needs.namespaces
def test_the_gpu_kit_refuses_dockers_default_shared_memory(tmp_path):
    command = [*with_own_shm("64M"), sys.executable, ROOT / "scripts/kit/run_kit.py", tmp_path / "report"]
    run = subprocess.run(command, capture_output=True, text=True)
    assert (run.returncode, run.stdout) == (1, "")
    assert "has 64 MiB free" in run.stderr and "--shm-size" in run.stderr
