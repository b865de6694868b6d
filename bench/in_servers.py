"""Our plug-ins beside vLLM's and Triton's own ways: in_servers.py RESULTS. vLLM is imported late."""

import pickle
import sys
import tempfile
import time
import uuid
from pathlib import Path

import numpy as np
import torch
import tritonclient.http
from measure import Clock, cpu_seconds, in_turns, repeated, workers_of
from report import Comparison, Rows

import shmtensor
from servers import environment, triton_server
from shmtensor.triton import SharedPool

TOKENS, LAYERS, HIDDEN, BLOCK = 2048, 4, 4096, 16  # 64 MiB of bfloat16


def cpu_clock(daemon: shmtensor.Daemon) -> Clock:
    return lambda: time.process_time() + sum(map(cpu_seconds, [daemon.pid, *workers_of(daemon.pid)]))


def hidden_states(daemon: shmtensor.Daemon, scratch: Path) -> Rows:
    """From the blocks of vLLM's cache to a reader who has touched every page, and ends the sample."""
    from hs_connectors import FileTransfer
    from safetensors.torch import save_file
    from vllm.distributed.kv_transfer.kv_connector.v1 import example_hidden_states_connector as stock

    from shmtensor._serving.link import Link
    from shmtensor._serving.options import Options
    from shmtensor.speculators import ShmtensorTransfer
    from shmtensor.vllm._state_writer import Group, Save, StateWriter
    from shmtensor.vllm._tally import Tally

    cache = torch.randn(TOKENS // BLOCK, BLOCK, LAYERS, HIDDEN, dtype=torch.bfloat16).transpose(1, 2)
    blocks, token_ids = torch.randperm(len(cache)), list(range(TOKENS))
    slots = (blocks[:, None] * BLOCK + torch.arange(BLOCK)).flatten()
    expected = stock.extract_from_kv_cache(cache, slots, TOKENS)[..., ::2048].clone()
    client, transfer = shmtensor.Client(daemon), ShmtensorTransfer(daemon.socket)
    link = Link(daemon.socket, "not delivered")
    writer = StateWriter(cache, Group(0, BLOCK), Options(ttl=600, timeout=10), link, Tally())

    def write() -> str:
        key = uuid.uuid4().hex
        writer.take_finished()
        writer.start(Save(key, key, token_ids, [blocks.tolist()]))
        return key

    def read(states: torch.Tensor) -> None:
        assert torch.equal(states[..., ::2048], expected)

    def in_place() -> None:
        read(client.take(write(), timeout=10)["hidden_states"].torch(copy=False))

    def copied() -> None:
        read(transfer.get_generated({"handle": (key := write())})["hidden_states"])
        transfer.delete(key)

    def through_file(folder: Path) -> None:
        path, files = str(folder / "sample.safetensors"), FileTransfer(folder)
        states = stock.extract_from_kv_cache(cache, slots, TOKENS)
        save_file({"hidden_states": states, "token_ids": torch.tensor(token_ids)}, path)
        read(files.get_generated({"handle": path})["hidden_states"])
        files.delete(path)

    with tempfile.TemporaryDirectory(prefix="shmtensor-bench-", dir="/dev/shm") as in_memory:
        ways = {
            "in place": in_place,
            "copied": copied,
            "safetensors on disk": lambda: through_file(scratch),
            "safetensors in /dev/shm": lambda: through_file(Path(in_memory)),
        }
        times = in_turns(7, {name: repeated(3, way, cpu_clock(daemon)) for name, way in ways.items()})
    writer.close()
    best = min(list(ways)[2:], key=lambda name: float(np.median(times[name])))
    work = "64 MiB of hidden states, written and {}, CPU time"
    yield Comparison(work.format("read"), times["in place"], best, times[best], 4)
    yield Comparison(work.format("copied out for speculators"), times["copied"], best, times[best])


def triton(daemon: shmtensor.Daemon) -> Rows:
    client, values = shmtensor.Client(daemon), np.ones(4 << 20, np.float32)
    with triton_server.running() as ((port, _), headers):
        server = tritonclient.http.InferenceServerClient(f"127.0.0.1:{port}")
        copying, whole = (SharedPool(server, headers=headers, whole_pool=choice) for choice in (False, True))

        def from_pool(pool: SharedPool) -> None:
            client.put("triton", {"values": values})
            assert pool.infer("sum", client.take("triton")).as_numpy("total") == len(values)

        def in_body() -> None:
            body = tritonclient.http.InferInput("values", values.shape, "FP32").set_data_from_numpy(values)
            assert server.infer("sum", [body]).as_numpy("total") == len(values)

        ways = {"copy": lambda: from_pool(copying), "whole": lambda: from_pool(whole), "body": in_body}
        times = in_turns(7, {name: repeated(5, way) for name, way in ways.items()})
    work = "16 MiB put and summed by Triton"
    yield Comparison(work, times["copy"], "an HTTP body", times["body"], 2)
    yield Comparison(f"{work}, with whole_pool", times["whole"], "an HTTP body", times["body"], 4)


def main(results: Path) -> None:
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory(dir=results.parent) as folder:
        scratch = Path(folder)
        environment.prepare(scratch)
        with shmtensor.Daemon() as daemon:
            rows = [*hidden_states(daemon, scratch), *triton(daemon)]
    results.write_bytes(pickle.dumps(rows))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
