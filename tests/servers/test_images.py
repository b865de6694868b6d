"""Images through vLLM's renderer and its offline LLM, beside stock vLLM's."""

import asyncio
import io
import itertools
import signal
import threading
import time

import numpy as np
import pytest
import vllm.envs
from PIL import Image
from vllm import SamplingParams

import shmtensor
from servers import decodings, faults, pictures
from servers.engines import engine
from servers.pictures import about
from servers.renderers import Renderer, assert_same, choosing, counts, parameters, plugged_in
from shmtensor.vllm import images
from support.processes import eventually

seeds = itertools.count(1)
ORDINARY, AWKWARD = pictures.ordinary(), pictures.awkward()


def new_jpeg():
    return pictures.jpeg(next(seeds))


@pytest.fixture(scope="module")
def daemon(lasting_daemon):
    return lasting_daemon.start()


@pytest.fixture(scope="module")
def stock(qwen):
    return Renderer(qwen)


@pytest.fixture
def ours(qwen, daemon, stock):
    stock.inner.clear_mm_cache()
    return Renderer(qwen, daemon.socket)


def assert_as_stock(ours, stock, chat, way="served", **settings):
    """Gives the formats that Pillow decoded for us, and the outcomes that were counted."""
    before = counts("image")
    with decodings.counted() as formats:
        prompt = getattr(ours, way)(chat, **settings)
    outcomes = counts("image") - before
    assert_same(prompt, getattr(stock, way)(chat, **settings))
    return formats, outcomes


@pytest.mark.parametrize("way", ["served", "offline"])
def test_pillow_decodes_no_ordinary_file(ours, stock, way):
    for name, file in pictures.ordinary(next(seeds)).items():
        assert assert_as_stock(ours, stock, about(file), way) == ([], {"miss": 1}), name
        assert assert_as_stock(ours, stock, about(file), way) == ([], {"hit": 1}), name


def test_awkward_files_give_what_they_give_in_vllm(ours, stock):
    for name, file in AWKWARD.items():
        try:
            assert_as_stock(ours, stock, about(file))
        except AssertionError as error:
            raise AssertionError(name) from error


@pytest.mark.parametrize("name", ["CMYK JPEG", "16-bit PNG", "animated WebP"])
def test_what_only_vllm_reads_so_is_decoded_only_once(ours, stock, name):
    assert_as_stock(ours, stock, about(AWKWARD[name]))
    assert assert_as_stock(ours, stock, about(AWKWARD[name])) == ([], {"hit": 1})


def test_a_chat_decodes_only_its_new_image(ours, stock, daemon):
    client, files = daemon.client(), []
    for turn in range(3):
        files.append(new_jpeg())
        computed = client.stats()["cache_misses"]
        formats, outcomes = assert_as_stock(ours, stock, about(*files))
        assert (formats, outcomes["miss"], outcomes["hit"]) == ([], 1, turn)
        assert client.stats()["cache_misses"] == computed + 1


def test_ordinary_and_awkward_files_in_one_request(ours, stock):
    file = new_jpeg()
    assert_as_stock(
        ours, stock, about(file, AWKWARD["animated GIF"], file, AWKWARD["16-bit PNG"], new_jpeg())
    )


def test_an_awkward_file_is_the_only_fall_back_of_its_request(ours, stock):
    chat = about(new_jpeg(), AWKWARD["CMYK JPEG"], new_jpeg())
    assert assert_as_stock(ours, stock, chat) == (["JPEG"], {"miss": 2, "fallback": 1})


def test_another_server_shares_the_result(qwen, ours, daemon):
    chat = about(new_jpeg())
    first = ours.served(chat)
    computed, before = daemon.client().stats()["cache_misses"], counts("image")
    assert_same(Renderer(qwen, daemon.socket).served(chat), first)
    assert daemon.client().stats()["cache_misses"] == computed and counts("image") - before == {"hit": 1}


