"""Hidden states out of a real SGLang, by handle and in its own reply: in_sglang.py RESULTS.

The server loads this file as a plug-in too, to note when its scheduler has a step's result.
"""

import os
import pickle
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from report import Comparison, Rows, Samples

import shmtensor
from shmtensor._serving.borrowed import around
from tests.sglang import environment

TOKENS, HIDDEN, ROUNDS = 2000, 4096, 5
STARTED = "SHMTENSOR_BENCH_STARTED"  # names the file that gets the time


def register() -> None:
    from sglang.srt.managers.scheduler_components.batch_result_processor import SchedulerBatchResultProcessor

    file = os.open(os.environ[STARTED], os.O_WRONLY | os.O_CREAT)

    @around(SchedulerBatchResultProcessor, "process_batch_result_prefill")
    def noted(original: Any, *arguments: Any, **keywords: Any) -> Any:
        os.pwrite(file, f"{time.monotonic():30.9f}".encode(), 0)
        return original(*arguments, **keywords)


def compared(server: Any, client: shmtensor.Client, started: Path) -> Rows:
    from tests.sglang import calls

    ids = calls.prompt(TOKENS)

    def by_handle(copy: bool) -> torch.Tensor:
        handle = calls.handle_in(server.post("/generate", **calls.body(ids, 1)))["handle"]
        return client.take(handle, timeout=60)["hidden_states"].torch(copy=copy)[:, 0]

    def in_reply() -> torch.Tensor:
        output = server.post("/generate", **calls.body(ids, 1, asks=False))
        return torch.tensor(output["meta_info"]["hidden_states"][0], dtype=torch.bfloat16)

    expected = by_handle(copy=True)
    ways: list[tuple[str, Callable[[], torch.Tensor]]] = [("reply", in_reply)]
    ways += [("in place", lambda: by_handle(False)), ("copied", lambda: by_handle(True))] * 3
    delivery: dict[str, Samples] = defaultdict(list)
    whole: dict[str, Samples] = defaultdict(list)
    for name, way in ways * ROUNDS:
        calls.flush_cache(server)
        start, states = time.monotonic(), way()
        states[:, ::2048].sum()  # every page
        end = time.monotonic()
        delivery[name].append(end - float(started.read_text()))
        whole[name].append(end - start)
        assert torch.equal(states, expected)
        del states
    work, peer = "2,000 tokens of 4,096 values from SGLang's scheduler to a tensor", "SGLang's own reply"
    yield Comparison(f"{work}, in place", delivery["in place"], peer, delivery["reply"], 200)
    yield Comparison(f"{work}, copied out", delivery["copied"], peer, delivery["reply"])
    yield Comparison("That whole request, with one thin layer", whole["in place"], peer, whole["reply"])


def main(results: Path) -> None:
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory(dir=results.parent) as folder, shmtensor.Daemon() as daemon:
        scratch = Path(folder)
        environment.prepare(scratch, "clock = in_sglang:register")
        from tests.sglang import calls, server

        model = calls.llama(scratch / "model", layers=1, hidden_size=HIDDEN, head_dim=32)
        variables = calls.plug_in(daemon) | {STARTED: str(scratch / "started")}
        variables["PYTHONPATH"] = os.pathsep.join([os.environ["PYTHONPATH"], str(Path(__file__).parent)])
        flags = {"chunked_prefill_size": 2048, **calls.FULL}  # SGLang's own reply needs a single chunk
        with server.serving(model, scratch / "log", variables, **flags) as running:
            rows = list(compared(running, shmtensor.Client(daemon), scratch / "started"))
    results.write_bytes(pickle.dumps(rows))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
