"""Computed features that are uploaded to a device pool."""

import shutil
import subprocess
import wave
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from gpu_support import (
    each_kind,
    holders_of,
    noise,
    serving,
)

from support.ffmpeg import ffmpeg
from support.paths import BIN


def worker_starts():
    """The loader ends a program with 127 when a library is missing."""
    worker = BIN / "shmtensor-worker"
    return (
        worker.exists()
        and subprocess.run(worker, stdin=subprocess.DEVNULL, capture_output=True).returncode != 127
    )


needs_worker = pytest.mark.skipif("not worker_starts()", reason="the worker cannot start: it needs FFmpeg")


def assert_same_on_device(compute):
    on_host, on_device = compute(placement="pool"), compute(placement="cuda")
    assert (on_host.placement, on_device.placement) == ("pool", "cuda")
    assert list(on_device) == list(on_host) != []
    for name in on_host:
        np.testing.assert_array_equal(on_device[name].uint8(), on_host[name].uint8(), strict=True)


@needs_worker
@each_kind
def test_audio_features_on_a_device(tmp_path, kind):
    with wave.open(str(tmp_path / "a.wav"), "wb") as file:
        file.setparams((1, 2, 16000, 0, "NONE", ""))
        file.writeframes(noise(32000).tobytes())
    sound = (tmp_path / "a.wav").read_bytes()
    with serving(f"0:4M{kind}") as (daemon, client):
        assert_same_on_device(partial(client.audio, sound, "whisper"))
        assert client.audio(sound, "whisper", placement="cuda").placement == "cuda"
        assert client.stats()["cache_misses"] == 2
        processes = [daemon.process.pid, *daemon.workers(), *holders_of(daemon)]
        assert [pid for pid in processes if "libcuda" in Path(f"/proc/{pid}/maps").read_text()] == holders_of(
            daemon
        )


@needs_worker
@pytest.mark.skipif(shutil.which("ffmpeg") is None, reason="there is no ffmpeg command to make a clip")
def test_video_frames_on_a_device(tmp_path):
    ffmpeg("-f", "lavfi", "-i", "testsrc=size=112x112:rate=5:duration=2", tmp_path / "v.mp4")
    for disk_hits in 0, 2:
        args = "--require-cuda-pools", "--disk", tmp_path / "disk", "--disk-capacity", "1G"
        with serving("0:32M", args=args) as (_, client):
            assert_same_on_device(partial(client.video, tmp_path / "v.mp4", "frame-cache"))
            assert client.stats()["disk_hits"] >= disk_hits


@needs_worker
def test_an_images_tensors_on_a_device():
    tiles = {"model_type": "idefics3", "size": {"longest_edge": 600}, "max_image_size": {"longest_edge": 300}}
    image = np.random.default_rng(0).integers(0, 256, (90, 100, 3), np.uint8)
    with serving("0:32M") as (_, client):
        assert_same_on_device(partial(client.image, image, tiles))