@pytest.mark.parametrize(
    "options",
    [
        {"mm_processor_kwargs": {"max_pixels": 12_000}},
        {"mm_device_do_normalize": False},
        {"mm_processor_cache_gb": 0},
        {"mm_hasher_algorithm": "sha256"},
        {"runner": "pooling", "convert": "embed"},
    ],
    ids=str,
)
def test_the_servers_and_the_requests_settings_hold(qwen, daemon, options):
    stock, ours = Renderer(qwen, **options), Renderer(qwen, daemon.socket, **options)
    chat, lengths = about(new_jpeg(), ORDINARY["JPEG turned by 6"]), set()
    for way, settings in [
        ("served", {}),
        ("offline", {"max_pixels": 4000}),
        ("served", {"min_pixels": 3200, "max_pixels": 8000}),
    ]:
        assert assert_as_stock(ours, stock, chat, way, mm_processor_kwargs=settings)[0] == []
        lengths.add(len(ours.served(chat, mm_processor_kwargs=settings)["prompt_token_ids"]))
        stock.served(chat, mm_processor_kwargs=settings)
    assert len(lengths) == 3


@pytest.mark.parametrize("flags", [{"rgba_background_color": [9, 200, 0]}, {"image_mode": None}], ids=str)
def test_a_requests_way_of_reading_holds(ours, stock, flags):
    chat = about(ORDINARY["PNG with alpha"], ORDINARY["grey JPEG"], ORDINARY["JPEG"])
    assert_as_stock(ours, stock, chat, media_io_kwargs={"image": flags})


def assert_refused_alike(ours, stock, chat, words, way="served"):
    errors = []
    for renderer in (ours, stock):
        with pytest.raises(Exception, match=words) as caught:
            getattr(renderer, way)(chat)
        errors.append((caught.type, str(caught.value).partition("0x")[0]))  # up to an object's address
    assert errors[0] == errors[1]


@pytest.mark.parametrize("way", ["served", "offline"])
def test_bad_files_get_vllms_own_error(ours, stock, way):
    for file in pictures.bad().values():
        assert_refused_alike(ours, stock, about(new_jpeg(), file), "Failed to load image", way)
    assert_refused_alike(ours, stock, about(pictures.jpeg(0, (900, 3))), "Failed to apply", way)


@pytest.mark.parametrize(
    ("variable", "limit"),
    [("VLLM_MAX_IMAGE_PIXELS", 30_000), ("VLLM_MAX_MEDIA_REQUEST_DECODE_BYTES", 200_000)],
)
def test_vllms_limits_hold_for_cached_images_too(ours, stock, monkeypatch, variable, limit):
    chat = about(new_jpeg(), new_jpeg())
    assert_as_stock(ours, stock, chat)
    monkeypatch.setitem(vars(vllm.envs), variable, limit)
    assert_refused_alike(ours, stock, chat, variable)


