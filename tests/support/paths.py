import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("SHMTENSOR_BUILD", ROOT / "build" / "release"))
# The programs may come from a sanitizer's build; Python cannot load that one's library.
BIN = Path(os.environ.get("SHMTENSOR_BIN", BUILD / "bin"))
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "shmtensor"
TRANSFORMERS_4 = Path(os.environ.get("SHMTENSOR_TRANSFORMERS_4") or CACHE / "transformers-4")
