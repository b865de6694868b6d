"""The programs of release 508b346's reference pages that need torch still run, and its files load.

test_guide.py and test_examples.py run that release's guide and examples.
"""

import ast
import asyncio

import pytest
import torch
import transformers

import shmtensor
from compat.editions import released_code, run_released
from compat.stored import FIRST, SECOND, unpack
from image.pictures import picture
from precompute.datasets import entries
from support.media import noise_wav, pattern_video

SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"
HIDDEN = torch.randn(5, 3584, generator=torch.Generator().manual_seed(0)).bfloat16()


@pytest.fixture
def client(start_daemon, tmp_path, monkeypatch):
    daemon = start_daemon(capacity="512M")
    monkeypatch.setenv("SHMTENSOR_SOCKET", daemon.socket)
    monkeypatch.chdir(tmp_path)
    with daemon.client() as connected:
        yield connected


@pytest.fixture
def run(client):
    """Runs a section after what every page takes for granted."""
    return lambda *section, **more: run_released(
        *section, client=client, shmtensor=shmtensor, torch=torch, hidden=HIDDEN, **more
    )


def test_the_first_hand_off(run):
    assert torch.equal(run("docs/python.md")["hidden"], torch.ones(700, 3584, dtype=torch.bfloat16))


def test_a_draft(run, client):
    run("docs/python.md", "Drafts", x=torch.ones(700, 1, dtype=torch.bfloat16), weight=HIDDEN[:1])
    assert torch.equal(client.get("req/43")["hidden"].torch(), HIDDEN[:1].expand(700, -1))


def test_a_stream(run):
    consumed = []
    run("docs/python.md", "Streams", consume=consumed.append)
    assert torch.equal(torch.cat(consumed), HIDDEN)


def test_the_async_client(client):
    client.put("req/42", {"hidden": -HIDDEN})
    consumed = []
    left = {"shmtensor": shmtensor, "hidden": HIDDEN, "consume": consumed.append}
    code = released_code("docs/python.md", "AsyncClient")
    asyncio.run(eval(compile(code, "python.md", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), left))
    assert torch.equal(torch.cat(consumed), HIDDEN) and torch.equal(left["hidden"], -HIDDEN)


def test_a_lightllm_segment(run, client):
    client.put("k", {"h": -HIDDEN}, placement="named")
    name, shape = client.get("k")["h"].segment()
    reply = {"shm_hidden_states_name": name, "shm_hidden_states_shape": shape}
    assert torch.equal(
        run("docs/python.md", "ShmClient: LightLLM's segments", reply=reply)["hidden"], -HIDDEN
    )


def test_a_queue(run):
    trained = []
    left = run("docs/queues.md", train=lambda rows: trained.append(rows.clone()))
    assert torch.equal(torch.cat(trained), HIDDEN)
    assert (left["jobs"].stats()["depth"], left["jobs"].stats()["claimed"]) == (0, 0)


def test_audio(run, tmp_path, capsys):
    noise_wav(tmp_path / "clip.wav")
    left = run("docs/audio.md")
    assert (left["features"].shape, left["features"].dtype, left["tokens"]) == ((128, 100), torch.float16, 25)
    assert capsys.readouterr().out == "[]\n"


def test_video(run, tmp_path):
    pattern_video(tmp_path / "clip.mp4")
    left = run("docs/video.md")
    assert (left["frames"].shape[:2], left["frames"].dtype) == ((4, 3), torch.uint8)
    assert (left["pixels"].shape[1], left["pixels"].dtype) == (1176, torch.bfloat16)


@pytest.fixture
def photo(client, tmp_path):
    picture("RGB", 112, 168).save("photo.jpg")
    return tmp_path / "photo.jpg"


def test_images(run, photo):
    transformers.AutoProcessor.from_pretrained(SMOLVLM)  # a preset's model must have been downloaded
    left = run("docs/image.md", upload=photo.read_bytes())
    assert left["inputs"]["image_grid_thw"].tolist() == [[1, 8, 12]]
    assert (left["inputs"]["pixel_values"].shape, left["inputs"]["pixel_values"].dtype) == (
        (96, 1176),
        torch.bfloat16,
    )
    assert left["tiles"]["pixel_values"].shape[-3:] == (3, 512, 512)


def test_a_wrapped_processor(run, client, photo):
    conversation = [{"role": "user", "content": [{"type": "image", "path": str(photo)}]}]
    names = {"AutoProcessor": transformers.AutoProcessor, "model": SMOLVLM, "conversation": conversation}
    inputs = run("docs/models.md", "Wrap a processor", **names)["inputs"]
    (key,) = client.list()
    assert torch.equal(inputs["pixel_values"], client.get(key)["pixel_values"].torch())


@pytest.mark.parametrize("release", [FIRST, SECOND])
@pytest.mark.parametrize("mmap", [False, True])
def test_released_cache_files_load_as_the_manual_says(client, tmp_path, release, mmap):
    unpack(release, "precomputed", tmp_path)
    ((path, name),) = entries(tmp_path / "cache").items()
    clip = torch.load(tmp_path / "cache" / name, weights_only=True, mmap=mmap)
    today = client.audio(
        path, "qwen2.5-omni", dtype="float16", channel=0, max_seconds=20, spatial=True
    ).torch()
    assert clip.pop("audio_path") == path
    torch.testing.assert_close(clip, today, rtol=0, atol=2**-10)

    video = torch.load(tmp_path / "videos/video.mkv.frame_cache", weights_only=True, mmap=mmap)
    today = client.video("videos/video.mkv", "frame-cache", min_pixels=784, max_pixels=3136)
    assert video["fps"] == 2.0
    torch.testing.assert_close(video["frame_tensor"], today["frame_tensor"].torch(), rtol=0, atol=1)
