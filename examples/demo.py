"""Has a private daemon compute features and hold a hidden state, and reads them from a second process."""

import multiprocessing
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

import shmtensor

T = TypeVar("T")
PRESETS = {"audio": "qwen2.5-omni", "video": "frame-cache"}


def timed(call: Callable[[], T]) -> tuple[T, str]:
    start = time.perf_counter()
    result = call()
    return result, f"{(time.perf_counter() - start) * 1e3:.3f} ms"


def generate_media(folder: Path) -> list[Path]:
    speech, video = folder / "speech.wav", folder / "video.mp4"
    subprocess.run(
        ["espeak-ng", "-w", speech, "One process computes it, and every other can read it."], check=True
    )
    pattern = ["-f", "lavfi", "-i", "testsrc2=size=1280x720:rate=30:duration=8", "-preset", "veryfast"]
    subprocess.run(["ffmpeg", "-nostdin", "-v", "error", *pattern, video], check=True)
    return [speech, video]


def compute(client: shmtensor.Client, path: Path) -> list[str]:
    """The keys of the file's audio features and of its frames, whichever it has."""
    keys, refusals = [], []
    for kind, preset in PRESETS.items():
        request = partial(getattr(client, kind), path, preset)
        try:
            features, first = timed(request)
        except shmtensor.BadMedia as error:
            refusals.append(error)
            continue
        print(f"  {path.name!r} as {preset}: computed in {first}, asked again in {timed(request)[1]}")
        for warning in features.meta["warnings"]:
            print(f"    warning: {warning}")
        keys.append(features.key)
    if not keys:
        raise refusals[0]
    return keys


def publish_hidden_state(client: shmtensor.Client, key: str) -> None:
    floats = np.random.default_rng(0).standard_normal((700, 3584), np.float32)
    with client.create(key, {"hidden": (floats.shape, "bfloat16")}, meta={"layer": -1}) as draft:
        draft["hidden"].uint8().view(np.uint16)[:] = floats.view(np.uint32) >> 16  # NumPy has no bfloat16


def largest(obj: shmtensor.Object) -> shmtensor.Tensor:
    return max(obj.values(), key=lambda tensor: tensor.nbytes)


def read(client: shmtensor.Client, checksums: dict[str, int]) -> None:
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


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, shmtensor.Daemon(capacity="1G") as daemon:
        client = shmtensor.Client(daemon.socket)
        print("The daemon computes:")
        paths = [Path(name) for name in sys.argv[1:]] or generate_media(Path(folder))
        keys = [key for path in paths for key in compute(client, path)]
        publish_hidden_state(client, "req/42")

        print("\nA second process reads the same bytes:", flush=True)
        checksums = {key: zlib.crc32(largest(client.get(key)).uint8().data) for key in [*keys, "req/42"]}
        reader = multiprocessing.get_context("spawn").Process(target=read, args=(client, checksums))
        reader.start()
        reader.join()

        print("\n$ shm-ls", flush=True)
        subprocess.run(
            [Path(shmtensor.__file__).with_name("bin") / "shm-ls", "--socket", daemon.socket], check=True
        )
    sys.exit(reader.exitcode)


if __name__ == "__main__":
    try:
        main()
    except shmtensor.Error as error:
        sys.exit(f"{type(error).__name__}: {error}")
