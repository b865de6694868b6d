"""Features on disk: a DataLoader's epochs, a failing disk, and a start on a large folder."""

import os
import resource
import shutil
import subprocess
import time
import zlib
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from clips import clip
from measure import BUILD, chaos_row, cpu_seconds, private_mib, settle, workers_of
from report import Bound, Comparison, Rows, Samples

import shmtensor

VIDEOS, ROUNDS = 32, 3
REPEATS = 5  # in each round, of the epochs that take a fraction of a second
Load = Callable[[Path], torch.Tensor]


class Videos(torch.utils.data.Dataset[torch.Tensor]):
    def __init__(self, paths: list[Path], load: Load) -> None:
        self.paths, self.load = paths, load

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> torch.Tensor:
        return self.load(self.paths[index])


def make_dataset(scratch: Path) -> list[Path]:
    """One video, with a different box of padding at the end of each copy; and their .frame_cache files."""
    folder, content = scratch / "epochs", clip(scratch, "H.264", 720, 17).read_bytes()
    folder.mkdir()
    paths = [folder / f"{index:02}.mp4" for index in range(VIDEOS)]
    for index, path in enumerate(paths):
        path.write_bytes(content + b"\0\0\0\x09free" + bytes([index]))
    subprocess.run([BUILD / "bin" / "shm-precompute", "video", folder], check=True, capture_output=True)
    settle()
    return paths


def load_saved(path: Path) -> torch.Tensor:
    frames: torch.Tensor = torch.load(f"{path}.frame_cache", weights_only=True)["frame_tensor"]
    return frames


def drop_from_page_cache(folder: Path) -> None:
    os.sync()
    for path in filter(Path.is_file, folder.rglob("*")):
        with open(path, "rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


class Epochs:
    """Samples of the time and the CPU time for one video, the latter of every process that takes part."""

    def __init__(self, paths: list[Path]) -> None:
        self.paths, self.expected = paths, load_saved(paths[0])
        self.wall: dict[str, Samples] = defaultdict(list)
        self.cpu: dict[str, Samples] = defaultdict(list)

    def run(self, name: str, load: Load, daemon: int | None = None) -> None:
        def cpu() -> float:
            serving = [] if daemon is None else [daemon, *workers_of(daemon)]
            loaders = resource.getrusage(resource.RUSAGE_CHILDREN)
            return time.process_time() + loaders.ru_utime + loaders.ru_stime + sum(map(cpu_seconds, serving))

        cpu_before, start = cpu(), time.perf_counter()
        for batch in torch.utils.data.DataLoader(Videos(self.paths, load), num_workers=2):
            last = batch[0]
        self.wall[name].append((time.perf_counter() - start) / VIDEOS)
        self.cpu[name].append((cpu() - cpu_before) / VIDEOS)
        assert torch.equal(last, self.expected)

    def serve(self, names: list[str], **disk: Any) -> None:
        """Epochs from one new daemon, whose memory holds a quarter of them."""
        with (
            shmtensor.Daemon(self.expected.nbytes * VIDEOS // 4, **disk) as daemon,
            shmtensor.Client(daemon) as client,
        ):
            for name in names:
                self.run(
                    name,
                    lambda path: client.video(path, "frame-cache")["frame_tensor"].torch(copy=False),
                    daemon.pid,
                )
                os.sync()
            assert client.stats()["disk_hits"] == VIDEOS * len(set(names) - {"first", "decoding"})


def epochs(scratch: Path) -> Rows:
    paths, folder = make_dataset(scratch), scratch / "results"
    times, disk = Epochs(paths), {"disk": folder, "disk_capacity": "10G"}
    for _ in range(ROUNDS):
        times.serve(["decoding"])
        times.serve(["first", "second"], **disk)
        for _ in range(REPEATS):
            times.serve(["purged", "second"], **disk)
            times.run("saved", load_saved)
        drop_from_page_cache(folder)
        times.serve(["cold"], **disk)
        drop_from_page_cache(paths[0].parent)
        times.run("saved cold", load_saved)
        for path in paths:
            path.read_bytes()  # for the next round
        shutil.rmtree(folder)
    shutil.rmtree(paths[0].parent)
    wall, cpu = times.wall, times.cpu
    yield Comparison(
        "17 s of 720p, first epoch with a disk", wall["first"], "without", wall["decoding"], 1 / 1.1
    )
    for name, work in ("second", "second epoch from disk"), ("purged", "first epoch after a purge"):
        yield Comparison(f"{work}, CPU time", cpu[name], "decoding", cpu["decoding"], 20)
        yield Comparison(work, wall[name], "`torch.load`", wall["saved"], 1)
    yield Comparison(
        "first epoch after a purge, cold page cache", wall["cold"], "`torch.load`", wall["saved cold"]
    )


def start_up(scratch: Path) -> Rows:
    folder, made = scratch / "many", 0
    for shard in range(256):
        (folder / f"{shard:02x}").mkdir(parents=True)
    for count in 100_000, 1_000_000:
        for number in range(made, count):
            digits = f"{number % 256:02x}{number:054x}"
            os.mknod(
                f"{folder}/{digits[:2]}/{digits}{zlib.crc32(b'shmtensor' + digits.encode()):08x}.safetensors"
            )
        made = count
        os.sync()
        start = time.perf_counter()
        with shmtensor.Daemon(disk=folder, disk_capacity="1T") as daemon, shmtensor.Client(daemon) as client:
            while client.stats()["disk_bytes"] == 0:
                time.sleep(0.001)
            yield Bound(
                f"start on {count:,} files, until their size is known",
                (time.perf_counter() - start) * 1e3,
                1000,
                " ms",
            )
            yield Bound("the daemon's private memory then", private_mib(daemon.pid), 16, " MiB")
    shutil.rmtree(folder)


def disk(scratch: Path) -> Rows:
    yield from epochs(scratch)
    yield chaos_row("two daemons on a failing disk", "disk", "killed_on_a_failing_disk")
    yield from start_up(scratch)
