import atexit
import shutil
import tempfile
from pathlib import Path

from tests.sglang import environment

_folder = Path(tempfile.mkdtemp(prefix="shmt-sglang-"))
atexit.register(shutil.rmtree, _folder)
environment.prepare(_folder)
