"""The code in docs/guide.md runs as it is written, and does what the text says."""

import asyncio
import json
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch

from image.pictures import picture
from support.media import noise_wav, pattern_video
from support.paths import BIN, ROOT

GUIDE = (ROOT / "docs" / "guide.md").read_text()
SECTIONS = dict(section.split("\n", 1) for section in GUIDE.split("\n## ")[1:])


@pytest.fixture(autouse=True)
def surroundings(daemon, tmp_path, monkeypatch):
    """What the guide's opening sets up: the tools on PATH, and a daemon that Client() finds."""
    monkeypatch.setenv("SHMTENSOR_SOCKET", daemon.socket)
    monkeypatch.setenv("PATH", str(BIN), prepend=os.pathsep)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def clips(tmp_path):
    (tmp_path / "data/clips").mkdir(parents=True)
    return [noise_wav(tmp_path / f"data/clips/{seed}.wav", seed=seed) for seed in range(4)]


def follow(heading):
    """Runs a section's blocks in order, and returns the variables that they leave."""
    variables = {"__name__": "guide"}
    for language, code in re.findall(r"^```(\w+)\n(.*?)^```", SECTIONS[heading], re.DOTALL | re.MULTILINE):
        if language == "sh":
            subprocess.run(["sh", "-ec", code], check=True)
        else:
            exec(compile(code, f"guide.md: {heading}", "exec"), variables)
    return variables


def test_every_section_is_followed_here():
    assert set(SECTIONS) == set(re.findall(r'follow\("([\w ]+)"\)', Path(__file__).read_text()))


def test_a_tensor_is_handed_over(client):
    left = follow("Hand a tensor to another process")
    assert torch.equal(left["received"], left["hidden"])
    assert left["layer"] == -1
    assert client.list() == ["req/43"]
    assert torch.equal(client.get("req/43")["hidden"].torch(), left["hidden"] * 2)


def test_work_is_shared():
    left = follow("Share work among consumers")
    assert left["done"] == {0: 0, 1: 1, 2: 2}


def test_uploads_are_served(client, clips):
    handle_upload, body = follow("Serve uploads")["handle_upload"], clips[0].read_bytes()
    for request_id in ("1", "2"):
        assert asyncio.run(handle_upload(request_id, body)) == (200, {"tokens": 25})
    assert client.stats()["cache_misses"] == 1
    expected = client.audio(clips[0], "qwen2.5-omni", dtype="float16")["input_features"].numpy()
    np.testing.assert_array_equal(client.take("req/1")["input_features"].numpy(), expected)

    status, reply = asyncio.run(handle_upload("3", b"this is not sound"))
    assert status == 400 and reply["error"]
    assert "req/3" not in client


def test_a_processor_is_sped_up(client):
    picture("RGB", 100, 400).save("photo.jpg")
    inputs = follow("Speed up a processor")["inputs"]
    (key,) = client.list()
    assert torch.equal(inputs["pixel_values"], client.get(key)["pixel_values"].torch())


def test_a_dataloader_is_fed(client, clips, capsys):
    batch = follow("Feed a DataLoader")["batch"]
    assert capsys.readouterr().out.splitlines() == [f"{epoch} torch.Size([4, 80, 3000])" for epoch in (0, 1)]
    expected = {client.audio(clip, "whisper")["input_features"].numpy().tobytes() for clip in clips}
    assert {features.numpy().tobytes() for features in batch} == expected


def test_a_dataset_is_precomputed(client, clips, tmp_path):
    for folder in ("data/qa", "data/videos"):
        (tmp_path / folder).mkdir()
    records = [json.dumps({"audio_path": str(clip.relative_to(tmp_path))}) for clip in clips]
    (tmp_path / "data/qa/train.jsonl").write_text("\n".join(records))
    video = pattern_video(tmp_path / "data/videos/clip.mp4")

    left = follow("Replace a precompute script")
    for clip in clips:
        expected = client.audio(clip, "qwen2.5-omni", dtype="float16")["input_features"].torch()
        assert torch.equal(left["features"][str(clip)], expected)
    assert torch.equal(left["frames"], client.video(video, "frame-cache")["frame_tensor"].torch())


def test_a_lightllm_reader_gets_the_hidden_states():
    left = follow("Be a LightLLM producer")
    assert json.loads(json.dumps(left["reply"]))["shm_hidden_states_shape"] == [700, 7168]
    assert torch.equal(left["received"], left["hidden"])
