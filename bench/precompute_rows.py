"""shm-precompute beside the Python pipelines, on two cores and one disk. Python's imports are not counted."""

import hashlib
import json
import multiprocessing
import os
import shutil
import subprocess
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pipelines
import soundfile
import torch
from clips import clip
from measure import BUILD, in_turns, on_cores, seconds_of, settle
from report import Bound, Comparison, Rows, Samples

CORES = 2


def run(*args: object) -> tuple[float, float]:
    """Its seconds, and its peak memory in MiB."""
    command = ["time", "--format=%e %M", str(BUILD / "bin" / "shm-precompute"), *map(str, args)]
    seconds, kib = subprocess.run(command, capture_output=True, text=True, check=True).stderr.split()[-2:]
    return float(seconds), int(kib) / 1024


def save_audio(folder: Path, path: Path) -> None:
    torch.save(
        {"audio_path": str(path), "input_features": pipelines.padded_features(path)},
        folder / f"{path.stem}.pt",
    )


def save_video(folder: Path, path: Path) -> None:
    torch.save({"frame_tensor": pipelines.decord_frames(path)}, folder / f"{path.name}.frame_cache")


def per_file(folder: Path, count: int, work: Callable[[], object]) -> Callable[[], Samples]:
    def measure() -> Samples:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        os.sync()
        return [seconds_of(work) / count]

    return measure


def race(
    name: str,
    folder: Path,
    arguments: list[object],
    paths: list[Path],
    save: Callable[[Path, Path], None],
    few: int,
) -> dict[str, Samples]:
    """We get all of `paths`, and Python the first `few`. The outputs' tensor `name` is compared."""
    ours, theirs = folder / "ours", folder / "theirs"
    with on_cores(CORES), multiprocessing.get_context("fork").Pool(CORES) as pool:
        times = in_turns(
            3,
            {
                "ours": per_file(ours, len(paths), partial(run, *arguments, ours)),
                "theirs": per_file(theirs, few, partial(pool.map, partial(save, theirs), paths[:few], 1)),
            },
        )
    first, second = (
        torch.load(next(side.glob(f"{paths[0].stem}*")))[name].float() for side in (ours, theirs)
    )
    assert (first - second).abs().mean() < (1 if name == "frame_tensor" else 1e-4)
    return times


def write_list(folder: Path, paths: list[Path]) -> list[object]:
    (folder / "train.jsonl").write_text(
        "".join(json.dumps({"audio_path": str(path)}) + "\n" for path in paths)
    )
    return ["audio", "--qa-root", folder, "--splits", "train", "--no-spatial-cache"]


def linked(folder: Path, sources: list[Path], count: int) -> list[Path]:
    folder.mkdir()
    paths = [folder / f"{i:06}{sources[0].suffix}" for i in range(count)]
    for i, path in enumerate(paths):
        path.hardlink_to(sources[i % len(sources)])
    return paths


def resume(folder: Path, records: int) -> tuple[float, float]:
    """A run whose files are all up to date, and have been checked before."""
    folder.mkdir()
    clip, cache = folder / "clip.wav", folder / "cache"
    soundfile.write(clip, np.zeros(1600, np.int16), 16000)
    run(*write_list(folder, [clip]), "--cache-dir", cache)
    (result,) = cache.glob("*.pt")
    paths = [folder / f"{i}.wav" for i in range(records)]
    for i, path in enumerate(paths):
        if i % 50_000 == 0:  # within a file system's limit of links
            source, done = (shutil.copy(file, folder / f"{file.suffix}-{i}") for file in (clip, result))
        os.link(source, path)
        os.link(done, cache / f"{path.stem}-{hashlib.sha1(bytes(path)).hexdigest()[:16]}.pt")
    arguments = [*write_list(folder, paths), "--skip-existing", "--cache-dir", cache]
    settle()
    run(*arguments)
    return run(*arguments)


def precompute(scratch: Path) -> Rows:
    sounds = [pipelines.write_clip(scratch / f"source-{seed}.wav", seed) for seed in range(40)]
    paths = linked(scratch / "audio", sounds, 2000)
    arguments = [*write_list(scratch / "audio", paths), "--cache-dir"]
    times = race("input_features", scratch / "audio", arguments, paths, save_audio, 12)
    yield Comparison("precompute audio, for each clip", times["ours"], pipelines.PADDED, times["theirs"], 100)

    paths = linked(scratch / "video", [clip(scratch, "H.264", 720, 60)], CORES)
    times = race(
        "frame_tensor",
        scratch / "video",
        ["video", scratch / "video", "--save-dir"],
        paths,
        save_video,
        CORES,
    )
    yield Comparison(
        "precompute video, for each 60 s of 720p", times["ours"], "decord and resize v1", times["theirs"], 2
    )

    (small, _), (large, memory) = resume(scratch / "small", 40_000), resume(scratch / "large", 400_000)
    yield Bound("precompute, planning and resuming 400,000 records", large, 10, " s")
    yield Bound("its memory", memory, 300, " MiB")
    yield Bound("its time over that of 40,000 records", large / small, 13, " times")
