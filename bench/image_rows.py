"""From an image file to a model's tensors of the caller's own, in CPU time of all processes."""

import hashlib
import subprocess
import time
from pathlib import Path
from typing import Any

import clips
import numpy as np
import torch
import torchvision
import transformers
from measure import BUILD, cpu_seconds, in_turns, repeated, seconds_of, settle, workers_of
from PIL import Image, ImageDraw
from report import Bound, Comparison, Rows, Samples
from torchvision.transforms import InterpolationMode
from torchvision.transforms.v2 import functional
from transformers.image_utils import load_image
from video_rows import Sampler, sampler

PROCESSOR, TORCHVISION = "load_image and the processor", "torchvision.io and resize v2"
ONE_MEGAPIXEL: dict[str, Any] = {"dtype": "uint8", "max_pixels": 1280 * 28 * 28}


def photograph(path: Path, width: int, height: int) -> Path:
    """With a sensor's noise, without which an enlarged frame would decode too quickly."""
    frame = path.with_suffix(".bmp")
    filters = f"scale={width}:{height},noise=alls=8"
    clips.ffmpeg("-i", clips.clip(path.parent, "H.264", 720, 8), "-vf", filters, "-frames:v", 1, frame)
    Image.open(frame).save(path, quality=90)
    return path


def screenshot(path: Path, inset: Path) -> Path:
    page = Image.new("RGB", (1920, 1080), "white")
    draw = ImageDraw.Draw(page)
    draw.rectangle((0, 0, 280, 1080), "#2b303b")
    draw.multiline_text((300, 20), Path(__file__).read_text(), "black", font_size=16)
    page.paste(Image.open(inset).resize((640, 360)), (1240, 40))
    page.save(path)
    return path


def by_torchvision(path: Path, processor: Any, size: list[int]) -> torch.Tensor:
    """The least that a pipeline of one's own must do: it lays out no patches."""
    pixels = torchvision.io.decode_image(str(path), mode="RGB")[None]
    pixels = pixels.contiguous(memory_format=torch.channels_last)
    resized = functional.resize(pixels, size, InterpolationMode.BICUBIC, antialias=True)
    mean, deviation = (255 * torch.tensor(values) for values in (processor.image_mean, processor.image_std))
    return functional.normalize(resized.float(), mean.tolist(), deviation.tolist(), inplace=True)


def compare(ours: Sampler, work: str, path: Path, processor: Any, target: float) -> Rows:
    settings = processor.to_dict()

    def through_daemon() -> torch.Tensor:
        with ours.client.image(path, settings) as obj:
            ours.client.remove(obj.key)
            return obj["pixel_values"].torch()

    def by_processor() -> torch.Tensor:
        return processor(load_image(str(path)), return_tensors="pt")["pixel_values"]

    assert torch.equal(through_daemon(), by_processor()), f"other tensors for {path.name}"
    size = list(ours.client.image(path, settings, output="frames")["frame_tensor"].shape[2:])
    jobs = {
        "ours": through_daemon,
        PROCESSOR: by_processor,
        TORCHVISION: lambda: by_torchvision(path, processor, size),
    }
    times = in_turns(5, {name: repeated(3, job, ours.cpu) for name, job in jobs.items()})
    yield Comparison(work, times["ours"], PROCESSOR, times[PROCESSOR], target)
    yield Comparison(work, times["ours"], TORCHVISION, times[TORCHVISION], 1)


def repeated_request(ours: Sampler, path: Path) -> Comparison:
    """A file this small goes by its content."""

    def request() -> str:
        with ours.client.image(path, "qwen2.5-vl") as obj:
            return obj.key

    def computed() -> Samples:
        ours.client.remove(request())
        return [seconds_of(request)]

    times = in_turns(20, {"computed": computed, "repeated": repeated(50, request)})
    work = f"a {round(path.stat().st_size, -4) // 1000} KB JPEG by its path, again"
    return Comparison(work, times["repeated"], "computing it", times["computed"], 20)


