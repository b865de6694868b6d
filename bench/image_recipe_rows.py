"""Pillow's resize, the native classes beside Qwen's, and probes of images, in CPU time on one core."""

from pathlib import Path
from typing import Any

import numpy as np
import PIL
import torch
import transformers
from image_rows import PROCESSOR, photograph
from measure import in_turns, repeated, settle
from PIL import Image
from report import Comparison, Rows
from transformers.image_utils import load_image
from video_rows import Sampler, sampler

PILLOW = {"backend": "pil", "pillow_version": PIL.__version__}


def pillows_resize(ours: Sampler, path: Path, height: int, width: int) -> Rows:
    def resized(**options: Any) -> Any:
        with ours.client.image(path, "resized", sizes=[[height, width]], **options) as obj:
            ours.client.remove(obj.key)
            return obj["0"].numpy()

    def by_pillow() -> Any:
        return np.asarray(Image.open(path).resize((width, height)))

    assert np.array_equal(resized(**PILLOW), by_pillow())
    jobs = {"ours": lambda: resized(**PILLOW), "Pillow": by_pillow, "torchvision": resized}
    times = in_turns(5, {name: repeated(2, job, ours.cpu) for name, job in jobs.items()})
    work = f"12 MP JPEG to {width}x{height} as by Pillow, CPU time"
    yield Comparison(work, times["ours"], "Pillow", times["Pillow"], 1.5)
    yield Comparison(work, times["ours"], 'the same with backend="torchvision"', times["torchvision"], 0.85)


def native_class(ours: Sampler, path: Path, processor: Any) -> Comparison:
    settings = processor.to_dict() | {"image_processor_type": type(processor).__name__}

    def through_daemon() -> torch.Tensor:
        with ours.client.image(path, settings) as obj:
            ours.client.remove(obj.key)
            return obj["pixel_values"].torch()

    def by_processor() -> torch.Tensor:
        return processor(load_image(str(path)), return_tensors="pt")["pixel_values"]

    assert torch.equal(through_daemon(), by_processor())
    jobs = {"ours": through_daemon, PROCESSOR: by_processor}
    times = in_turns(3, {name: repeated(2, job, ours.cpu) for name, job in jobs.items()})
    work = f"12 MP JPEG for {type(processor).__name__}, CPU time"
    return Comparison(work, times["ours"], PROCESSOR, times[PROCESSOR], 2)


def probe(ours: Sampler, path: Path) -> Comparison:
    def request() -> None:
        with ours.client.image(path, "qwen2.5-vl") as obj:
            ours.client.remove(obj.key)

    jobs = {
        "ours": repeated(20, lambda: ours.client.probe(path, "qwen2.5-vl"), ours.cpu),
        "request": repeated(1, request, ours.cpu),
    }
    times = in_turns(3, jobs)
    return Comparison(
        "the tokens of a 12 MP JPEG, CPU time", times["ours"], "its tensors", times["request"], 50
    )


def image_recipes(scratch: Path) -> Rows:
    path = photograph(scratch / "12mp.jpg", 4000, 3000)
    settle()
    with sampler(1) as ours:
        yield probe(ours, path)
        yield from pillows_resize(ours, path, 840, 1148)
        for name in ("Glm4vImageProcessor", "PaddleOCRVLImageProcessor", "Qwen2VLImageProcessorPil"):
            yield native_class(ours, path, getattr(transformers, name)())
