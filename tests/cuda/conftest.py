"""Each test here runs in a process of its own, so pytest's process never loads a driver.

Its arguments are pickled, so a test starts its daemons itself.
"""

import inspect
import sys
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).parent))

from gpu_driver import device_count
from gpu_process import REAL_GPU, driver_environment, elsewhere


@pytest.fixture(scope="session", autouse=True)
def environment(tmp_path_factory):
    # Compiling the imports anew in each process would take most of the suite's time.
    bytecode = {
        "PYTHONDONTWRITEBYTECODE": "",
        "PYTHONPYCACHEPREFIX": str(tmp_path_factory.mktemp("bytecode")),
    }
    variables = driver_environment() | bytecode
    try:
        elsewhere(device_count, env=variables)
    except AssertionError as error:
        reason = str(error).splitlines()[-1]
        if REAL_GPU:
            pytest.exit(f"SHMTENSOR_REAL_GPU=1, but there is no usable GPU: {reason}", returncode=1)
        raise
    return variables


def pytest_pyfunc_call(pyfuncitem):
    fixtures = pyfuncitem.funcargs
    arguments = {name: fixtures[name] for name in inspect.signature(pyfuncitem.obj).parameters}
    elsewhere(pyfuncitem.obj, env=fixtures["environment"], **arguments)
    return True
