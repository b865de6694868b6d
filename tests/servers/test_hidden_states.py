"""Hidden states from a real vLLM: beside its own connector's, into speculators, and under faults."""

import argparse
import contextlib
import json
import random
import subprocess
import sys
import time
from unittest import mock

import datasets
import pytest
import requests
import safetensors.torch
import torch
from hs_connectors import FileTransfer, HiddenStatesBackend
from speculators.train.data import ArrowDataset
from vllm import SamplingParams
from vllm.distributed.kv_transfer.kv_connector.v1 import example_hidden_states_connector as stock
from vllm.v1.attention.backends.cpu_attn import CPUAttentionBackend

import shmtensor
import shmtensor.speculators
from servers import faults
from servers.engines import EXTRACTING, engine, hidden_states_connector, serving
from support.processes import eventually, script


def prompt(length, seed=0):
    return random.Random(seed).choices(range(256), k=length)


def generate(llm, prompts, max_tokens=1, **transfer):
    sampling = SamplingParams(
        temperature=0, max_tokens=max_tokens, ignore_eos=True, extra_args={"kv_transfer_params": transfer}
    )
    return llm.generate([{"prompt_token_ids": ids} for ids in prompts], sampling, use_tqdm=False)


@contextlib.contextmanager
def stock_engine(model, folder, **options):
    """Gives a generate() that returns the files' tensors. The connector is written for CUDA's streams."""
    unpinned, done = torch.empty_like, mock.Mock(**{"query.return_value": True})
    config = hidden_states_connector("ExampleHiddenStatesConnector", shared_storage_path=str(folder))

    def through_files(prompts, **keywords):
        with (
            mock.patch("torch.empty_like", lambda *given, pin_memory=False, **more: unpinned(*given, **more)),
            mock.patch("torch.cuda.Event", lambda: done),
        ):
            outputs = generate(llm, prompts, **keywords)
            while llm.llm_engine.engine_core.engine_core.scheduler.has_requests():
                llm.llm_engine.step()
        return [
            stock.load_hidden_states(output.kv_transfer_params["hidden_states_path"]) for output in outputs
        ]

    with engine(model, speculative_config=EXTRACTING, kv_transfer_config=config, **options) as llm:
        yield through_files


def assert_same(ours, theirs):
    torch.testing.assert_close(ours, theirs, rtol=0, atol=0)


@pytest.mark.parametrize("placement", ["pool", "named"])
def test_they_equal_the_stock_connectors(llama, daemon, client, tmp_path, placement):
    options = {"max_num_batched_tokens": 192, "max_num_seqs": 4, "enable_prefix_caching": True}
    rounds = [
        ([prompt(1)], {}),
        ([prompt(700, 1)], {}),  # in chunks
        ([prompt(700, 1)[:600] + prompt(40)], {}),  # from the prefix cache
        ([prompt(length, length) for length in (128, 5, 256, 300, 129, 77)], {}),
        ([prompt(125, 2), prompt(9, 3)], {"max_tokens": 6, "include_output_tokens": True}),
    ]
    with stock_engine(llama, tmp_path, **options) as through_files:
        expected = [sample for prompts, keywords in rounds for sample in through_files(prompts, **keywords)]
    assert expected[1]["hidden_states"].shape == (700, 4, 64) and len(expected[-1]["token_ids"]) == 14

    config = hidden_states_connector(socket=daemon.socket, placement=placement)
    with engine(llama, speculative_config=EXTRACTING, kv_transfer_config=config, **options) as llm:
        outputs = [output for prompts, keywords in rounds for output in generate(llm, prompts, **keywords)]
        assert outputs[2].num_cached_tokens > 0
        taken = [client.take(output.kv_transfer_params["handle"], timeout=30) for output in outputs]
    assert_same([sample.torch() for sample in taken], expected)
    assert {sample.placement for sample in taken} == {placement} and client.list() == []


