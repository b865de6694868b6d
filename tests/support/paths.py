import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("SHMTENSOR_BUILD", ROOT / "build" / "release"))
BIN = BUILD / "bin"
