import os
import sys

import pytest

from support.paths import BUILD

# The package of the build folder, here and in the processes that tests start.
sys.path.insert(0, str(BUILD / "python"))
os.environ["PYTHONPATH"] = str(BUILD / "python")
os.environ.pop("SHMTENSOR_SOCKET", None)


@pytest.fixture
def start_daemon():
    """Starts daemons with the options given. Each must stop cleanly and leave nothing."""
    from support.daemon import RealDaemon

    started = []

    def start(*args, **options):
        started.append(RealDaemon(*args, **options))
        return started[-1].start()

    yield start
    for daemon in started:
        daemon.close()


@pytest.fixture
def daemon(start_daemon):
    return start_daemon()


@pytest.fixture
def client(daemon):
    with daemon.client() as connected:
        yield connected


@pytest.fixture(scope="module")
def lasting_daemon():
    """For all tests of one server, which starts while it is not running yet."""
    from support.daemon import RealDaemon

    daemon = RealDaemon()
    yield daemon
    daemon.close()
