import os
import subprocess

import pytest

from support.paths import BIN

_WORKER = BIN / "shmtensor-worker"

root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to act as other users")
namespaces = pytest.mark.skipif(
    subprocess.run(["unshare", "-mpnif", "true"], capture_output=True).returncode != 0,
    reason="needs the right to make namespaces",
)
heif = pytest.mark.skipif(
    not _WORKER.exists() or b"not HEIC" in subprocess.check_output([_WORKER, "--decoders"]),
    reason="this build has no libheif, or that has no codec for HEIC",
)
gateway = pytest.mark.skipif(not (BIN / "shm-gateway").exists(), reason="this build is of the client alone")
