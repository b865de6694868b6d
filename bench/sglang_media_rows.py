"""Media inside real SGLang servers. It runs itself in SGLang's environment, with PHOTO VIDEO RESULTS."""

import itertools
import json
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from measure import TESTS, cpu_seconds, in_turns, workers_of
from report import Comparison, Rows, Samples

import shmtensor

STOCK = "stock SGLang"
# The limit in Qwen2.5-VL's own settings, and the one that its authors suggest.
MOST_PIXELS = {"at full size": 16384 * 28 * 28, "at 1 MP": 1280 * 28 * 28}
TARGETS = {"new": 2, "repeated": 10}  # for photos
numbers = itertools.count()


def media(scratch: Path) -> Rows:
    from clips import clip, ffmpeg
    from image_rows import photograph

    from support.processes import LOOPBACK_ONLY

    video, results = scratch / "4 s.mp4", scratch / "sglang-media.pickle"
    ffmpeg("-i", clip(scratch, "H.264", 1080, 8), "-frames:v", 120, "-c:v", "libx264", video)
    photo = photograph(scratch / "photo.jpg", 4000, 3000)
    command = [*LOOPBACK_ONLY, os.environ["SHMTENSOR_SGLANG_PYTHON"], __file__, photo, video, results]
    paths = os.pathsep.join([os.environ["PYTHONPATH"], str(TESTS), str(TESTS.parent)])
    ended = subprocess.run(command, env=os.environ | {"PYTHONPATH": paths}, capture_output=True, text=True)
    if ended.returncode != 0:
        raise RuntimeError(ended.stdout + ended.stderr)
    yield from pickle.loads(results.read_bytes())


def new_photo(photo: bytes) -> bytes:
    return photo[:2] + b"\xff\xfe\0\x0a" + next(numbers).to_bytes(8, "big") + photo[2:]


def new_video(video: bytes) -> bytes:
    return video + b"\0\0\0\x10free" + next(numbers).to_bytes(8, "big")


def new_and_repeated(
    pair: Any, daemon: int, kind: str, work: str, new: Callable[[], bytes], rounds: int
) -> Rows:
    """From a parsed chat with a data URL until the tokenizer manager has sent it, with the daemon's time."""
    from tests.sglang.media_servers import part

    prompts = set()

    def daemon_time() -> float:
        return sum(map(cpu_seconds, [daemon, *workers_of(daemon)]))

    def seconds(server: Any, file: bytes) -> float:
        body, before = server.body(part(kind, file)), daemon_time()
        assert "only timed" in (reply := server.post(body).text), reply
        seen = server.seen(body)
        prompts.add(tuple(seen["ids"]))
        return float(seen["cpu_seconds"]) + (daemon_time() - before if server is pair.ours else 0)

    def twice(server: Any) -> Samples:
        file = new()
        return [seconds(server, file), seconds(server, file)]

    ways = {"stock": lambda: twice(pair.stock), "ours": lambda: twice(pair.ours)}
    in_turns(1, ways)
    times = in_turns(rounds, ways)
    assert len(prompts) == 1, "the prompts differ"
    assert not pair.ours.server.counts(kind)["fallback"]
    for index, (age, target) in enumerate(TARGETS.items()):
        name = f"{age} {work} up to SGLang's scheduler, CPU time"
        ours, stock = times["ours"][index::2], times["stock"][index::2]
        yield Comparison(name, ours, STOCK, stock, target if kind == "image" else None)


def qwen_in(folder: Path, most_pixels: int) -> str:
    from servers import tiny_models

    model: str = tiny_models.qwen_vl(folder)
    file = folder / "processor_config.json"
    settings = json.loads(file.read_text())
    settings["image_processor"]["size"]["longest_edge"] = most_pixels
    file.write_text(json.dumps(settings))
    return model


def rows_at(scratch: Path, daemon: shmtensor.Daemon, size: str, photo: bytes, video: bytes | None) -> Rows:
    from tests.sglang.media_servers import pair_of
    from tests.sglang.media_spy import ONLY_TIMES

    folder = Path(tempfile.mkdtemp(dir=scratch))
    model = qwen_in(folder / "qwen", MOST_PIXELS[size])
    with pair_of(model, folder, daemon.socket, {ONLY_TIMES: "1"}, max_total_tokens=32768) as pair:
        yield from new_and_repeated(
            pair, daemon.pid, "image", f"12 MP JPEG {size}", lambda: new_photo(photo), 7
        )
        if video is not None:
            yield from new_and_repeated(
                pair, daemon.pid, "video", "4 s 1080p video", lambda: new_video(video), 3
            )


def main(photo: Path, video: Path, results: Path) -> None:
    from tests.sglang import environment

    with tempfile.TemporaryDirectory(dir=results.parent) as folder, shmtensor.Daemon("512M") as daemon:
        # As after some time in use: the pool is full, so each new result evicts an old one.
        with shmtensor.Client(daemon) as client:
            for number in range(70):
                client.put(f"old/{number}", np.zeros(8 << 20, np.uint8), evictable=True, ttl=None)
        scratch = Path(folder)
        environment.prepare(scratch)
        rows = [
            *rows_at(scratch, daemon, "at full size", photo.read_bytes(), None),
            *rows_at(scratch, daemon, "at 1 MP", photo.read_bytes(), video.read_bytes()),
        ]
    results.write_bytes(pickle.dumps(rows))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
