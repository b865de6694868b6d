"""The portable wheel beside the build against the system's libraries, each in a process of its own."""

import contextlib
import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
from clips import clip, ffmpeg
from measure import BUILD, in_turns, on_cores, seconds_of, settle
from report import Comparison, Rows, Samples

import shmtensor

# The work, and how often it is done for a sample.
JOBS = {
    "Python zero-copy get": 20_000,
    "Python 4 MiB put and take": 200,
    "20 s WAV": 100,
    "1080p JPEG": 10,
    "8 s of 720p H.264": 1,
    "8 s of 720p AV1": 1,
}


def wheel(scratch: Path) -> Rows:
    portable = BUILD.parent / "portable" / "installed"
    sound, picture = scratch / "wheel.wav", scratch / "wheel.jpg"
    videos = [clip(scratch, codec, 720, 8) for codec in ("H.264", "AV1")]
    ffmpeg("-f", "lavfi", "-i", "anoisesrc=d=20:r=16000", sound)
    ffmpeg("-i", videos[0], "-vf", "scale=1920:1080", "-frames:v", 1, "-q:v", 3, picture)
    settle()
    with on_cores(1), contextlib.ExitStack() as stack:

        def start(build: Path) -> Callable[[str], Callable[[], Samples]]:
            command = [sys.executable, "-u", __file__, *map(str, [sound, picture, *videos])]
            env, pipe = os.environ | {"PYTHONPATH": str(build / "python")}, subprocess.PIPE
            process = stack.enter_context(
                subprocess.Popen(command, env=env, stdin=pipe, stdout=pipe, text=True)
            )

            def ask(job: str) -> Samples:
                assert process.stdin and process.stdout
                print(job, file=process.stdin, flush=True)
                return [float(process.stdout.readline())]

            return lambda job: lambda: ask(job)

        ours, system = start(portable), start(BUILD)
        for job in JOBS:
            times = in_turns(31, {"wheel": ours(job), "system": system(job)})
            yield Comparison(f"the wheel: {job}", times["wheel"], "the system's build", times["system"], 0.95)


def time_jobs(sound: str, picture: str, h264: str, av1: str) -> None:
    """Answers each job's name with its time."""
    with shmtensor.Daemon(workers=1) as daemon, shmtensor.Client(daemon) as client:
        array = np.ones(4 << 20, np.uint8)
        client.put("kept", {"x": array})

        def put_and_take() -> None:
            client.put("taken", {"x": array})
            client.take("taken")

        ways: list[Callable[[], object]] = [
            lambda: client.get("kept")["x"].numpy(copy=False),
            put_and_take,
            lambda: client.remove(client.audio(sound, "qwen2.5-omni").key),
            lambda: client.remove(client.image(picture, "qwen2.5-vl").key),
            lambda: client.remove(client.video(h264, "frame-cache").key),
            lambda: client.remove(client.video(av1, "frame-cache").key),
        ]
        for job in map(str.strip, sys.stdin):
            work = ways[list(JOBS).index(job)]
            print(sum(seconds_of(work) for _ in range(JOBS[job])) / JOBS[job])


if __name__ == "__main__":
    time_jobs(*sys.argv[1:])
