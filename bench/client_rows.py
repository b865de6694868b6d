"""A busy queue, copies into torch, and idle asyncio waiters."""

import multiprocessing
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.multiprocessing
from measure import in_turns, repeated
from report import Bound, Comparison, Rows, Samples

import shmtensor

EACH_SIDE, MESSAGE_BYTES, DEPTH = 4, 256 << 10, 32
WAITERS = 10_000


def seconds_per_message(put: Callable[[Any], None], get: Callable[[], int], count: int) -> Samples:
    """`get` touches every page of a message, and gives the least byte there."""
    context = multiprocessing.get_context("fork")
    together = context.Barrier(2 * EACH_SIDE + 1)

    def run(step: Callable[[], object]) -> None:
        for steps in (count // 10, count):  # the first warm up
            for _ in range(steps):
                step()
            together.wait(120)

    def consume() -> None:
        assert get() == 1

    array = np.ones(MESSAGE_BYTES, np.uint8)
    ends = [context.Process(target=run, args=(step,)) for step in [lambda: put(array), consume] * EACH_SIDE]
    for end in ends:
        end.start()
    together.wait(120)
    start = time.perf_counter()
    together.wait(120)
    seconds = time.perf_counter() - start
    for end in ends:
        end.join()
    return [seconds / (count * EACH_SIDE)]


def busy_queue(client: shmtensor.Client) -> Comparison:
    ours = client.queue("busy", DEPTH * MESSAGE_BYTES)
    theirs = torch.multiprocessing.get_context("fork").Queue(DEPTH)

    def get_ours() -> int:
        with ours.get() as message:
            return int(message["x"].numpy(copy=False)[::4096].min())

    times = in_turns(
        5,
        {
            "ours": lambda: seconds_per_message(lambda array: ours.put({"x": array}), get_ours, 5000),
            "theirs": lambda: seconds_per_message(
                lambda array: theirs.put(torch.from_numpy(array)),
                lambda: int(theirs.get().numpy()[::4096].min()),
                300,
            ),
        },
    )
    work = "Python 256 KiB queue, 4 producers and 4 consumers, for each message"
    return Comparison(work, times["ours"], "torch.multiprocessing.Queue", times["theirs"], 8)


def torch_copy(client: shmtensor.Client) -> Comparison:
    client.put("large", np.ones(64 << 20, np.uint8))
    tensor, warm = client.get("large")["tensor"], np.zeros(64 << 20, np.uint8)
    view = tensor.numpy(copy=False)
    times = in_turns(
        5, {"ours": repeated(10, tensor.torch), "warm": repeated(10, lambda: np.copyto(warm, view))}
    )
    return Comparison("`torch()` of 64 MiB", times["ours"], "a copy into warm memory", times["warm"], 0.75)


def clients(_: Path) -> Rows:
    torch.set_num_threads(1)
    with shmtensor.Daemon() as daemon, shmtensor.Client(daemon) as client:
        yield busy_queue(client)
        yield torch_copy(client)
        command = [
            sys.executable,
            str(Path(__file__).with_name("idle_waiters.py")),
            daemon.socket,
            str(WAITERS),
        ]
        share, longest = map(float, subprocess.check_output(command).split())
    yield Bound(f"{WAITERS:,} idle async waiters, share of a core", share * 100, 1, "%")
    yield Bound("the loop's longest turn while they start, 500 in each", longest * 1e3, 50, " ms")
