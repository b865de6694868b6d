"""python -m shmtensor demo [FILE...], and python -m shmtensor doctor."""

import argparse
import sys
from pathlib import Path

from . import _demo, _doctor
from ._errors import Error


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m shmtensor")
    commands = parser.add_subparsers(dest="command", required=True)
    demo = commands.add_parser("demo", help=_demo.__doc__, description=_demo.__doc__)
    demo.add_argument("files", nargs="*", type=Path, metavar="FILE", help="default: generated ones")
    doctor = commands.add_parser("doctor", help=_doctor.__doc__, description=_doctor.__doc__)
    doctor.add_argument("--socket", help="default: the one that a client would use")
    options = parser.parse_args()
    return _demo.run(options.files) if options.command == "demo" else _doctor.run(options.socket)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except Error as error:
        sys.exit(f"{type(error).__name__}: {error}")
