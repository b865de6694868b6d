import atexit
import shutil
import tempfile
from pathlib import Path

import pytest

from tests.sglang import environment

_folder = Path(tempfile.mkdtemp(prefix="shmt-sglang-"))
atexit.register(shutil.rmtree, _folder)
environment.prepare(_folder)


@pytest.fixture(scope="module")
def lasting_daemon():
    """For all tests of one server. It is not started yet."""
    from support.daemon import RealDaemon

    daemon = RealDaemon()
    yield daemon
    daemon.close()
