"""A reader gets what SGLang's own reply has, bit for bit, on each route."""

import openai
import pytest
import requests
import torch

import shmtensor
from support.processes import eventually
from tests.sglang import calls
from tests.sglang.calls import ASK, body, followed, handle_in, prompt, sampling, stock_rows, streamed, taken
from tests.sglang.server import serving

NODE = "127.0.0.1:7421"  # only repeated in replies


@pytest.fixture(scope="module")
def server(tmp_path_factory, lasting_daemon):
    folder = tmp_path_factory.mktemp("llama")
    # Without pickle, SGLang checks the types of all that its processes exchange.
    variables = calls.plug_in(lasting_daemon.start(), node=NODE, timeout=1) | {"SGLANG_USE_PICKLE_IPC": "0"}
    with serving(
        calls.llama(folder), folder / "log", variables, enable_metrics=True, **calls.FULL
    ) as running:
        yield running


@pytest.fixture
def client(server, lasting_daemon):
    with lasting_daemon.client() as connected:
        yield connected
        try:
            eventually(lambda: connected.stats()["reserved_bytes"] == 0)
        finally:
            for key in connected.list():  # or the next tests fail too
                connected.remove(key)


def stock(server, **given):
    """With nothing cached, where SGLang's own reply is whole."""
    calls.flush_cache(server)
    return server.post("/generate", **given)


def assert_same(states, output):
    assert states.dtype == torch.bfloat16 and states.shape[1:] == (1, 64)
    assert torch.equal(states[:, 0].float(), stock_rows(output))


@pytest.mark.parametrize("length, new_tokens", [(1, 1), (300, 1), (37, 70)])
def test_prefill_and_decode(server, client, length, new_tokens):
    ids, counts = prompt(length), server.counts("hidden_states")
    expected = stock(server, **body(ids, new_tokens, asks=False))
    output = server.post("/generate", **body(ids, new_tokens, rid=f"mine-{length}"))
    assert set(handle_in(output)) == {"handle", "node"} and handle_in(output)["node"] == NODE
    assert client.get(handle_in(output)["handle"], timeout=60).meta == {"request_id": f"mine-{length}"}
    states, token_ids = taken(client, handle_in(output))
    assert_same(states, expected)
    assert token_ids == ids + expected["output_ids"][:-1] and output["text"] == expected["text"]
    eventually(lambda: server.counts("hidden_states") - counts == {"hit": 1})


def test_a_prompt_alone(server, client):
    ids = prompt(20)
    expected = stock(server, **body(ids, 1, asks=False))
    states, token_ids = taken(client, handle_in(server.post("/generate", **body(ids, 0))))
    assert_same(states, expected)
    assert token_ids == ids


def test_one_batch_of_requests_that_ask_and_that_do_not(server, client):
    prompts, new_tokens, asks = [prompt(n) for n in (5, 90, 33, 1)], (9, 3, 12, 6), (True, False, True, True)
    given = {"input_ids": prompts, "return_hidden_states": True}
    expected = stock(server, **given, sampling_params=[sampling(n, False) for n in new_tokens])
    outputs = stock(server, **given, sampling_params=list(map(sampling, new_tokens, asks)))
    assert server.log.read_text().count("#new-seq: 4, #new-token: 129") == 2
    for output, usual, has_asked in zip(outputs, expected, asks, strict=True):
        if has_asked:
            assert_same(taken(client, handle_in(output))[0], usual)
        else:
            assert handle_in(output) == handle_in(usual) and "shmtensor" not in str(output)


def test_a_prompt_that_is_in_the_prefix_cache(server, client):
    ids = prompt(100)
    expected = stock(server, **body(ids, 4, asks=False))
    assert len(stock_rows(server.post("/generate", **body(ids, 4, asks=False)))) == 4  # of 103
    assert_same(taken(client, handle_in(server.post("/generate", **body(ids, 4))))[0], expected)


def test_a_request_for_a_handle_fills_the_prefix_cache_for_others(server, client):
    ids = prompt(100)
    taken(client, handle_in(server.post("/generate", **body(ids, 1))))
    assert server.post("/generate", **body(ids, 1, asks=False))["meta_info"]["cached_tokens"] == 99


def test_a_stop_token_ends_the_rows(server, client):
    ids = prompt(10)
    generated = stock(server, **body(ids, 8, asks=False))["output_ids"]
    stops = {"ignore_eos": False, "stop_token_ids": [generated[4]]}
    expected = stock(server, **body(ids, 8, sampling_params=sampling(8, False, **stops)))
    output = server.post("/generate", **body(ids, 8, sampling_params=sampling(8, **stops)))
    assert output["meta_info"]["finish_reason"]["type"] == "stop"
    assert_same(taken(client, handle_in(output))[0], expected)


def test_a_stream_has_rows_before_its_request_ends(server, client):
    ids = prompt(25)
    expected = stock(server, **body(ids, 400, asks=False))
    with streamed(server, "/generate", **body(ids, 400)) as events:
        reply = handle_in(next(events))
        follower = client.follow(reply["handle"], timeout=60)
        first = next(follower).torch()
        assert 25 <= len(first) < 424 and follower.meta["prompt_tokens"] == 25
        assert all(handle_in(event) == reply for event in events)
    assert_same(torch.cat([first, *(rows.torch() for rows in follower)]), expected)
    assert_same(client.take(reply["handle"])["rows"].torch(), expected)


