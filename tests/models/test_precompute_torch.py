"""shm-precompute's files as torch.load gives them, and its shards under torchrun."""

import subprocess
import sys

import numpy as np
import pytest
import soundfile
import torch
from safetensors.torch import load_file
from transformers import WhisperFeatureExtractor

from audio.sounds import RATE, features, noise, write_wav
from precompute.datasets import (
    audio_args,
    cache_name,
    make_clips,
    make_video,
    precompute,
    results,
    write_split,
)
from support.media import pattern_video
from support.media_dump import compute
from support.paths import BIN
from support.processes import LOOPBACK_ONLY

each_way = pytest.mark.parametrize("mmap", [False, True])


def load(path, mmap=False):
    return torch.load(path, weights_only=True, mmap=mmap)


@each_way
@pytest.mark.parametrize("zip64_from", [0, 600, 2**32 - 1])
def test_every_kind_of_value(tmp_path, zip64_from, mmap):
    with (tmp_path / "a.pt").open("wb") as file:
        subprocess.run([BIN / "torch-sample", str(zip64_from)], stdout=file, check=True)
    loaded = load(tmp_path / "a.pt", mmap)
    assert (loaded.pop("text"), loaded.pop("number")) == ("café", -0.1)
    expected = {
        "bytes": torch.arange(240, dtype=torch.uint8).reshape(2, 3, 40),
        "scalar": torch.tensor(0x0706050403020100),
        "empty": torch.empty(2**32, 0, dtype=torch.float16),
    }
    torch.testing.assert_close(loaded, expected, check_stride=True)


@pytest.mark.parametrize("dtype", ["float16", "float32", "bfloat16"])
def test_an_audio_file_is_that_of_the_python_pipeline(tmp_path, dtype):
    clip = write_wav(tmp_path / "süß.wav", noise(21 * RATE, 4))
    write_split(tmp_path, [clip])
    precompute(*audio_args(tmp_path), "--cache-dtype", dtype)

    samples = soundfile.read(clip, dtype="float32")[0][: 20 * RATE]
    reference = WhisperFeatureExtractor(feature_size=128, chunk_length=300)(samples[:, 0], sampling_rate=RATE)
    wide = features(clip, channel=0, max_seconds=20)[0]["input_features"]
    np.testing.assert_allclose(wide, reference["input_features"][0][:, :2000], rtol=0, atol=1e-4)
    expected = {
        "input_features": torch.from_numpy(wide).to(getattr(torch, dtype)),
        "feature_length": torch.tensor(2000),
        "audio_token_length": torch.tensor(500),
        "spatial_audio": torch.from_numpy(samples.T).to(getattr(torch, dtype)).contiguous(),
        "spatial_audio_length": torch.tensor(20 * RATE),
    }
    for mmap in (False, True):
        loaded = load(tmp_path / "cache" / cache_name(clip), mmap)
        assert loaded.pop("audio_path") == str(clip)
        torch.testing.assert_close(loaded, expected, rtol=0, atol=0, check_stride=True)


@pytest.mark.parametrize(
    ("model", "shape"),
    [
        ("Qwen/Qwen2.5-Omni-3B", (128, 13)),
        ("Qwen/Qwen3-Omni-30B-A3B-Instruct", (128, 12)),
        ("openai/whisper-large-v3-turbo", (128, 3000)),
        ("openai/whisper-tiny", (80, 3000)),
        ({"feature_size": 128, "chunk_length": 300}, (128, 13)),
        ({"feature_size": 80}, (80, 3000)),
    ],
)
def test_model_id_chooses_the_features(tmp_path, model, shape):
    (clip,) = make_clips(tmp_path, 1)
    if isinstance(model, dict):
        WhisperFeatureExtractor(**model).save_pretrained(tmp_path / "model")
        model = tmp_path / "model"
    precompute(*audio_args(tmp_path), "--no-spatial-cache", "--model-id", model)
    loaded = load(tmp_path / "cache" / cache_name(clip))
    assert list(loaded) == ["audio_path", "input_features", "feature_length", "audio_token_length"]
    assert loaded["input_features"].shape == shape


@each_way
def test_a_video_file_holds_the_frames_and_their_rate(tmp_path, mmap):
    video = make_video(tmp_path / "a.mp4")
    precompute("video", tmp_path, "--target_fps", 2.5, "--image_factor", 32)
    tensors, meta = compute("video", video, "frame-cache", fps=2.5, image_factor=32)
    loaded = load(tmp_path / "a.mp4.frame_cache", mmap)
    assert list(loaded) == ["frame_tensor", "fps"]
    assert (type(loaded["fps"]), loaded["fps"]) == (float, meta["fps"])
    torch.testing.assert_close(loaded["frame_tensor"], torch.from_numpy(tensors["frame_tensor"]))


def test_a_scripts_files_are_kept_if_they_have_the_recipes_type_and_shape(tmp_path):
    (clip,) = make_clips(tmp_path, 1)
    resume, file = [*audio_args(tmp_path), "--skip-existing"], tmp_path / "cache" / cache_name(clip)
    precompute(*resume)
    ours = load(file)
    theirs = ours | {
        "input_features": ours["input_features"] + 0.001,
        "feature_length": 13,
        "tags": ["a", None],
    }
    torch.save(theirs, file)
    assert "0 written, 1 skipped" in precompute(*resume)

    for length, status in [(12, 1), (torch.tensor(12), 1), (torch.tensor([12, 13], dtype=torch.int32)[1], 0)]:
        torch.save(theirs | {"feature_length": length}, file)
        assert ("feature_length 12" in precompute(*resume, status=status)) == (status == 1)

    torch.save(theirs | {"spatial_audio": ours["spatial_audio"].double()}, file)
    printed = precompute(*resume, status=1)
    assert "spatial_audio float64[4, 2000]" in printed and "spatial_audio float16[4, 2000]" in printed
    torch.save(np.zeros(3), file)
    assert "holds no tensors" in precompute(*resume, status=1)


def test_two_ranks_under_torchrun_equal_one_process(tmp_path):
    if subprocess.run([*LOOPBACK_ONLY, "true"], capture_output=True).returncode != 0:
        pytest.skip("no private network for torchrun: that takes user namespaces and the ip command")
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-port=29500"]
    make_clips(tmp_path, 9)
    precompute(*audio_args(tmp_path, "single"))
    assert "shard 1 of 2: 4 written" in precompute(
        *audio_args(tmp_path), wrapper=[*LOOPBACK_ONLY, *torchrun, "--no-python"]
    )
    assert results(tmp_path / "cache") == results(tmp_path / "single")


def test_results_on_disk_open_with_safetensors(client, tmp_path):
    video = pattern_video(tmp_path / "a.mp4")
    command = [
        BIN / "shm-precompute",
        "video",
        tmp_path,
        "--preset",
        "qwen2.5-vl",
        "--disk",
        tmp_path / "disk",
    ]
    subprocess.run(command, check=True)
    (file,) = tmp_path.glob("disk/??/*.safetensors")
    torch.testing.assert_close(load_file(file), client.video(video, "qwen2.5-vl").torch(), rtol=0, atol=0)
