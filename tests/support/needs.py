import os
import subprocess

import pytest

from support.paths import BIN

root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to act as other users")
namespaces = pytest.mark.skipif(
    subprocess.run(["unshare", "-mpnif", "true"], capture_output=True).returncode != 0,
    reason="needs the right to make namespaces",
)
heif = pytest.mark.skipif(
    b"not AVIF" in subprocess.check_output([BIN / "shmtensor-worker", "--decoders"]),
    reason="this build has no libheif",
)