def patches_of(ours: Sampler, path: Path, options: dict[str, Any]) -> torch.Tensor:
    with ours.client.image(path, "qwen2.5-vl", **options) as obj:
        ours.client.remove(obj.key)
        return obj["pixel_values"].torch()


def beside_decoding(ours: Sampler, path: Path) -> Comparison:
    def decoding() -> Samples:
        lines = subprocess.check_output([BUILD / "bin" / "bench-jpeg-decode", path, "4"], text=True).split()
        return [float(line) for line in lines[1:]]

    request = repeated(3, lambda: patches_of(ours, path, ONE_MEGAPIXEL), ours.cpu)
    times = in_turns(7, {"ours": request, "decoding": decoding})
    work = "12 MP JPEG to uint8 patches at 1 MP, CPU time"
    return Comparison(work, times["ours"], "libjpeg-turbo's decoding alone", times["decoding"], 1 / 1.35)


def on_idle_cores(ours: Sampler, path: Path) -> Rows:
    def cpu() -> float:
        return time.process_time() + sum(map(cpu_seconds, [ours.daemon, *workers_of(ours.daemon)]))

    for name, options in {"uint8 patches at 1 MP": ONE_MEGAPIXEL, "Qwen2.5-VL in float32": {}}.items():
        shares = []
        for _ in range(15):
            start, cpu_at_start = time.perf_counter(), cpu()
            with ours.client.image(path, "qwen2.5-vl", **options) as obj:
                shares.append((time.perf_counter() - start) / (cpu() - cpu_at_start))
                ours.client.remove(obj.key)
        yield Bound(
            f"12 MP JPEG to {name} on two cores, wall over CPU time", float(np.median(shares)), 0.7, ""
        )


def hits_on_pixels(ours: Sampler, path: Path) -> Rows:
    image = Image.open(path).convert("RGB")
    array = np.asarray(image)

    def compared(name: str, source: Any) -> Comparison:
        def request() -> None:
            ours.client.image(source, "qwen2.5-vl", **ONE_MEGAPIXEL).release()

        request()
        jobs = {"ours": request, "hash": lambda: hashlib.sha256(np.asarray(source).data)}
        times = in_turns(3, {each: repeated(3, job, ours.cpu) for each, job in jobs.items()})
        work = f"a hit on 12 MP as {name}, CPU time"
        return Comparison(work, times["ours"], "SHA-256 of its pixels", times["hash"], 2)

    yield compared("an array", array)
    yield compared("a PIL image", image)


def jpeg_of(path: Path, source: Path, most_bytes: int) -> Path:
    image = Image.open(source)
    for quality in range(95, 0, -1):
        image.save(path, quality=quality)
        if path.stat().st_size <= most_bytes:
            break
    return path


def image(scratch: Path) -> Rows:
    files = {
        "12 MP JPEG": photograph(scratch / "12mp.jpg", 4000, 3000),
        "1080p JPEG": photograph(scratch / "1080p.jpg", 1920, 1080),
        "1080p PNG": screenshot(scratch / "screen.png", scratch / "1080p.jpg"),
    }
    models = {
        "Qwen2.5-VL": (transformers.Qwen2VLImageProcessor(min_pixels=3136, max_pixels=12845056), 3.5),
        "SigLIP 384": (transformers.SiglipImageProcessor(size={"height": 384, "width": 384}), 2),
    }
    small = jpeg_of(scratch / "small.jpg", files["1080p JPEG"], 305_000)
    settle()
    with sampler(1) as ours:
        yield repeated_request(ours, small)
        yield from hits_on_pixels(ours, files["12 MP JPEG"])
        yield beside_decoding(ours, files["12 MP JPEG"])
        for model, (processor, target) in models.items():
            for name, path in files.items():
                yield from compare(ours, f"{name} for {model}, CPU time", path, processor, target)
    with sampler(2) as ours:
        yield from on_idle_cores(ours, files["12 MP JPEG"])
