"""With chunked prefill, retractions and cached prefixes, each token's row is there once."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from tests.sglang import calls
from tests.sglang.calls import body, followed, handle_in, prompt, stock_rows, streamed, taken
from tests.sglang.environment import IS_ON_GPU
from tests.sglang.server import serving

# So that other batches round the rows only a little differently. The kernels for GPUs have no float32.
DTYPE, TOLERANCE = ("float16", 5e-2) if IS_ON_GPU else ("float32", 1e-3)
LAYERS = {"enable_return_aux_hidden_states": True, "speculative_algorithm": "EAGLE3", "dtype": DTYPE}
HARD = {"chunked_prefill_size": 32, "enable_mixed_chunk": True}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return calls.llama(tmp_path_factory.mktemp("llama"), layers=8, dtype=torch.float32, initializer_range=0.1)


@pytest.fixture(scope="module")
def plain(model, tmp_path_factory):
    """Without the variable."""
    log = tmp_path_factory.mktemp("plain") / "log"
    with serving(model, log, disable_radix_cache=True, **calls.FULL, **LAYERS) as running:
        yield running


@pytest.fixture(scope="module", params=["overlapped", "step by step"])
def server(request, model, lasting_daemon, tmp_path_factory):
    """It retracts a request at every seventh step."""
    if lasting_daemon.process is None:
        lasting_daemon.start()
    variables = calls.plug_in(lasting_daemon) | {
        "SGLANG_TEST_RETRACT": "1",
        "SGLANG_TEST_RETRACT_INTERVAL": "7",
    }
    flags = (
        calls.FULL
        | LAYERS
        | HARD
        | ({} if request.param == "overlapped" else {"disable_overlap_schedule": True})
    )
    with serving(model, tmp_path_factory.mktemp("hard") / "log", variables, **flags) as running:
        yield running


@pytest.fixture
def client(server, lasting_daemon):
    with lasting_daemon.client() as connected:
        yield connected


def assert_agrees(plain, states, token_ids):
    expected = stock_rows(plain.post("/generate", **body(token_ids, 1, asks=False)))
    assert states.shape == (len(token_ids), 3, 64)
    torch.testing.assert_close(states.flatten(1).float(), expected, rtol=TOLERANCE, atol=TOLERANCE)


def test_without_the_variable_a_request_for_a_handle_gets_lists(plain):
    assert stock_rows(plain.post("/generate", **body(prompt(5), 2))).shape == (6, 3 * 64)


@pytest.mark.parametrize("length", [32, 33, 96, 150])
def test_chunked_prefill(plain, server, client, length):
    ids = prompt(length)
    calls.flush_cache(server)
    usual = stock_rows(server.post("/generate", **body(prompt(length), 1, asks=False)))
    assert len(usual) == (length - 1) % 32 + 1  # only the last chunk
    states, token_ids = taken(client, handle_in(server.post("/generate", **body(ids, 3))))
    assert token_ids[:-2] == ids
    assert_agrees(plain, states, token_ids)


def test_a_cached_prefix(plain, server, client):
    shared = prompt(70)
    server.post("/generate", **body(shared, 1, asks=False))
    assert (
        server.post("/generate", **body(shared + prompt(9), 1, asks=False))["meta_info"]["cached_tokens"]
        == 70
    )
    assert_agrees(plain, *taken(client, handle_in(server.post("/generate", **body(shared + prompt(9), 3)))))


@pytest.mark.parametrize("is_stream", [False, True])
def test_retracted_requests(plain, server, client, is_stream):
    def ask(ids):
        if is_stream:
            with streamed(server, "/generate", **body(ids, 40)) as events:
                output = list(events)[-1]
            states = followed(client, handle_in(output))
        else:
            output = server.post("/generate", **body(ids, 40))
            states, token_ids = taken(client, handle_in(output))
            assert token_ids == ids + output["output_ids"][:-1]
        assert_agrees(plain, states, ids + output["output_ids"][:-1])
        return output["meta_info"]["num_retractions"]

    with ThreadPoolExecutor(6) as threads:
        assert sum(threads.map(ask, map(prompt, (3, 20, 31, 50, 75, 110)))) >= 3
