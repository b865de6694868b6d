"""Wrapped processors of families that the daemon does not know, from a file to tensors, in CPU time."""

import statistics
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from image_rows import photograph, screenshot
from measure import in_turns, repeated, seconds_of, settle
from PIL import Image
from report import Comparison, Rows, Samples
from video_rows import Sampler, sampler

from shmtensor.transformers import wrap

ORIGINAL = "the processor"
FAMILIES = {
    "Gemma 4": "Gemma4ImageProcessor",
    "Pixtral": "PixtralImageProcessor",
    "Llama 4": "Llama4ImageProcessor",
    "Kimi K2.5": "Kimi_K25ImageProcessor",
    "LLaVA-OneVision": "LlavaOnevisionImageProcessor",
    "MiniCPM-V 4.6": "MiniCPMV4_6ImageProcessor",
    "Mllama": "MllamaImageProcessor",
    "LFM2-VL": "Lfm2VlImageProcessor",
}


def times_of(ours: Sampler, processor: Any, image: Any) -> dict[str, Samples]:
    """Of the original, of a new image, and of that image again."""
    wrapped = wrap(processor, ours.client)

    def through_daemon() -> Any:
        return wrapped(image, return_tensors="pt")["pixel_values"]

    def original() -> Any:
        return processor(image, return_tensors="pt")["pixel_values"]

    def new() -> Samples:
        for key in ours.client.list():
            ours.client.remove(key)
        return [seconds_of(through_daemon, ours.cpu)]

    new()
    assert torch.equal(through_daemon(), original()), f"other tensors from {type(processor).__name__}"
    assert ours.client.list("processed/"), f"the daemon has a recipe for {type(processor).__name__}"
    again = repeated(1, through_daemon, ours.cpu)
    return in_turns(5, {ORIGINAL: repeated(1, original, ours.cpu), "new": new, "again": again})


def with_mean(work: str, times: dict[str, dict[str, Samples]], kind: str, target: float) -> Rows:
    for family, own in times.items():
        yield Comparison(f"{work} for {family}, CPU time", own[kind], ORIGINAL, own[ORIGINAL], 1)

    def mean(kind: str) -> Samples:
        rounds = zip(*(own[kind] for own in times.values()), strict=True)
        return [statistics.geometric_mean(samples) for samples in rounds]

    yield Comparison(
        f"{work}, geometric mean of {len(times)} families", mean(kind), ORIGINAL, mean(ORIGINAL), target
    )


def processors(scratch: Path) -> Rows:
    photo, small = photograph(scratch / "12mp.jpg", 4000, 3000), photograph(scratch / "1080p.jpg", 1920, 1080)
    screen = screenshot(scratch / "screen.png", small)
    settle()
    with sampler(1) as ours:
        for name, path, target in [
            ("12 MP JPEG", photo, 2),
            ("1080p JPEG", small, 1.5),
            ("1080p PNG", screen, 1.5),
        ]:
            times = {
                family: times_of(ours, getattr(transformers, kind)(), str(path))
                for family, kind in FAMILIES.items()
            }
            yield from with_mean(f"a new {name}", times, "new", target)
            if path == photo:
                yield from with_mean(f"the {name} again", times, "again", 15)
        image = Image.open(small).convert("RGB")
        for work, kind, given in [
            (
                "a new 12 MP JPEG for LLaVA-OneVision's PIL back end",
                "LlavaOnevisionImageProcessorPil",
                str(photo),
            ),
            ("a new 1080p PIL image for Pixtral", "PixtralImageProcessor", image),
            ("a new 1080p array for Pixtral", "PixtralImageProcessor", np.array(image)),
        ]:
            own = times_of(ours, getattr(transformers, kind)(), given)
            yield Comparison(f"{work}, CPU time", own["new"], ORIGINAL, own[ORIGINAL], 1)
