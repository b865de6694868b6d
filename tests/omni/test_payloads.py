"""Whatever the stages exchange comes back as from vllm-omni's own connector."""

import time

import pytest
import torch

from omni.payloads import KINDS, described, noise
from omni.pools import empties, new_name, payloads_in
from omni.stages import STOCK, Bare, ours


def put_kind(connector, key, kind):
    return connector.put("0", "1", key, KINDS[kind]())[0]


@pytest.mark.parametrize("kind", KINDS)
def test_a_payload_equals_that_of_the_stock_connector(start_daemon, start, kind):
    daemon, key, results = start_daemon(capacity="128M"), f"{new_name()}_0_0", []
    for spec in STOCK, ours(daemon):
        sender, receiver = start(Bare, spec), start(Bare, spec, 1)
        assert receiver.get(key) is None
        assert sender.run(put_kind, key, kind)
        results.append(receiver.get(key))
        assert receiver.get(key) is None
    assert results[0] is not None and results[1] == results[0]
    assert sender.warnings() == receiver.warnings() == []


def test_large_tensors_lie_in_the_pool_in_their_own_type(daemon, client, start):
    assert start(Bare, ours(daemon)).run(put_kind, "r_0_0", "a struct")
    found = client.get("omni/payload/r_0_0")
    shapes = [(tensor.dtype, tensor.shape) for name, tensor in found.items() if name != "rest"]
    assert shapes == [("bfloat16", (700, 2048)), ("bfloat16", (40, 2048)), ("bfloat16", (64, 1024))]
    assert described(found["0"].torch()) == described(noise(700, 2048))
    assert found["rest"].nbytes < 64 << 10


def get_and_change(connector, key):
    connector.kept, size = connector.get("0", "1", key)
    connector.kept["states"].zero_()
    return size


def test_the_receiver_owns_what_it_gets(daemon, start):
    sender, receiver = start(Bare, ours(daemon)), start(Bare, ours(daemon), 1)
    assert sender.put("whole", {"states": noise(100, 2048)})
    size = receiver.run(get_and_change, "whole")
    assert 409_600 < size < 410_000
    assert sender.health() == {
        "status": "healthy",
        "puts": 1,
        "gets": 0,
        "bytes_transferred": size,
        "errors": 0,
    }
    assert receiver.health()["gets"] == 1
    assert empties(daemon)


def test_a_second_put_of_a_key_replaces_the_first(daemon, start):
    sender, receiver = start(Bare, ours(daemon)), start(Bare, ours(daemon), 1)
    for key in "whole", "r_0_0", "r_0_1":
        assert sender.put(key, 1) and sender.put(key, 2)
        assert receiver.get(key) == described(2)


def test_cleanup_removes_exactly_its_key(daemon, start):
    sender = start(Bare, ours(daemon))
    for key in "r_0_0", "r_0_1", "r_0_10", "whole":
        assert sender.put(key, 1)
    for key in "r", "r_0_1", "whole", "unknown_0_0":
        sender.cleanup(key)
    assert payloads_in(daemon) == ["r_0_0", "r_0_10"]


def test_the_shards_of_a_kv_cache_are_not_taken_for_chunks(daemon, start):
    sender = start(Bare, ours(daemon))
    assert sender.put("r_0_0_0_1", b"for rank 1") and sender.put("r_0_0_0_0", b"for rank 0")
    assert payloads_in(daemon) == ["r_0_0_0_0", "r_0_0_0_1"]


def get_within(connector, key, seconds):
    return connector.get_with_deadline("0", "1", key, deadline=time.monotonic() + seconds)


def test_a_get_after_its_deadline_takes_nothing(daemon, start):
    stage = start(Bare, ours(daemon))
    assert stage.put("whole", "text")
    assert stage.run(get_within, "whole", -1) is None
    assert stage.run(get_within, "whole", 60)[0] == "text"


@pytest.mark.parametrize(
    ("key", "payload", "cause"),
    [
        ("r_0_0", {"states": torch.ones(100, 2048), "other": object()}, "object is not serializable"),
        ("r_0_0", torch.ones(1).expand(20 << 20), "80"),
        ("r" * 1024 + "_0_0", 1, "1024"),
    ],
    ids=["no encoding", "larger than the pool", "a long id"],
)
def test_a_payload_that_cannot_go_fails_its_put_alone(daemon, start, key, payload, cause):
    stage = start(Bare, ours(daemon, timeout=0.1))
    assert stage.put(key, payload) is False
    assert stage.get(key) is None
    (warning,) = stage.warnings()
    assert cause in warning
    assert stage.put("next_0_0", 1) and stage.get("next_0_0") == described(1)
    stage.close()
    assert empties(daemon)
