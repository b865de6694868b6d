import atexit
import contextlib
import shutil
import tempfile
from pathlib import Path

import pytest

from omni import environment

_folder = Path(tempfile.mkdtemp(prefix="shmt-omni-"))
atexit.register(shutil.rmtree, _folder)
environment.prepare(_folder)


@pytest.fixture
def start():
    """start(role, *arguments) gives a Process, which is ended after the test."""
    from omni.processes import Process

    with contextlib.ExitStack() as started:
        yield lambda *arguments, **options: started.enter_context(Process(*arguments, **options))
