"""Wrapped video processors, with and without a recipe in the daemon, from a file to tensors, in CPU time."""

from pathlib import Path
from typing import Any

import clips
import torch
import transformers
from measure import in_turns, repeated, seconds_of, settle
from report import Comparison, Rows, Samples
from video_rows import Sampler, sampler

from shmtensor.transformers import wrap

ORIGINAL = "the processor"
FAMILIES = {
    "LLaVA-OneVision": "LlavaOnevisionVideoProcessor",
    "Gemma 4": "Gemma4VideoProcessor",
    "ViViT": "VivitVideoProcessor",
}


def compare(ours: Sampler, work: str, processor: Any, path: Path) -> Rows:
    def frames_by(chosen: Any) -> Any:
        result = chosen(str(path), do_sample_frames=True, num_frames=16, return_tensors="pt")
        return next(iter(result.values()))

    def new() -> Samples:
        for key in ours.client.list():
            ours.client.remove(key)
        return [seconds_of(lambda: frames_by(wrapped), ours.cpu)]

    wrapped = wrap(processor, ours.client)
    assert torch.equal(frames_by(wrapped), frames_by(processor)), f"other tensors for {work}"
    original = repeated(1, lambda: frames_by(processor), ours.cpu)
    again = repeated(1, lambda: frames_by(wrapped), ours.cpu)
    times = in_turns(3, {ORIGINAL: original, "new": new, "again": again})
    yield Comparison(f"{work}, CPU time", times["new"], ORIGINAL, times[ORIGINAL], 1)
    yield Comparison(f"{work} again, CPU time", times["again"], ORIGINAL, times[ORIGINAL], 15)


def video_processors(scratch: Path) -> Rows:
    path = clips.clip(scratch, "H.264", 720, 8)
    settle()
    with sampler(1) as ours:
        for family, kind in FAMILIES.items():
            yield from compare(ours, f"16 frames of 720p for {family}", getattr(transformers, kind)(), path)