def create(server, route, **more):
    api = openai.OpenAI(base_url=server.url + "/v1", api_key="none")
    extra = {"return_hidden_states": True, "ignore_eos": True, "custom_params": ASK} | more.pop("extra", {})
    given = {"model": "default", "max_tokens": 6, "temperature": 0, "extra_body": extra} | more
    if route == "chat":
        return api.chat.completions.create(messages=[{"role": "user", "content": "Hello"}], **given)
    return api.completions.create(**{"prompt": "Hello:"} | given)


@pytest.fixture
def hello(server):
    return stock(server, text="Hello:", sampling_params=sampling(6, False), return_hidden_states=True)


@pytest.mark.parametrize("route", ["chat", "completion"])
def test_openai_routes(server, client, hello, route):
    assert_same(taken(client, create(server, route).choices[0].hidden_states)[0], hello)
    calls.flush_cache(server)
    usual = create(server, route, extra={"custom_params": {"shmtensor": False}})
    assert usual.choices[0].hidden_states == handle_in(hello)[-1]


@pytest.mark.parametrize("route", ["chat", "completion"])
def test_openai_streams_give_the_handle_first_and_once(server, client, hello, route):
    choices = [chunk.choices[0] for chunk in create(server, route, stream=True)]
    parts = [choice.delta if route == "chat" else choice for choice in choices]
    assert_same(followed(client, parts[0].hidden_states), hello)
    assert not any(hasattr(part, "hidden_states") for part in parts[1:])
    assert (
        "".join(getattr(part, "text", None) or getattr(part, "content", None) or "" for part in parts)
        == hello["text"]
    )
    assert choices[-1].finish_reason == "length"


@pytest.mark.parametrize("new_tokens", [1, 5])
def test_only_the_last_row(server, client, new_tokens):
    ids = prompt(30)

    def ask(asks, **more):
        calls.flush_cache(server)
        extra = {
            "return_hidden_states": "last",
            "return_token_ids": True,
            "custom_params": {"shmtensor": asks},
        }
        return create(server, "completion", prompt=ids, max_tokens=new_tokens, extra=extra, **more)

    expected = ask(False).choices[0]
    states, token_ids = taken(client, ask(True).choices[0].hidden_states)
    assert states.tolist() == [[expected.hidden_states]] and token_ids == (ids + expected.token_ids)[-2:-1]
    first, *_ = ask(True, stream=True)
    assert torch.equal(followed(client, first.choices[0].hidden_states), states)


def test_each_sample_of_each_prompt_has_its_own_object(server, client):
    prompts = [prompt(7), prompt(11)]
    given = {"prompt": prompts, "n": 3, "temperature": 2, "extra": {"return_token_ids": True}}
    for choice in create(server, "completion", **given).choices:
        states, token_ids = taken(client, choice.hidden_states)
        assert token_ids == prompts[choice.index // 3] + choice.token_ids[:-1] and len(states) == len(
            token_ids
        )
    choices = [chunk.choices[0] for chunk in create(server, "completion", stream=True, **given)]
    handles = [choice for choice in choices if hasattr(choice, "hidden_states")]
    lengths = {choice.index: len(followed(client, choice.hidden_states)) for choice in handles}
    assert lengths == {0: 12, 1: 12, 2: 12, 3: 16, 4: 16, 5: 16}


@pytest.mark.parametrize(
    "change, words",
    [
        ({"return_hidden_states": False}, "needs return_hidden_states"),
        ({"sampling_params": {"custom_params": {"shmtensor": {"prefix": "mine"}}}}, "true or false"),
        ({"sampling_params": sampling(0, n=2)}, "at least one new token"),
        ({"input_ids": None, "input_embeds": [[0.0] * 64]}, "not input_embeds"),
    ],
)
def test_wrong_requests_are_refused(server, change, words):
    reply = requests.post(server.url + "/generate", json=body([1, 2], 1) | change, timeout=60)
    assert reply.status_code == 400 and words in reply.text


@pytest.mark.parametrize("is_stream", [False, True])
def test_with_a_full_pool_the_reader_learns_why(server, client, is_stream):
    counts = server.counts("hidden_states")
    with client.create("ballast", {"bytes": ((client.stats()["capacity_bytes"] - 8192,), "uint8")}) as draft:
        with pytest.raises(shmtensor.Aborted, match="give the daemon more memory"):
            if is_stream:
                with streamed(server, "/generate", **body(prompt(500), 2)) as events:
                    followed(client, handle_in(list(events)[-1]))
            else:
                taken(client, handle_in(server.post("/generate", **body(prompt(500), 2))))
        draft.abort()
    eventually(lambda: server.counts("hidden_states") - counts == {"miss": 1})


def test_without_a_daemon_the_reply_says_so_and_the_server_recovers(server, client, lasting_daemon):
    lasting_daemon.stop()
    try:
        output = server.post("/generate", **body(prompt(5), 2))
    finally:
        lasting_daemon.start()
    assert list(handle_in(output)) == ["error"] and len(output["output_ids"]) == 2
    assert any("hidden states are not delivered" in line for line in server.warnings())

    def handle():
        reply = handle_in(server.post("/generate", **body(prompt(5), 2)))
        return "handle" in reply and reply

    assert len(taken(client, eventually(handle))[0]) == 6
