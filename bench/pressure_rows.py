"""The daemon under pressure: bystanders and busy workers."""

import contextlib
import itertools
import resource
import time
import wave
from collections.abc import Callable
from pathlib import Path

import numpy as np
from clips import clip
from measure import cpu_seconds, in_turns, seconds_of, settle
from report import Bound, Comparison, Rows, Samples

import shmtensor

KEYS = map(str, itertools.count())


def daemon_time_of_puts(
    daemon: shmtensor.Daemon, size: int, count: int, leases: int = 0
) -> Callable[[], Samples]:
    client, tensors = shmtensor.Client(daemon.socket), {"x": np.ones(size, np.uint8)}
    client.put(key := next(KEYS), tensors)
    held = [client.get(key) for _ in range(leases)]

    def measure() -> Samples:
        start = cpu_seconds(daemon.pid)
        for _ in range(count):
            client.put(next(KEYS), tensors, evictable=True)
        assert len(held) == leases
        return [(cpu_seconds(daemon.pid) - start) / count]

    measure()
    return measure


def bystanders() -> Rows:
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with shmtensor.Daemon("32M") as quiet, shmtensor.Daemon("32M") as busy:
        times = in_turns(
            15,
            {
                "quiet": daemon_time_of_puts(quiet, 64, 2000),
                "busy": daemon_time_of_puts(busy, 64, 2000, 60_000),
            },
        )
    work = "daemon's time for a put whose sender holds 60,000 leases"
    yield Comparison(work, times["busy"], "with none", times["quiet"], 0.5)

    with shmtensor.Daemon("32M") as quiet, shmtensor.Daemon("32M") as busy:
        idle = [shmtensor.Client(busy.socket) for _ in range(2000)]
        puts = {
            "quiet": daemon_time_of_puts(quiet, 1 << 20, 1000),
            "busy": daemon_time_of_puts(busy, 1 << 20, 1000),
        }
        times = in_turns(15, puts)
    work = f"daemon's time for an evicting put among {len(idle):,} idle clients"
    yield Comparison(work, times["busy"], "with none", times["quiet"], 0.5)


def short_wav(path: Path) -> Path:
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, 16000, 0, "NONE", ""))
        file.writeframes(np.random.default_rng(0).integers(-9000, 9000, 160_000, np.int16).tobytes())
    return path


def demand(scratch: Path) -> Rows:
    video, sound = clip(scratch, "H.264", 360, 1200), short_wav(scratch / "short.wav")
    settle()
    stops, answers = [], []
    for _ in range(5):
        with shmtensor.Daemon() as daemon, shmtensor.Client(daemon.socket) as client:
            with contextlib.suppress(shmtensor.Timeout):
                client.video(video, "frame-cache", timeout=0.4)
            start = time.perf_counter()
            while client.stats()["jobs_running"] > 0:
                time.sleep(0.001)
            stops.append(time.perf_counter() - start)

            frames = itertools.count(120, -2)
            while client.stats()["jobs_queued"] == 0:
                client.prefetch("video", video, "frame-cache", max_frames=next(frames))
            time.sleep(0.5)
            answers.append(seconds_of(lambda: client.audio(sound, "whisper")))
            assert client.stats()["jobs_queued"] > 0, "the videos were too short"
    yield Bound("a job that nobody waits for stops, worst of 5", max(stops) * 1e3, 100, " ms")
    yield Bound("10 s WAV with every worker on a long video, worst of 5", max(answers) * 1e3, 100, " ms")


def pressure(scratch: Path) -> Rows:
    yield from bystanders()
    yield from demand(scratch)
