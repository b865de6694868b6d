"""The Python pipelines that shmtensor replaces."""

import functools
from pathlib import Path
from typing import Any

import decord
import numpy as np
import soundfile
import torch
from qwen_vl_utils.vision_process import smart_nframes, smart_resize
from torchcodec.decoders import VideoDecoder
from torchvision.transforms import InterpolationMode, functional
from torchvision.transforms.v2 import functional as functional_v2
from transformers import WhisperFeatureExtractor

RATE = 16000
torch.set_num_threads(1)


@functools.cache
def extractor() -> Any:
    return WhisperFeatureExtractor(feature_size=128, chunk_length=300)


def write_clip(path: Path, seed: int = 0) -> Path:
    """20 s of noise in four channels of 16 bits."""
    soundfile.write(path, np.random.default_rng(seed).integers(-9000, 9000, (20 * RATE, 4), np.int16), RATE)
    return path


def audio_features(path: Path) -> torch.Tensor:
    samples = soundfile.read(path, dtype="float32")[0][:, 0]
    features = extractor()(samples, sampling_rate=RATE, padding="max_length", return_tensors="pt")
    return features["input_features"][0, :, : len(samples) // 160].half()


def plan(frames: int, rate: float, height: int, width: int) -> tuple[list[int], list[int]]:
    count = smart_nframes({"fps": 1, "max_frames": 120}, frames, rate)
    size = smart_resize(height, width, 28, 128 * 28**2, 256 * 28**2)
    return torch.linspace(0, frames - 1, count).round().long().tolist(), list(size)


def decord_frames(path: Path) -> torch.Tensor:
    reader = decord.VideoReader(str(path), num_threads=1)
    indices, _ = plan(len(reader), reader.get_avg_fps(), 28, 28)
    frames = torch.from_numpy(reader.get_batch(indices).asnumpy()).permute(0, 3, 1, 2)
    _, size = plan(len(reader), reader.get_avg_fps(), *frames.shape[2:])
    return functional.resize(frames, size, InterpolationMode.BICUBIC, antialias=True)


def torchcodec_frames(path: Path) -> torch.Tensor:
    decoder = VideoDecoder(str(path), num_ffmpeg_threads=1)
    about = decoder.metadata
    indices, size = plan(about.num_frames, about.average_fps, about.height, about.width)
    return functional_v2.resize(
        decoder.get_frames_at(indices).data, size, InterpolationMode.BICUBIC, antialias=True
    )
