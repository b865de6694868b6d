"""The code in docs/guide.md, today's and as released, runs as it is written, and does what the text says."""

import asyncio
import functools
import json
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch

from compat.editions import RELEASED, editions, sections
from image.pictures import picture
from support.media import noise_wav, pattern_video
from support.paths import BIN, ROOT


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


def following(heading):
    """Gives a test `follow`, which runs a section's blocks and returns the variables that they leave."""

    def runner(edition):
        return pytest.param(functools.partial(run, sections(edition.values[0])[heading]), id=edition.id)

    guides = editions("docs/guide.md", lambda guide: sections(guide).get(heading))
    return pytest.mark.parametrize("follow", list(map(runner, guides)))


def run(blocks):
    variables = {"__name__": "guide"}
    for language, code in blocks:
        if language == "sh":
            subprocess.run(["sh", "-ec", code], check=True)
        else:
            exec(compile(code, "guide.md", "exec"), variables)
    return variables


def test_every_section_is_followed_here():
    headings = {*sections(ROOT / "docs/guide.md"), *sections(RELEASED / "docs/guide.md")} - {""}
    assert headings == set(re.findall(r'@following\("([\w ]+)"\)', Path(__file__).read_text()))


@following("Hand a tensor to another process")
def test_a_tensor_is_handed_over(follow, client):
    left = follow()
    assert torch.equal(left["received"], left["hidden"])
    assert left["layer"] == -1
    assert client.list() == ["req/43"]
    assert torch.equal(client.get("req/43")["hidden"].torch(), left["hidden"] * 2)


@following("Share work among consumers")
def test_work_is_shared(follow):
    left = follow()
    assert left["done"] == {0: 0, 1: 1, 2: 2}


@following("Serve uploads")
def test_uploads_are_served(follow, client, clips):
    handle_upload, body = follow()["handle_upload"], clips[0].read_bytes()
    for request_id in ("1", "2"):
        assert asyncio.run(handle_upload(request_id, body)) == (200, {"tokens": 25})
    assert client.stats()["cache_misses"] == 1
    expected = client.audio(clips[0], "qwen2.5-omni", dtype="float16")["input_features"].numpy()
    np.testing.assert_array_equal(client.take("req/1")["input_features"].numpy(), expected)

    status, reply = asyncio.run(handle_upload("3", b"this is not sound"))
    assert status == 400 and reply["error"]
    assert "req/3" not in client


@following("Speed up a processor")
def test_a_processor_is_sped_up(follow, client):
    picture("RGB", 100, 400).save("photo.jpg")
    inputs = follow()["inputs"]
    (key,) = client.list()
    assert torch.equal(inputs["pixel_values"], client.get(key)["pixel_values"].torch())


@following("Feed a DataLoader")
def test_a_dataloader_is_fed(follow, client, clips, capsys):
    batch = follow()["batch"]
    assert capsys.readouterr().out.splitlines() == [f"{epoch} torch.Size([4, 80, 3000])" for epoch in (0, 1)]
    expected = {client.audio(clip, "whisper")["input_features"].numpy().tobytes() for clip in clips}
    assert {features.numpy().tobytes() for features in batch} == expected


@following("Replace a precompute script")
def test_a_dataset_is_precomputed(follow, client, clips, tmp_path):
    for folder in ("data/qa", "data/videos"):
        (tmp_path / folder).mkdir()
    records = [json.dumps({"audio_path": str(clip.relative_to(tmp_path))}) for clip in clips]
    (tmp_path / "data/qa/train.jsonl").write_text("\n".join(records))
    video = pattern_video(tmp_path / "data/videos/clip.mp4")

    left = follow()
    for clip in clips:
        expected = client.audio(clip, "qwen2.5-omni", dtype="float16")["input_features"].torch()
        assert torch.equal(left["features"][str(clip)], expected)
    assert torch.equal(left["frames"], client.video(video, "frame-cache")["frame_tensor"].torch())


@following("Be a LightLLM producer")
def test_a_lightllm_reader_gets_the_hidden_states(follow):
    left = follow()
    assert json.loads(json.dumps(left["reply"]))["shm_hidden_states_shape"] == [700, 7168]
    assert torch.equal(left["received"], left["hidden"])