def test_a_kernel_with_smaller_blocks_than_the_scheduler(llama, daemon, client, monkeypatch):
    """As FlashInfer has with --block-size 128. vLLM's own connector refuses to start then."""
    config = hidden_states_connector(socket=daemon.socket)

    def samples():
        with engine(llama, speculative_config=EXTRACTING, kv_transfer_config=config, block_size=128) as llm:
            outputs = generate(llm, [prompt(length, length) for length in (300, 33, 128)])
            return [client.take(output.kv_transfer_params["handle"], 30).torch() for output in outputs]

    expected = samples()
    monkeypatch.setattr(CPUAttentionBackend, "get_supported_kernel_block_sizes", lambda *_, **__: [32])
    assert_same(samples(), expected)


def first_word_of(output):
    """A stop string: the first character after the second that is one token."""
    return next(character for character in output[2:] if character.isascii())


def test_stop_strings_and_samples_in_an_offline_engine(llama, daemon, client):
    def complete(samples=1, **more):
        extra = {"kv_transfer_params": {"include_output_tokens": True}}
        sampling = SamplingParams(temperature=0, max_tokens=12, ignore_eos=True, extra_args=extra, **more)
        sampling.n, sampling.skip_clone = samples, True  # greedy ones, which the constructor refuses
        return llm.generate({"prompt_token_ids": prompt(20)}, sampling, use_tqdm=False)[0]

    config = hidden_states_connector(socket=daemon.socket)
    with engine(llama, speculative_config=EXTRACTING, kv_transfer_config=config) as llm:
        whole = complete()
        expected = client.take(whole.kv_transfer_params["handle"], 30).torch()
        stopped = complete(3, stop=first_word_of(whole.outputs[0].text))
        assert stopped.kv_transfer_params["handle"] == stopped.kv_transfer_params["handles"][0]
        for choice, handle in zip(stopped.outputs, stopped.kv_transfer_params["handles"], strict=True):
            assert choice.finish_reason == "stop" and len(choice.token_ids) < 12
            length = 20 + len(choice.token_ids) - 1
            sample = client.take(handle, 30).torch()
            assert_same(sample["token_ids"], expected["token_ids"][:length])
            # A batch of three rounds otherwise than one of one.
            torch.testing.assert_close(
                sample["hidden_states"], expected["hidden_states"][:length], rtol=0.05, atol=2
            )
    assert client.list() == []

    with engine(llama) as llm:
        assert complete().kv_transfer_params is None


@pytest.fixture(scope="module")
def server(llama, lasting_daemon, tmp_path_factory):
    """Its worker is a process of its own."""
    with serving(
        llama,
        tmp_path_factory.mktemp("server") / "log",
        speculative_config=EXTRACTING,
        kv_transfer_config=hidden_states_connector(socket=lasting_daemon.socket, timeout=0.5, ttl=20),
        distributed_executor_backend="mp",
        max_num_seqs=1,
        chat_template="{% for message in messages %}{{ message.content }}{% endfor %}",
        override_generation_config={"temperature": 0},  # speculators names none, and only greedy works here
    ) as running:
        (warning,) = running.warnings()
        assert lasting_daemon.socket in warning
        lasting_daemon.start()
        yield running


def ask(server, token_ids):
    return server.post("/v1/completions", prompt=token_ids, max_tokens=1)["kv_transfer_params"]


def assert_serves_and_holds_nothing(server, daemon):
    client = daemon.client()
    reply = eventually(lambda: "error" not in (reply := ask(server, prompt(50))) and reply)
    assert list(reply) == ["handle"]
    assert client.take(reply["handle"], timeout=30)["token_ids"].numpy().tolist() == prompt(50)
    assert client.list("hidden-states/") == []
    eventually(lambda: client.stats()["reserved_bytes"] == 0)
    eventually(lambda: blocks_are_free(requests.get(server.url + "/metrics").text))


def blocks_are_free(metrics):
    return any(
        line.startswith("vllm:kv_cache_usage_perc") and line.endswith(" 0.0") for line in metrics.splitlines()
    )


def tokens_under(daemon, *handles):
    return [daemon.client().take(handle, timeout=30)["token_ids"].numpy().tolist() for handle in handles]


