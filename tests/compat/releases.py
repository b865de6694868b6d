"""The first release and today's build, side by side."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from support.paths import BUILD

_FOLDER = Path(os.environ.get("SHMTENSOR_FIRST_RELEASE", "/nonexistent"))

needs_first_release = pytest.mark.skipif(
    not (_FOLDER / "built").exists(),
    reason="needs the first release, which ./dev test builds from git history",
)


@dataclass(frozen=True)
class Release:
    name: str
    build: Path

    def __str__(self):
        return self.name

    @property
    def programs(self):
        return self.build / "bin"

    def environment(self, library=None):
        """For this release's Python package, over the libshmtensor.so of `library`."""
        paths = {"PYTHONPATH": self.build / "python", "LD_LIBRARY_PATH": (library or self).build / "lib"}
        return os.environ | {name: str(path) for name, path in paths.items()}

    def run_python(self, program, *args, library=None):
        command = [sys.executable, Path(__file__).with_name(program), *args]
        subprocess.run(command, check=True, env=self.environment(library), timeout=120)

    def run(self, tool, *args):
        return subprocess.check_output([self.programs / tool, *args], text=True, timeout=120)

    def inventory(self, socket):
        return json.loads(self.run("shm-ls", "--socket", socket, "--all", "--json"))


FIRST = Release("first", _FOLDER / "build")
TODAY = Release("today", BUILD)
FIRST_HEADERS = _FOLDER / "include"
