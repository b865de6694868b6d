"""Signals and sound files for the tests."""

import struct
import subprocess

import numpy as np
import pytest

from support.ffmpeg import ffmpeg
from support.media_dump import BAD_MEDIA, MediaError, compute

RATE = 16000
LOSSY = [
    ("a.mp3",),
    ("mp3.wav", "-c:a", "libmp3lame"),
    ("a.m4a", "-movflags", "+faststart"),
    ("a.aac",),
    ("aac.ts", "-c:a", "aac"),
    ("aac.mka", "-c:a", "aac"),
    ("a.ogg", "-c:a", "libvorbis", "-page_duration", "200000"),
    ("mulaw.wav", "-c:a", "pcm_mulaw"),
]


def noise(samples, channels=1, seed=0):
    """int16 [samples, channels]."""
    return np.random.default_rng(seed).integers(-9000, 9000, (samples, channels), dtype=np.int16)


def wav_bytes(samples, rate=RATE):
    """A WAV of int16 or float32 samples, [frames] or [frames, channels]."""
    channels = samples.shape[1] if samples.ndim == 2 else 1
    frame = channels * samples.itemsize
    encoding = 3 if samples.dtype == np.float32 else 1
    layout = struct.pack("<IHHIIHH", 16, encoding, channels, rate, rate * frame, frame, 8 * samples.itemsize)
    body = b"WAVEfmt " + layout + b"data" + struct.pack("<I", samples.nbytes) + samples.tobytes()
    return b"RIFF" + struct.pack("<I", len(body)) + body


def write_wav(path, samples, rate=RATE):
    path.write_bytes(wav_bytes(samples, rate))
    return path


def encode(path, samples, *options, rate=RATE):
    """Writes the samples in the format that the path's extension and ffmpeg's options name."""
    ffmpeg("-i", write_wav(path.with_name(path.name + ".source.wav"), samples, rate), *options, path)
    return path


def speech(path):
    """Speech at 16 kHz, between silences."""
    spoken = path.with_name("spoken.wav")
    subprocess.run(["espeak-ng", "-w", spoken, "Seven quiet ships sail past the harbour wall."], check=True)
    ffmpeg("-i", spoken, "-ar", RATE, path)
    return path


def decoded_by_ffmpeg(path, channels):
    """float32 [channels, frames], at the file's own rate."""
    return np.frombuffer(ffmpeg("-i", path, "-vn", "-f", "f32le", "-"), np.float32).reshape(-1, channels).T


def features(path, preset="qwen2.5-omni", **options):
    return compute("audio", path, preset, **options)


def by_name(formats):
    return pytest.mark.parametrize("kind", formats, ids=lambda kind: kind[0])


def refusal(path, **options):
    with pytest.raises(MediaError) as caught:
        features(path, **options)
    assert caught.value.status == BAD_MEDIA
    return str(caught.value)


def waveform(path, **options):
    """Returns ([channels, samples] at 16 kHz, metadata)."""
    tensors, meta = features(path, spatial=True, **options)
    assert tensors["spatial_audio_length"] == tensors["spatial_audio"].shape[1]
    return tensors["spatial_audio"], meta
