import os
import subprocess

import pytest

root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to act as other users")
namespaces = pytest.mark.skipif(
    subprocess.run(["unshare", "-mpnif", "true"], capture_output=True).returncode != 0,
    reason="needs the right to make namespaces",
)