@pytest.mark.parametrize("stream", [False, True])
def test_a_stop_string_gives_a_handle(server, lasting_daemon, stream):
    body = {"prompt": prompt(20), "kv_transfer_params": {"include_output_tokens": True}, "ignore_eos": True}
    whole = server.post("/v1/completions", **body, max_tokens=12, return_token_ids=True)
    (tokens,) = tokens_under(lasting_daemon, whole["kv_transfer_params"]["handle"])

    body |= {"stop": first_word_of(whole["choices"][0]["text"]), "max_tokens": 500, "stream": stream}
    body |= {"stream_options": {"continuous_usage_stats": True, "include_usage": True}} if stream else {}
    text = requests.post(server.url + "/v1/completions", json=body).text
    replies = [
        json.loads(line.removeprefix("data: ")) for line in text.splitlines() if "finish_reason" in line
    ]
    assert replies[-1]["choices"][0]["stop_reason"] == body["stop"]
    length = replies[-1]["usage"]["total_tokens"] - 1
    assert tokens_under(lasting_daemon, replies[-1]["kv_transfer_params"]["handle"]) == [tokens[:length]]
    assert_serves_and_holds_nothing(server, lasting_daemon)


@pytest.mark.parametrize("samples", [1, 2])
def test_each_choice_has_a_handle(server, lasting_daemon, samples):
    prompts = [prompt(length, length) for length in (30, 5, 17)]
    reply = server.post("/v1/completions", prompt=prompts, max_tokens=1, n=samples, temperature=samples - 1)
    handles = reply["kv_transfer_params"]["handles"]
    assert reply["kv_transfer_params"] == {"handle": handles[0], "handles": handles}
    assert tokens_under(lasting_daemon, *handles) == [ids for ids in prompts for _ in range(samples)]
    assert_serves_and_holds_nothing(server, lasting_daemon)


def test_a_batch_of_chats_has_handles(server, lasting_daemon):
    chats = [[{"role": "user", "content": text}] for text in ("one", "three")]
    reply = server.post("/v1/chat/completions/batch", messages=chats, max_tokens=1)
    assert list(map(len, tokens_under(lasting_daemon, *reply["kv_transfer_params"]["handles"]))) == [3, 5]
    assert_serves_and_holds_nothing(server, lasting_daemon)


def test_a_beam_search_says_that_it_has_none_and_leaves_nothing(server, lasting_daemon):
    reply = server.post("/v1/completions", prompt=prompt(9), max_tokens=2, use_beam_search=True)
    assert "no hidden states" in reply["kv_transfer_params"]["error"]
    assert_serves_and_holds_nothing(server, lasting_daemon)


def test_a_client_cannot_choose_its_key(server, lasting_daemon):
    body = {
        "prompt": prompt(9),
        "max_tokens": 1,
        "vllm_xargs": {"shmtensor_name": "a", "shmtensor_node": "b"},
    }
    first, second = (server.post("/v1/completions", **body)["kv_transfer_params"] for _ in range(2))
    assert list(first) == ["handle"]
    assert tokens_under(lasting_daemon, first["handle"], second["handle"]) == [prompt(9)] * 2


def test_speculators_batches_equal_the_file_backends(llama, server, lasting_daemon, tmp_path):
    prompts = [prompt(length, length) for length in (40, 200, 130, 64, 17, 333)]
    rows = [{"input_ids": ids, "loss_mask": [1] * len(ids), "seq_len": len(ids)} for ids in prompts]
    datasets.Dataset.from_list(rows).with_format("torch").save_to_disk(tmp_path / "data")
    with stock_engine(llama, tmp_path, max_num_seqs=1) as through_files:
        for index, sample in enumerate(through_files(prompts)):
            safetensors.torch.save_file(sample, tmp_path / f"hs_{index}.safetensors")

    backend, parser = HiddenStatesBackend.registry["shmtensor"], argparse.ArgumentParser()
    backend.add_train_args(parser)
    arguments = parser.parse_args(["--shmtensor-socket", lasting_daemon.socket])
    assert backend.build_kv_transfer_config(arguments) == hidden_states_connector(
        socket=lasting_daemon.socket
    )

    def batches(transfer):
        dataset = ArrowDataset(512, tmp_path / "data", transfer, server.url + "/v1")
        return list(
            torch.utils.data.DataLoader(dataset, batch_size=2, num_workers=2, collate_fn=list, timeout=200)
        )

    expected = batches(FileTransfer(tmp_path))
    assert expected[0][1]["hidden_states"].shape == (200, 3 * 64)
    assert_same(batches(backend.from_train_args(arguments, "")), expected)
    assert_serves_and_holds_nothing(server, lasting_daemon)


