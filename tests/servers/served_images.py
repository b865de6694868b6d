"""Compares the tensors that a real server makes of images with those of a stock `LLM`."""

import requests
import torch
from vllm.entrypoints.scale_out.token_in_token_out.mm_serde import decode_mm_kwargs_item
from vllm.renderers import ChatParams

from servers import decodings, pictures
from servers.pictures import about
from servers.renderers import tensors_of

OPTIONS = {"enable_scale_out": True}  # for the route that shows the engine's input


def variables(decodings_file):
    decodings_file.touch()
    return {"VLLM_MEDIA_CONNECTOR": "shmtensor", decodings.VARIABLE: str(decodings_file)}


def assert_renders_as_stock(server, stock, file, **settings):
    """Gives the formats that the server's Pillow decoded."""
    before = len(server.decodings_file.read_text().split())
    ours = server.post("/v1/chat/completions/render", messages=about(file), max_tokens=1, **settings)
    parameters = ChatParams(chat_template_kwargs={"tokenize": False, "add_generation_prompt": True})
    _, (theirs,) = stock.renderer.render_chat(
        [about(file)], parameters, prompt_extras=settings, skip_mm_cache=True
    )
    assert ours["token_ids"] == theirs["prompt_token_ids"]
    assert ours["features"]["mm_hashes"] == theirs["mm_hashes"]
    tensors = [decode_mm_kwargs_item(item).get_data() for item in ours["features"]["kwargs_data"]["image"]]
    torch.testing.assert_close(tensors, tensors_of(theirs)["image"], rtol=0, atol=0)
    return server.decodings_file.read_text().split()[before:]


def assert_all_files_render_as_stock(server, stock, seed):
    before, ordinary = server.counts("image"), pictures.ordinary(seed)
    for name, file in ordinary.items():
        assert assert_renders_as_stock(server, stock, file) == [], name
    assert server.counts("image") - before == {"miss": len(ordinary)}
    for file in pictures.awkward(seed).values():
        assert_renders_as_stock(server, stock, file)


def assert_bad_files_are_refused(server):
    for name, file in pictures.bad().items():
        body = {"messages": about(file), "temperature": 0, "max_tokens": 1}
        reply = requests.post(f"{server.url}/v1/chat/completions", json=body, timeout=120)
        assert reply.status_code == 400 and "Failed to load image" in reply.text, (name, reply.text)
