"""Payloads between two processes, through vllm-omni's own connector and ours. Run in its environment."""

import contextlib
import functools
import pickle
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from measure import in_turns
from report import Comparison, Rows, Samples

import shmtensor
from omni import environment

WIDTH = 2048  # of Qwen3-Omni's thinker
ROUNDS = 5
# The payload, its tokens, the samples of a round, and the target.
WORK = [
    ("one token's chunk", 1, 400, 1.5),
    ("4 MiB", 512, 40, None),
    ("64 MiB", 8192, 6, 8),
]


def prepare_payload(connector: Any, tokens: int) -> None:
    """As Qwen3-Omni's thinker sends a later token, or a prompt."""
    import torch
    from vllm_omni import data_entry_keys as keys

    from omni.payloads import noise

    meta = keys.MetaStruct(finished=torch.tensor(False), is_segment_finished=torch.tensor(False))
    if tokens == 1:
        parts = {"embed": keys.EmbeddingsStruct(decode=noise(1, WIDTH))}
    else:
        parts = {
            "embed": keys.EmbeddingsStruct(prefill=noise(tokens, WIDTH)),
            "hidden_states": keys.HiddenStatesStruct(output=noise(tokens, WIDTH, seed="output")),
            "ids": keys.IdsStruct(all=list(range(tokens + 1)), prompt=list(range(tokens))),
        }
    connector.payload = keys.OmniPayloadStruct(meta=meta, **parts)


def timed_put(connector: Any, key: str) -> float:
    start = time.perf_counter()
    assert connector.put("0", "1", key, connector.payload)[0]
    return time.perf_counter() - start


def timed_get(connector: Any, key: str) -> float:
    start = time.perf_counter()
    found = connector.get("0", "1", key)
    seconds = time.perf_counter() - start
    assert found is not None
    return seconds


def compare(
    pairs: dict[str, list[Any]], work: str, tokens: int, count: int, target: float | None
) -> Comparison:
    from omni.pools import new_name

    def hand_offs(sender: Any, receiver: Any) -> Samples:
        """A prompt is a request's first chunk, which costs us more than its later ones."""
        name = new_name()
        keys = [f"{name}_0_{n}" if tokens == 1 else f"{name}-{n}_0_0" for n in range(count + 1)]
        return [sender.run(timed_put, key) + receiver.run(timed_get, key) for key in keys][1:]

    results = []
    for sender, receiver in pairs.values():
        sender.run(prepare_payload, tokens)
        sender.run(timed_put, key := f"{new_name()}_0_0")
        results.append(receiver.get(key))
    assert results[0] is not None and results[0] == results[1]
    samples = in_turns(ROUNDS, {name: functools.partial(hand_offs, *pair) for name, pair in pairs.items()})
    title = f"vllm-omni, {work}: a put and another process's get, copied out"
    return Comparison(title, samples["ours"], "SharedMemoryConnector", samples["stock"], target)


def rows() -> Rows:
    from omni.processes import Process
    from omni.stages import STOCK, Bare, ours

    with shmtensor.Daemon("512M") as daemon, contextlib.ExitStack() as started:
        pairs = {
            name: [started.enter_context(Process(Bare, spec, stage)) for stage in (0, 1)]
            for name, spec in {"ours": ours(daemon), "stock": STOCK}.items()
        }
        for work in WORK:
            yield compare(pairs, *work)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="shmtensor-bench-") as folder:
        environment.prepare(Path(folder))  # before vllm-omni is imported
        Path(sys.argv[1]).write_bytes(pickle.dumps(list(rows())))
