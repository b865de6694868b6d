"""The Python pipelines that shmtensor replaces."""

import ctypes
import functools
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import soundfile
import torch
from qwen_vl_utils.vision_process import smart_nframes, smart_resize
from torchcodec.decoders import VideoDecoder
from torchvision.transforms import InterpolationMode, functional
from torchvision.transforms.v2 import functional as functional_v2
from transformers import WhisperFeatureExtractor

# decord would make its own zlib global, and torchvision could then read no PNG.
with mock.patch("ctypes.RTLD_GLOBAL", ctypes.RTLD_LOCAL):
    import decord

RATE = 16000
PADDED = "soundfile and transformers, which pads 20 s to 300 s"
UNPADDED = "soundfile and an unpadded torch.stft"
torch.set_num_threads(1)


@functools.cache
def extractor() -> Any:
    return WhisperFeatureExtractor(feature_size=128, chunk_length=300)


def write_clip(path: Path, seed: int = 0) -> Path:
    """20 s of noise in four channels of 16 bits."""
    soundfile.write(path, np.random.default_rng(seed).integers(-9000, 9000, (20 * RATE, 4), np.int16), RATE)
    return path


def first_channel(path: Path) -> Any:
    return soundfile.read(path, dtype="float32")[0][:, 0]


def padded_features(path: Path) -> torch.Tensor:
    """As Qwen2.5-Omni's processor does it: the clip is padded to 300 s, and all of that is transformed."""
    samples = first_channel(path)
    features = extractor()(samples, sampling_rate=RATE, padding="max_length", return_tensors="pt")
    return features["input_features"][0, :, : len(samples) // 160].half()


@functools.cache
def window_and_mel_bank() -> tuple[torch.Tensor, torch.Tensor]:
    return torch.hann_window(400), torch.from_numpy(extractor().mel_filters).float().T.contiguous()


def log_mel(samples: Any) -> torch.Tensor:
    window, bank = window_and_mel_bank()
    spectrum = torch.stft(torch.from_numpy(samples), 400, 160, window=window, return_complex=True)[:, :-1]
    levels = (bank @ (spectrum.real.square() + spectrum.imag.square())).clamp_(min=1e-10).log10_()
    return levels.clamp_(min=levels.max() - 8).add_(4).div_(4)


def unpadded_features(path: Path) -> torch.Tensor:
    """The same work as shmtensor's: only the clip is transformed."""
    return log_mel(first_channel(path)).half()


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
