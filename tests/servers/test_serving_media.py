"""A real `vllm serve` with our images, video and our encoder cache, whose daemon fails in every way."""

import itertools
import json

import pytest
import requests
from vllm import SamplingParams

from servers import faults, pictures, served_images
from servers.chats import about_image, about_video
from servers.engines import encoder_connector, engine, serving
from support.processes import eventually
from video.clips import make_clip

new_numbers = itertools.count()


@pytest.fixture(scope="module")
def server(qwen, lasting_daemon, tmp_path_factory):
    folder = tmp_path_factory.mktemp("server")
    variables = served_images.variables(folder / "decodings")
    variables["SHMTENSOR_VLLM_VIDEO"] = json.dumps({"socket": lasting_daemon.socket})
    with serving(
        qwen,
        folder / "log",
        variables,
        ec_transfer_config=encoder_connector(socket=lasting_daemon.socket),
        distributed_executor_backend="mp",
        skip_mm_profiling=True,
        **served_images.OPTIONS,
    ) as running:
        running.decodings_file = folder / "decodings"
        assert all(
            any(part in line for line in running.warnings()) for part in ("media go", "encoder outputs")
        )
        lasting_daemon.start()
        yield running


@pytest.fixture(scope="module")
def stock(qwen):
    with engine(qwen, skip_mm_profiling=True) as llm:
        yield llm


def tokens_in_process(llm, chat):
    (output,) = llm.chat(chat, SamplingParams(temperature=0, max_tokens=4), use_tqdm=False)
    return output.prompt_token_ids, list(output.outputs[0].token_ids)


def tokens_served(server, chat):
    reply = server.post("/v1/chat/completions", messages=chat, max_tokens=4, return_token_ids=True)
    return reply["prompt_token_ids"], reply["choices"][0]["token_ids"]


def assert_answers_as_stock(server, stock, chat):
    assert tokens_served(server, chat) == tokens_in_process(stock, chat)


def ask_about_new_media(server, stock, folder):
    number = next(new_numbers)
    assert_answers_as_stock(
        server, stock, about_video(make_clip(folder / f"{number}.mp4", frames=90 + number))
    )
    assert_answers_as_stock(server, stock, about_image(number))


def assert_uses_the_daemon(server, stock, daemon, folder):
    client = daemon.client()
    before = set(client.list())
    ask_about_new_media(server, stock, folder)
    eventually(lambda: len(set(client.list("encoder/")) - before) >= 2)
    assert set(client.list("@video/")) - before
    # Nothing is held: all of it goes when it is removed.
    for key in client.list():
        client.remove(key, missing_ok=True)
    eventually(lambda: client.stats()["reserved_bytes"] == 0)


def test_it_reads_another_engines_outputs(qwen, server, lasting_daemon):
    """This comes before the first use of `stock`, because a process has one engine at a time."""
    client, same, changed = lasting_daemon.client(), about_image(1000), about_image(1001)
    config = encoder_connector(socket=lasting_daemon.socket)
    with engine(qwen, ec_transfer_config=config, skip_mm_profiling=True) as other:
        before_change = tokens_in_process(other, changed)
        eventually(client.list)
        (key,) = client.list()
        expected = tokens_in_process(other, same)
    # Only a server that reads the entry can notice this.
    client.put(key, {"encoder_output": -client.get(key)["encoder_output"].torch()}, overwrite=True)
    assert tokens_served(server, same) == expected
    assert tokens_served(server, changed) != before_change


@pytest.mark.parametrize("fault", faults.ALL)
def test_it_answers_during_a_fault_and_recovers(server, stock, lasting_daemon, tmp_path, fault):
    with fault(lasting_daemon):
        ask_about_new_media(server, stock, tmp_path)
        file = pictures.jpeg(next(new_numbers))
        assert served_images.assert_renders_as_stock(server, stock, file) == ["JPEG"]
    eventually(
        lambda: not served_images.assert_renders_as_stock(server, stock, pictures.jpeg(next(new_numbers)))
    )
    assert_uses_the_daemon(server, stock, lasting_daemon, tmp_path)


def test_all_image_files_give_stock_vllms_tensors_and_text(server, stock):
    served_images.assert_all_files_render_as_stock(server, stock, 2000)
    served_images.assert_bad_files_are_refused(server)
    files = pictures.ordinary(2002) | pictures.awkward(2002)
    names = ("JPEG turned by 6", "PNG with alpha", "CMYK JPEG", "16-bit PNG", "animated GIF", "animated WebP")
    assert_answers_as_stock(server, stock, pictures.about(*(files[name] for name in names)))


def test_an_aborted_request_holds_nothing(server, stock, lasting_daemon, tmp_path):
    body = {
        "messages": about_video(make_clip(tmp_path / "a.mp4", frames=40)),
        "temperature": 0,
        "stream": True,
    }
    body |= {"max_tokens": 1500, "ignore_eos": True}
    with requests.post(server.url + "/v1/chat/completions", json=body, stream=True) as reply:
        assert next(reply.iter_lines()).startswith(b"data:")
    assert_uses_the_daemon(server, stock, lasting_daemon, tmp_path)


def test_embeddings_are_refused_without_vllms_flag(server, stock, lasting_daemon, tmp_path):
    """vLLM would let the clients of an encoder cache's consumer send them, or only announce them."""
    part = {"type": "image_embeds", "image_embeds": {"image_grid_thw": [1, 4, 4]}, "uuid": "absent"}
    body = {"messages": [{"role": "user", "content": [part]}], "temperature": 0, "max_tokens": 1}
    reply = requests.post(server.url + "/v1/chat/completions", json=body)
    assert reply.status_code == 400 and "--enable-mm-embeds" in reply.text
    assert_uses_the_daemon(server, stock, lasting_daemon, tmp_path)
