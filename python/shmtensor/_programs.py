"""The programs and CMake files that come with the package, and the commands that start the programs."""

import os
import shutil
import signal
import sys
from pathlib import Path

from ._errors import Unsupported


def find(name: str) -> str:
    """The package's own copy, else one on PATH that is not this package's command for it."""
    for folder in (str(Path(__file__).parent / "bin"), *os.get_exec_path()):
        if (path := shutil.which(name, path=folder)) and not _is_script(path):
            return path
    raise Unsupported(f"{name} is not on PATH, and this shmtensor was built as the client alone")


def _is_script(path: str) -> bool:
    with open(path, "rb") as program:
        return program.read(2) == b"#!"


def cmake_dir() -> str:
    """The folder with this package's shmtensorConfig.cmake, for -Dshmtensor_DIR= or CMAKE_PREFIX_PATH."""
    package = Path(__file__).parent
    folder = package / "lib" / "cmake" / "shmtensor"
    if not (folder / "shmtensorConfig.cmake").is_file():
        raise Unsupported(
            f"the package in {package} has no CMake files, which only an installed one has "
            "(use `pip install`, or `cmake --install` and give its prefix as CMAKE_PREFIX_PATH)"
        )
    return str(folder)


def main() -> None:
    """Becomes the program that this command is named after."""
    try:
        program = find(Path(sys.argv[0]).name)
    except Unsupported as error:
        sys.exit(str(error))
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and the program would inherit that
    os.execv(program, sys.argv)