def test_only_allowed_paths_are_read(qwen, daemon, tmp_path):
    (tmp_path / "allowed").mkdir()
    options = {"allowed_local_media_path": str(tmp_path / "allowed")}
    stock, ours = Renderer(qwen, **options), Renderer(qwen, daemon.socket, **options)

    def chat_about(path):
        path.write_bytes(new_jpeg())
        return [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": path.as_uri()}}]}]

    assert assert_as_stock(ours, stock, chat_about(tmp_path / "allowed" / "a.jpg")) == ([], {"miss": 1})
    assert_refused_alike(ours, stock, chat_about(tmp_path / "b.jpg"), "must be a subpath")


@pytest.mark.parametrize("fault", [faults.full, faults.killed])
def test_vllm_decodes_during_a_fault(ours, stock, daemon, fault):
    cached = about(new_jpeg())
    assert_as_stock(ours, stock, cached)
    with fault(daemon):
        assert assert_as_stock(ours, stock, about(new_jpeg())) == (["JPEG"], {"fallback": 1})
        assert assert_as_stock(ours, stock, cached) == ([], {"hit": 1})
    eventually(lambda: assert_as_stock(ours, stock, about(new_jpeg())) == ([], {"miss": 1}))


@pytest.fixture
def gate(monkeypatch):
    """New images are prepared only once `opened` is set. `arrived` is released for each call."""
    arrived, opened, prepare = threading.Semaphore(0), threading.Event(), images.wrap_with

    def held_up(*arguments):
        arrived.release()
        assert opened.wait(60)
        return prepare(*arguments)

    monkeypatch.setattr(images, "wrap_with", held_up)
    opened.set()
    return arrived, opened


@pytest.mark.parametrize("decoded", [[], ["animated GIF"]], ids=str)
def test_new_images_hold_up_no_other_request_and_outlast_an_eviction(ours, stock, gate, decoded):
    (arrived, opened), old = gate, new_jpeg()
    ours.served(about(old))
    assert arrived.acquire(timeout=0)
    opened.clear()
    chats = [about(old, new_jpeg()), about(new_jpeg(), *map(AWKWARD.get, decoded))]

    async def meanwhile():
        waiting = [asyncio.create_task(ours.serve(chat)) for chat in chats]
        for _ in chats:  # both are being prepared at once
            assert await asyncio.to_thread(arrived.acquire, timeout=60)
        await ours.serve(about(old))
        await ours.inner.clear_mm_cache_async()
        opened.set()
        return await asyncio.gather(*waiting)

    with ours.chosen():
        prompts = asyncio.run(meanwhile())
    for prompt, chat in zip(prompts, chats, strict=True):
        assert_same(prompt, stock.served(chat))


def test_a_request_outlives_the_daemon_that_it_waits_for(ours, stock, daemon, monkeypatch):
    has_asked, ask, chat = threading.Event(), shmtensor.Client.image, about(new_jpeg())

    def to_a_stopped_daemon(*arguments, **keywords):
        if not has_asked.is_set():
            daemon.process.send_signal(signal.SIGSTOP)
            has_asked.set()
        return ask(*arguments, **keywords)

    async def meanwhile():
        waiting = asyncio.create_task(ours.serve(chat))
        assert await asyncio.to_thread(has_asked.wait, 60)
        with faults.killed(daemon):
            return await waiting

    monkeypatch.setattr(shmtensor.Client, "image", to_a_stopped_daemon)
    with ours.chosen():
        assert_same(asyncio.run(meanwhile()), stock.served(chat))


def test_a_request_that_is_aborted_while_it_waits_leaves_vllms_cache_alone(ours, stock, gate):
    (arrived, opened), chat = gate, about(new_jpeg())
    opened.clear()

    async def abort():
        waiting = asyncio.create_task(ours.serve(chat))
        assert await asyncio.to_thread(arrived.acquire, timeout=60)
        waiting.cancel()
        await asyncio.wait([waiting])
        opened.set()

    with ours.chosen():
        asyncio.run(abort())
    assert_same(ours.served(chat), stock.served(chat))


def test_the_first_of_a_calls_prompts_carries_what_they_share(ours, stock, monkeypatch):
    shared, slow, prepare = new_jpeg(), new_jpeg(), images.Images._prepare
    chats = [about(shared, slow), about(shared)]

    def first_prompt_last(self, call):
        if len(images._images_in(call)) == 2:
            time.sleep(0.2)
        return prepare(self, call)

    def rendered(renderer):
        with renderer.chosen():
            return asyncio.run(renderer.inner.render_chat_async(chats, parameters({})))[1]

    monkeypatch.setattr(images.Images, "_prepare", first_prompt_last)
    for pair in zip(rendered(ours), rendered(stock), strict=True):
        assert_same(*pair)


def test_the_offline_llm_takes_files_and_decoded_images(qwen, daemon):
    file, text = new_jpeg(), "<|vision_start|><|image_pad|><|vision_end|>What is it?"
    turned = Image.open(io.BytesIO(ORDINARY["JPEG turned by 6"]))
    decoded = [turned, pictures.picture(next(seeds), mode="RGBA"), np.array(pictures.picture(next(seeds)))]
    prompts = [{"prompt": text, "multi_modal_data": {"image": image}} for image in decoded]
    sampling, client = SamplingParams(temperature=0, max_tokens=2), daemon.client()

    def answers(socket, connector):
        with plugged_in(socket), choosing(connector), engine(qwen, skip_mm_profiling=True) as llm:
            with decodings.counted() as formats:
                outputs = llm.chat(about(file), sampling, use_tqdm=False)
            outputs += llm.generate(prompts, sampling, use_tqdm=False)
        return formats, [(output.prompt_token_ids, output.outputs[0].token_ids) for output in outputs]

    before = {*client.list("@image/"), *client.list("processed/")}
    formats, tokens = answers(daemon.socket, "shmtensor")
    assert formats == [] and len({*client.list("@image/"), *client.list("processed/")} - before) == 4
    assert answers(None, "http") == (["JPEG"], tokens)
