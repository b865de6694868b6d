"""Real engines that share their encoder's outputs."""

import contextlib
import dataclasses
import random
import threading
from types import SimpleNamespace

import pytest
import torch
from vllm import SamplingParams

import shmtensor
from servers import tiny_models
from servers.chats import about_image
from servers.engines import encoder_connector, engine
from shmtensor.vllm import _encoder_keys, _private
from support.processes import eventually

IMAGES = range(6)


class Asker:
    def __init__(self, llm):
        self.llm, self.encoded = llm, []
        llm.apply_model(
            lambda model: model.visual.register_forward_hook(lambda *_: self.encoded.append(1)) and None
        )

    def tokens(self, conversation):
        """As a new engine would answer."""
        self.llm.reset_prefix_cache()
        self.llm.reset_mm_cache()
        self.llm.llm_engine.reset_encoder_cache()
        sampling = SamplingParams(temperature=0, max_tokens=6, ignore_eos=True)
        return list(self.llm.chat(conversation, sampling, use_tqdm=False)[0].outputs[0].token_ids)


@contextlib.contextmanager
def sharing(model, daemon, **options):
    config = encoder_connector(socket=daemon.socket)
    with engine(model, ec_transfer_config=config, skip_mm_profiling=True, **options) as llm:
        yield Asker(llm)


@pytest.fixture(scope="module")
def expected(qwen):
    """By an engine that has the plug-in installed, and has not chosen it."""
    with engine(qwen, skip_mm_profiling=True) as llm:
        asker = Asker(llm)
        tokens = [asker.tokens(about_image(seed)) for seed in IMAGES]
    assert len(set(map(tuple, tokens))) == len(asker.encoded) == len(IMAGES)
    return tokens


def test_a_second_engine_does_not_encode(qwen, daemon, client, expected):
    with sharing(qwen, daemon) as first:
        assert [first.tokens(about_image(seed)) for seed in IMAGES] == expected
    assert len(client.list("encoder/")) == len(IMAGES)
    assert client.stats()["evictable_bytes"] == client.stats()["sealed_bytes"]
    daemon.restart()

    with sharing(qwen, daemon) as second:
        assert [second.tokens(about_image(seed)) for seed in IMAGES] == expected
        assert second.encoded == []

        with removing_at_random(client):
            for seed in random.Random(0).choices(IMAGES, k=60):
                assert second.tokens(about_image(seed)) == expected[seed]
        assert 0 < len(second.encoded) < 60


@contextlib.contextmanager
def removing_at_random(client):
    done, rng = threading.Event(), random.Random(1)

    def remove():
        while not done.wait(0.1):
            client.remove(rng.choice(client.list() or ["none"]), missing_ok=True)

    thread = threading.Thread(target=remove)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def test_an_entry_that_goes_between_scheduler_and_worker(qwen, daemon, client, expected, monkeypatch):
    from shmtensor.vllm.encoder_cache import ShmtensorEncoderCache

    load = ShmtensorEncoderCache.start_load_caches

    def remove_and_load(*arguments):
        for key in client.list():
            client.remove(key)
        load(*arguments)

    with sharing(qwen, daemon) as asker:
        asker.tokens(about_image(0))
        eventually(client.list)
        monkeypatch.setattr(ShmtensorEncoderCache, "start_load_caches", remove_and_load)
        assert asker.tokens(about_image(0)) == expected[0]
        assert len(asker.encoded) == 1 and client.list() == []


def test_a_clients_uuid_never_gives_another_image(qwen, daemon, client, expected):
    with sharing(qwen, daemon) as asker:
        for seed, uuid in enumerate(["mine", "mine", "f" * 64, "f" * 64]):
            assert asker.tokens(about_image(seed, uuid=uuid)) == expected[seed]
        assert len(asker.encoded) == 4
        eventually(lambda: len(client.list()) == 4)
        # They are shared by their content, under whatever name.
        assert asker.tokens(about_image(0, uuid="other")) == expected[0]
        assert asker.tokens(about_image(1)) == expected[1]
        assert len(asker.encoded) == 4


def test_it_shares_with_vllms_caches_off(qwen, daemon, client, expected):
    with sharing(qwen, daemon, mm_processor_cache_gb=0, enable_prefix_caching=False) as asker:
        assert asker.tokens(about_image(1)) == expected[1]
        eventually(client.list)
        assert asker.tokens(about_image(2)) == expected[2]
        assert asker.tokens(about_image(1)) == expected[1]
        assert len(asker.encoded) == 2


