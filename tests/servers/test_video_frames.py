"""Video through vLLM's renderer, beside stock vLLM's: the daemon resizes as the processor would."""

from unittest import mock

import pytest
import torch

from servers import families
from servers.chats import about_image, about_video
from servers.renderers import Renderer, assert_same, counts
from shmtensor.vllm import images
from video.clips import H264, make_clip


@pytest.fixture(scope="module")
def daemon(lasting_daemon):
    return lasting_daemon.start()


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clips")
    return [
        make_clip(folder / f"{frames}.mp4", f"{H264} -r 10", size="640x360", frames=frames)
        for frames in (30, 25, 3)
    ]


def assert_as_stock(ours, stock, chat, way="served", **settings):
    """Gives the outcomes that were counted."""
    before = counts("video")
    prompt = getattr(ours, way)(chat, **settings)
    assert_same(prompt, getattr(stock, way)(chat, **settings), hashes=False)
    return counts("video") - before


@pytest.mark.parametrize("options", [{}, {"mm_processor_kwargs": {"max_pixels": 9000}}], ids=str)
def test_the_models_the_servers_and_the_requests_limits_hold(qwen, daemon, clips, options):
    stock, ours = Renderer(qwen, **options), Renderer(qwen, daemon.socket, **options)
    larger = {"size": {"shortest_edge": 3136, "longest_edge": 60_000}}
    for clip in clips:
        for way, settings in [("served", {}), ("offline", larger)]:
            assert "fallback" not in assert_as_stock(
                ours, stock, about_video(clip), way, mm_processor_kwargs=settings
            )
    client = daemon.client()
    shapes = [tensor.shape for key in client.list("@video/") for tensor in client.get(key).values()]
    assert shapes and not any(shape[1:] == (360, 640, 3) for shape in shapes)


@pytest.mark.parametrize("name", ["Qwen3-VL", "GLM-4V", "LLaVA-OneVision", "InternVL", "Gemma 4"])
def test_other_families_get_stock_vllms_tensors(daemon, clips, tmp_path, name):
    model = families.save(name, tmp_path)
    stock, ours = (Renderer(model, socket, max_model_len=None) for socket in (None, daemon.socket))
    before = counts("video")
    prompts = [
        renderer.of_media("video", [clips[0].read_bytes()], num_frames=4) for renderer in (ours, stock)
    ]
    assert_same(*prompts, hashes=False)
    assert "fallback" not in counts("video") - before


def test_a_model_that_needs_true_arrays_gets_them_after_one_fall_back(qwen, daemon, clips, monkeypatch):
    stock, ours = Renderer(qwen), Renderer(qwen, daemon.socket)
    processor = ours.inner.mm_processor
    get_inputs = processor._get_hf_mm_inputs

    def through_native_code(*arguments):
        inputs = get_inputs(*arguments)
        inputs.hf_data["videos"] = list(map(torch.from_numpy, inputs.hf_data["videos"]))
        return inputs

    monkeypatch.setattr(processor, "_get_hf_mm_inputs", through_native_code)
    assert assert_as_stock(ours, stock, about_video(clips[0])) == {"fallback": 1}
    assert assert_as_stock(ours, stock, about_video(clips[1])) == {"miss": 1}


def test_an_image_beside_a_video_is_prepared_once(qwen, daemon, clips):
    chat = about_image(1) + about_video(clips[2])
    with mock.patch.object(images, "wrap_with", wraps=images.wrap_with) as wrapping:
        assert "fallback" not in assert_as_stock(Renderer(qwen, daemon.socket), Renderer(qwen), chat)
    assert wrapping.call_count == 1


def test_what_vllm_has_cached_is_not_decoded(qwen, daemon, clips):
    stock, ours, client = Renderer(qwen), Renderer(qwen, daemon.socket), daemon.client()
    assert_as_stock(ours, stock, about_video(clips[0]))
    for key in client.list():
        client.remove(key)
    assert assert_as_stock(ours, stock, about_video(clips[0])) == {"hit": 1}
    assert client.list("@video/") == []


def test_vllm_decodes_if_the_frames_do_not_fit_after_the_probe(qwen, start_daemon, tmp_path):
    settings = {"mm_processor_kwargs": {"size": {"shortest_edge": 3136, "longest_edge": 300_000}}}
    stock, ours = Renderer(qwen), Renderer(qwen, start_daemon(capacity="2M").socket)
    chat = about_video(make_clip(tmp_path / "a.mp4", f"{H264} -r 10", size="640x360", frames=30))
    for way in ("served", "offline"):
        assert assert_as_stock(ours, stock, chat, way, **settings) == {"fallback": 1}
