"""Has a private daemon compute features and hold a hidden state, and reads them from a second process."""

import multiprocessing
import shutil
import subprocess
import sys
import tempfile
import time
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np

from . import _demo_media, _programs
from ._client import Client
from ._daemon import Daemon
from ._errors import BadMedia
from ._objects import Object
from ._tensors import Tensor

T = TypeVar("T")
PRESETS = {"image": "qwen2.5-vl", "audio": "qwen2.5-omni", "video": "frame-cache"}


def timed(call: Callable[[], T]) -> tuple[T, str]:
    start = time.perf_counter()
    result = call()
    return result, f"{(time.perf_counter() - start) * 1e3:.3f} ms"


def compute(client: Client, path: Path) -> list[str]:
    """The key of an image's patches, or those of the audio features and the frames that the file has."""
    keys, refusals = [], []
    for kind, preset in PRESETS.items():
        request = partial(getattr(client, kind), path, preset)
        try:
            features, first = timed(request)
        except BadMedia as error:
            refusals.append(error)
            continue
        print(f"  {path.name!r} as {preset}: computed in {first}, asked again in {timed(request)[1]}")
        for warning in features.meta["warnings"]:
            print(f"    warning: {warning}")
        keys.append(features.key)
        if kind == "image":
            break
    if not keys:
        raise refusals[1]  # FFmpeg's says the most
    return keys


def publish_hidden_state(client: Client, key: str) -> None:
    floats = np.random.default_rng(0).standard_normal((700, 3584), np.float32)
    with client.create(key, {"hidden": (floats.shape, "bfloat16")}, meta={"layer": -1}) as draft:
        draft["hidden"].uint8().view(np.uint16)[:] = floats.view(np.uint32) >> 16  # NumPy has no bfloat16


def largest(obj: Object) -> Tensor:
    return max(obj.values(), key=lambda tensor: tensor.nbytes)


def read(client: Client, checksums: dict[str, int]) -> None:
    for key, checksum in checksums.items():
        with client.get(key) as obj:
            tensor = largest(obj)
            copy, copy_time = timed(tensor.uint8)
            view, view_time = timed(partial(tensor.uint8, copy=False))
            if not zlib.crc32(copy.data) == zlib.crc32(view.data) == checksum:
                sys.exit(f"{key}: the bytes differ")
            print(
                f"  {tensor.name} {tensor.dtype}{list(tensor.shape)}: copy {copy_time}, in place {view_time}"
            )


def run(paths: list[Path]) -> int:
    # Also in Docker's 64 MiB, which will do for the generated files.
    capacity = 1 << 30 if paths else 32 << 20
    if paths and 48 << 20 < (free := shutil.disk_usage("/dev/shm").free) < 2 * capacity:
        capacity = free // 2
    with tempfile.TemporaryDirectory() as folder, Daemon(capacity) as daemon:
        client = Client(daemon)
        print("The daemon computes:")
        keys = [key for path in paths or _demo_media.generate(Path(folder)) for key in compute(client, path)]
        publish_hidden_state(client, "req/42")

        print("\nA second process reads the same bytes:", flush=True)
        keys = [key for key in [*keys, "req/42"] if key in client]  # many large files evict the first
        checksums = {key: zlib.crc32(largest(client.get(key)).uint8().data) for key in keys}
        reader = multiprocessing.get_context("spawn").Process(target=read, args=(client, checksums))
        reader.start()
        reader.join()

        print("\n$ shm-ls", flush=True)
        subprocess.run([_programs.find("shm-ls"), "--socket", daemon.socket], check=True)
    return 0 if reader.exitcode == 0 else 1
