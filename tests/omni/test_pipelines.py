"""Qwen3-Omni's payloads through vllm-omni's chunk adapter, model runners and transfer of KV caches."""

import pytest

from omni.pools import empties, new_name
from omni.stages import STOCK, KvCaches, Runner, Scheduler, ours


def through_three_stages(start, spec, names):
    spec = {**spec, "extra": {**spec["extra"], "codec_chunk_frames": 4, "codec_left_context_frames": 2}}
    thinker, talker, decoder = (start(Scheduler, spec, stage) for stage in range(3))
    talker.admit(*names)
    decoder.admit(*names)
    for finish in False, True:
        for name in names:
            thinker.generate(name, 5, finish=finish)
    states = [talker.receive(name, 9) for name in names]
    for name in names:
        talker.generate(name, 10, finish=True)
    codes = [decoder.receive(name) for name in names]
    assert thinker.failed() == talker.failed() == {}
    return states, codes


def test_chunks_equal_those_of_the_stock_connector(daemon, start):
    names = [new_name() for _ in range(4)]
    states, codes = through_three_stages(start, ours(daemon), names)
    assert [len(chunks) for chunks in states + codes] == [9] * 4 + [3] * 4
    assert len({repr(chunk) for chunks in states + codes for chunk in chunks}) == 48
    assert (states, codes) == through_three_stages(start, STOCK, names)
    assert empties(daemon)


@pytest.mark.parametrize(
    ("role", "method", "shape"),
    [
        (Runner, "receive", "(299, 2048)"),
        (Runner, "receive_at_once", "(299, 2048)"),
        (KvCaches, "receive", "(40, 4, 128)"),
    ],
)
def test_a_whole_payload_equals_that_of_the_stock_connector(daemon, start, role, method, shape):
    name, results = new_name(), []
    for spec in STOCK, ours(daemon):
        sender, receiver = start(role, spec, 0), start(role, spec, 1)
        sender.send(name)
        results.append(getattr(receiver, method)(name))
    assert shape in repr(results[0]) and results[1] == results[0]
    assert empties(daemon)