def reverse_rows(model):
    """Through `data`, which leaves no trace, and so that no plain sum changes."""
    weight = model.visual.merger.mlp[2].weight.data
    weight.copy_(weight.flip(0))


def reload_other_weights(llm, other):
    llm.collective_rpc("reload_weights", kwargs={"weights_path": other})


def change_in_a_worker(llm, other):
    llm.apply_model(reverse_rows)


def change_behind_the_engine(llm, other):
    """As a trainer in the same process does."""
    reverse_rows(llm.llm_engine.model_executor.driver_worker.get_model())


def test_changed_weights_get_no_old_outputs_and_leave_none(qwen, daemon, client, expected, tmp_path):
    other = tiny_models.qwen_vl(tmp_path, 1, min_pixels=3136, max_pixels=20_000)
    updates = [change_in_a_worker, reload_other_weights, change_behind_the_engine]

    def answers_while_training(asker):
        answers = [asker.tokens(about_image(0))]
        for update in updates:
            update(asker.llm, other)
            answers += [asker.tokens(about_image(seed)) for seed in (0, 1)]
        return answers

    with engine(qwen, skip_mm_profiling=True) as llm:
        stock = answers_while_training(Asker(llm))
    assert len(set(map(tuple, stock))) == len(stock)
    with sharing(qwen, daemon) as trained:
        assert answers_while_training(trained) == stock
    with sharing(qwen, daemon) as second:
        assert second.tokens(about_image(1)) == expected[1]
        # The same updates lead to the same weights, so the first engine's outputs are right for it.
        assert answers_while_training(second) == stock
        assert len(second.encoded) == 1


@pytest.mark.parametrize("enabled", [False, True])
def test_clients_send_embeddings_only_with_vllms_flag(qwen, daemon, enabled):
    image = {"image_embeds": torch.ones(4, 64), "image_grid_thw": torch.tensor([[1, 4, 4]])}
    prompt = {"prompt": "<|vision_start|><|image_pad|><|vision_end|>", "multi_modal_data": {"image": image}}
    refusal = contextlib.nullcontext() if enabled else pytest.raises(Exception, match="--enable-mm-embeds")
    with sharing(qwen, daemon, enable_mm_embeds=enabled) as asker, refusal:
        (output,) = asker.llm.generate(prompt, SamplingParams(temperature=0, max_tokens=1), use_tqdm=False)
        assert len(output.prompt_token_ids) == 6


def test_a_release_that_hides_weight_updates_shares_nothing(
    qwen, daemon, client, expected, monkeypatch, warnings
):
    monkeypatch.delattr("vllm.v1.engine.core.EngineCore.wake_up")
    monkeypatch.setattr(_private, "WEIGHTS", dataclasses.replace(_private.WEIGHTS))
    with sharing(qwen, daemon) as asker:
        assert [asker.tokens(about_image(0)) for _ in range(2)] == [expected[0]] * 2
        assert len(asker.encoded) == 2
    (warning,) = warnings
    assert "EngineCore.wake_up" in warning and client.list() == []


def test_other_weights_and_other_types_share_nothing(daemon, client, tmp_path):
    for count, (seed, dtype) in enumerate([(0, "bfloat16"), (None, "float32"), (1, "bfloat16")], 1):
        if seed is not None:
            tiny_models.qwen_vl(tmp_path, seed)
        with sharing(str(tmp_path), daemon, dtype=dtype) as asker:
            asker.tokens(about_image(0))
            assert len(asker.encoded) == 1
        assert len({key.split("/")[1] for key in client.list()}) == count


def test_a_hub_model_goes_by_its_revision(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    cached = tmp_path / "models--some--model"
    for file, text in {"refs/main": "1" * 40, f"snapshots/{'1' * 40}/config.json": "{}"}.items():
        (cached / file).parent.mkdir(parents=True)
        (cached / file).write_text(text)
    assert _encoder_keys._files_of(SimpleNamespace(model="some/model", revision=None)) == [
        "some/model",
        "1" * 40,
    ]
    with pytest.raises(shmtensor.Unsupported, match="revision"):
        _encoder_keys._files_of(SimpleNamespace(model="some/model", revision="other"))
