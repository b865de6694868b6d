"""Sampled frames, by the preset frame-cache."""

import re
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pipelines
from clips import clip
from measure import cpu_seconds, in_turns, on_cores, private_mib, repeated, settle, workers_of
from report import Bound, Comparison, Rows, Samples

import shmtensor

DECORD, TORCHCODEC = "decord and resize v1", "torchcodec and resize v2"
PEERS = {DECORD: pipelines.decord_frames, TORCHCODEC: pipelines.torchcodec_frames}


class Sampler:
    def __init__(self, daemon: shmtensor.Daemon) -> None:
        self.client, self.daemon = shmtensor.Client(daemon.socket), daemon.pid
        (self.worker,) = workers_of(daemon.pid)

    def frames(self, path: Path, **options: Any) -> Any:
        with self.client.video(path, "frame-cache", **options) as obj:
            self.client.remove(obj.key)
            return obj["frame_tensor"].numpy(copy=False)

    def cpu(self) -> float:
        """Of everything that takes part, for us or for a peer."""
        return time.process_time() + cpu_seconds(self.daemon) + cpu_seconds(self.worker)


@contextmanager
def sampler(cores: int) -> Iterator[Sampler]:
    with on_cores(cores), shmtensor.Daemon(workers=cores) as daemon:
        yield Sampler(daemon)


def in_cpu_turns(
    ours: Sampler, path: Path, rounds: int, others: dict[str, Callable[[Path], Any]]
) -> tuple[dict[str, Samples], dict[str, Any]]:
    """Each contender's times, and its frames."""
    results: dict[str, Any] = {}

    def timed(name: str, work: Callable[[Path], Any]) -> Callable[[], Samples]:
        return repeated(1, lambda: results.update({name: work(path)}), ours.cpu)

    contenders = {"ours": ours.frames, **others}
    return in_turns(rounds, {name: timed(name, work) for name, work in contenders.items()}), results


def cpu_times(ours: Sampler, path: Path, rounds: int, **more: Callable[[Path], Any]) -> dict[str, Samples]:
    times, results = in_cpu_turns(ours, path, rounds, {**PEERS, **more})
    # The peers convert colour with other FFmpeg builds and flags, so this asks only for the same pictures.
    for peer in PEERS:
        difference = np.abs(results["ours"].astype(np.int16) - results[peer].numpy()).mean(axis=(1, 2, 3))
        assert difference.max() < 1, f"{peer} gives other frames for {path.name}: {difference.max()}"
    return times


def beside_torchcodec(ours: Sampler, path: Path) -> dict[str, Samples]:
    """For what decord cannot read, or reads wrongly.

    In an AVI torchcodec too gives other frames than it is asked for, so ours are held against ffmpeg's.
    """
    with ours.client.video(path, "frame-cache", size="source", channels_last=True, nframes=8) as obj:
        chosen = "+".join(f"eq(n,{index})" for index in obj.meta["frame_indices"])
        filters = f"select='{chosen}',scale=flags=bilinear,format=rgb24"
        command = ["ffmpeg", "-v", "error", "-i", str(path), "-vf", filters, "-fps_mode", "passthrough"]
        expected = subprocess.check_output([*command, "-f", "rawvideo", "-"], stdin=subprocess.DEVNULL)
        assert obj["frame_tensor"].numpy(copy=False).tobytes() == expected, f"other frames for {path.name}"
    return in_cpu_turns(ours, path, 5, {TORCHCODEC: PEERS[TORCHCODEC]})[0]


def share_outside_decoder(ours: Sampler, path: Path) -> float:
    profile = path.with_suffix(".perf")
    record = ["perf", "record", "--quiet", "--event=cpu-clock", f"--pid={ours.worker}", f"--output={profile}"]
    with subprocess.Popen(record) as perf:
        time.sleep(1)
        ours.frames(path)
        perf.send_signal(signal.SIGINT)
    report = subprocess.check_output(
        ["perf", "report", "--stdio", "--sort=dso", f"--input={profile}"], text=True
    )
    return 100 - sum(map(float, re.findall(r"([\d.]+)% +libavcodec", report)))


def video(scratch: Path) -> Rows:
    common = {height: clip(scratch, "H.264", height, 60) for height in (720, 1080)}
    others = {
        f"60 s of 720p {codec}": clip(scratch, codec, 720, 60)
        for codec in ("HEVC", "VP9", "H.264 without B-frames")
    }
    beyond_decord = {
        codec: clip(scratch, codec, 720, 60) for codec in ("AV1", "MPEG-4 in AVI", "H.264 in AVI")
    }
    long = clip(scratch, "H.264", 360, 1200)
    settle()
    with sampler(1) as ours:
        ours.frames(common[720], nframes=2)
        for height, path in common.items():
            times, work = cpu_times(ours, path, 5), f"60 s of {height}p H.264, CPU time"
            yield Comparison(work, times["ours"], DECORD, times[DECORD], 2.3)
            yield Comparison(work, times["ours"], TORCHCODEC, times[TORCHCODEC], 1.6)
            yield Bound(
                f"60 s of {height}p H.264, all but libavcodec", share_outside_decoder(ours, path), 10, "%"
            )
        for codec, path in beyond_decord.items():
            times = beside_torchcodec(ours, path)
            yield Comparison(
                f"60 s of 720p {codec}, CPU time", times["ours"], TORCHCODEC, times[TORCHCODEC], 1
            )
        for work, path in {**others, "20 min of 360p H.264": long}.items():
            shifted = {"shifted": lambda path: ours.frames(path, max_shift=5)} if path == long else {}
            times = cpu_times(ours, path, 5, **shifted)
            best = min(PEERS, key=lambda peer: float(np.median(times[peer])))
            yield Comparison(f"{work}, CPU time", times["ours"], best, times[best], 1)
        yield Comparison("the same with max_shift=5", times["shifted"], TORCHCODEC, times[TORCHCODEC], 5)


def cores(scratch: Path) -> Rows:
    long = clip(scratch, "H.264", 360, 1200)
    settle()
    with sampler(2) as two, sampler(1) as one:
        assert np.array_equal(two.frames(long), one.frames(long))
        times = in_turns(
            5, {"two": repeated(1, lambda: two.frames(long)), "one": repeated(1, lambda: one.frames(long))}
        )
    yield Comparison("20 min of 360p H.264 on two cores", times["two"], "itself on one", times["one"], 1.8)


def memory(scratch: Path) -> Rows:
    def peak(path: Path) -> float:
        with sampler(2) as ours, ThreadPoolExecutor() as thread:
            work, most = thread.submit(ours.frames, path), 0.0
            while not work.done():
                most = max(most, private_mib(ours.worker))
                time.sleep(0.01)
            work.result()
        return most

    short, long = clip(scratch, "H.264", 1080, 360), clip(scratch, "H.264", 1080, 3600)
    settle()
    minutes, hour = peak(short), peak(long)
    yield Bound("worker's private memory, one hour of 1080p", hour, 300, " MiB")
    yield Bound("its growth from six minutes", 100 * (hour / minutes - 1), 20, "%")
