"""A trained model in a real `vllm serve`, beside stock vLLM. Its vision tower takes seconds for a tile."""

import itertools

import pytest
from PIL import Image, ImageDraw
from vllm import SamplingParams

from servers import faults, pictures, served_images
from servers.engines import ONE_TOKENIZER_THREAD, engine, serving
from servers.pictures import about
from servers.served_images import assert_renders_as_stock
from support.processes import eventually

OPTIONS = {
    **ONE_TOKENIZER_THREAD,
    "dtype": "float32",
    "kv_cache_memory_bytes": 128 << 20,
    "mm_processor_kwargs": {"size": {"longest_edge": 512}},
    "skip_mm_profiling": True,
}
seeds = itertools.count(10)


@pytest.fixture(scope="module")
def server(smolvlm, lasting_daemon, tmp_path_factory):
    folder = tmp_path_factory.mktemp("server")
    variables = served_images.variables(folder / "decodings") | {"SHMTENSOR_SOCKET": lasting_daemon.socket}
    lasting_daemon.start()
    options = (
        OPTIONS
        | served_images.OPTIONS
        | {"distributed_executor_backend": "uni", "trust_request_mm_kwargs": True}
    )
    with serving(smolvlm, folder / "log", variables, **options) as running:
        running.decodings_file = folder / "decodings"
        yield running


@pytest.fixture(scope="module")
def stock(smolvlm):
    with engine(smolvlm, **OPTIONS) as llm:
        yield llm


def test_it_sees_what_stock_vllm_sees(server, stock):
    image = Image.new("RGBA", (400, 300))  # black, unless white shows through
    ImageDraw.Draw(image).ellipse((100, 50, 300, 250), "red")
    chat = about(pictures.saved(image, "png", exif=pictures.exif(6)))
    reply = server.post("/v1/chat/completions", messages=chat, max_tokens=6, return_token_ids=True)
    (output,) = stock.chat(chat, SamplingParams(temperature=0, max_tokens=6), use_tqdm=False)
    assert reply["prompt_token_ids"] == output.prompt_token_ids
    assert reply["choices"][0]["message"]["content"] == output.outputs[0].text
    assert "circle" in output.outputs[0].text.lower() and not server.decodings_file.read_text()


def test_all_files_give_stock_vllms_tensors(server, stock):
    served_images.assert_all_files_render_as_stock(server, stock, next(seeds))
    served_images.assert_bad_files_are_refused(server)


def test_a_requests_own_size_gives_its_tiles(server, stock):
    settings = {"mm_processor_kwargs": {"size": {"longest_edge": 1024}}}
    assert assert_renders_as_stock(server, stock, pictures.jpeg(next(seeds)), **settings) == []


@pytest.mark.parametrize("fault", [faults.full, faults.killed])
def test_vllm_decodes_during_a_fault(server, stock, lasting_daemon, fault):
    with fault(lasting_daemon):
        assert assert_renders_as_stock(server, stock, pictures.jpeg(next(seeds))) == ["JPEG"]
    eventually(lambda: assert_renders_as_stock(server, stock, pictures.jpeg(next(seeds))) == [])