def test_the_launcher_gives_the_trainer_our_backend():
    printed = subprocess.check_output([sys.executable, "-m", "shmtensor.speculators", "--help"], text=True)
    assert "--shmtensor-timeout" in printed and "--hidden-states-backend" in printed


def test_a_reader_learns_that_the_pool_was_full(server, lasting_daemon):
    misses = server.counts("hidden_states")["miss"]
    with faults.full(lasting_daemon), pytest.raises(shmtensor.Aborted, match="cannot reserve"):
        lasting_daemon.client().take(ask(server, prompt(300))["handle"], timeout=30)
    eventually(lambda: server.counts("hidden_states")["miss"] == misses + 1)
    assert_serves_and_holds_nothing(server, lasting_daemon)


@pytest.mark.parametrize("fault", [faults.stopped, faults.killed, faults.purged])
def test_the_reply_says_that_the_daemon_is_away(server, lasting_daemon, fault):
    started, warned = time.monotonic(), len(server.warnings())
    with fault(lasting_daemon):
        replies = [ask(server, prompt(900, seed)) for seed in range(5)]
    assert len(server.warnings()) - warned <= 2 * (
        1 + (time.monotonic() - started) // 60
    )  # scheduler and worker
    for reply in replies:
        assert lasting_daemon.socket in reply["error"]
        with pytest.raises(shmtensor.Aborted, match="daemon"):
            lasting_daemon.client().get(reply["handle"], timeout=30)
        with pytest.raises(shmtensor.Aborted, match="could not deliver"):
            shmtensor.speculators.ShmtensorTransfer(lasting_daemon.socket).get_generated(reply)
    assert_serves_and_holds_nothing(server, lasting_daemon)


def test_a_daemon_that_dies_after_the_reply(server, lasting_daemon):
    with faults.full(lasting_daemon):  # which keeps the writer waiting
        reply = ask(server, prompt(300))
        with faults.killed(lasting_daemon):
            time.sleep(3)
        with pytest.raises(shmtensor.Aborted, match="the writer of"):
            lasting_daemon.client().take(reply["handle"], timeout=30)
    assert_serves_and_holds_nothing(server, lasting_daemon)


def test_a_killed_reader_leaves_nothing_beyond_the_ttl(server, lasting_daemon):
    code = "held = shmtensor.Client(sys.argv[1]).get(sys.argv[2], 30); print('held'); time.sleep(99)"
    with script(code, lasting_daemon.socket, ask(server, prompt(99))["handle"]) as reader:
        assert reader.stdout.readline() == "held\n"
    client = lasting_daemon.client()
    eventually(lambda: client.list("hidden-states/") == [], 60)
    assert_serves_and_holds_nothing(server, lasting_daemon)


@pytest.mark.parametrize("stop", [[], ["a string that never comes"]])
def test_an_aborted_request_leaves_nothing(server, lasting_daemon, stop):
    body = {"prompt": prompt(20), "max_tokens": 2000, "ignore_eos": True, "temperature": 0, "stream": True}
    with requests.post(server.url + "/v1/completions", json=body | {"stop": stop}, stream=True) as reply:
        assert next(reply.iter_lines()).startswith(b"data:")
    assert_serves_and_holds_nothing(server, lasting_daemon)
