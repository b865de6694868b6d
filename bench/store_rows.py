"""The registry and the hand-offs, from C++."""

import time
from pathlib import Path

import numpy as np
from measure import cpu_seconds, native_samples, private_mib, server
from report import Bound, Comparison, Rows

import shmtensor

POOLS = {128: 1000, 16 << 10: 1000, (4 << 20) + 4096: 64}


def registry(_: Path) -> Rows:
    samples = native_samples("bench-registry")
    few = samples["get-few"]
    yield Comparison("C++ get and release", few, "Unix socket round trip", samples["round-trip"], 30)
    yield Comparison(
        "20 keys among 1,000,000 objects",
        samples["get-many-cached"],
        "among 1,000",
        samples["get-few-cached"],
    )
    yield Comparison("any of 1,000,000 objects (cache misses)", samples["get-many"], "among 1,000", few)
    yield Bound("restart after SIGKILL with 100,000 objects", float(np.median(samples["recovery"])), 1, " s")

    with shmtensor.Daemon() as daemon, shmtensor.Client(daemon.socket) as client:
        client.put("a", {"x": np.zeros(1 << 20)})
        time.sleep(1)
        before = cpu_seconds(daemon.pid)
        time.sleep(10)
        yield Bound("idle daemon, share of a core", (cpu_seconds(daemon.pid) - before) * 10, 0.1, "%")
        yield Bound("idle daemon, private memory", private_mib(daemon.pid), 20, " MiB")


def handoff(scratch: Path) -> Rows:
    pools = "".join(f"[[segment.mempool]]\nsize = {size}\ncount = {count}\n" for size, count in POOLS.items())
    (scratch / "roudi.toml").write_text(f"[general]\nversion = 1\n[[segment]]\n{pools}")
    with server(
        "iox-roudi",
        "--config-file",
        scratch / "roudi.toml",
        "--monitoring-mode",
        "off",
        ready=Path("/tmp/roudi"),
    ):
        samples = native_samples("bench-handoff")
    for name, work, target in [
        ("row-polling", "8 KiB stream row and acknowledgement, polling", 1),
        ("row-sleeping", "8 KiB stream row and acknowledgement, sleeping", 1),
        ("row-crowd", "8 KiB stream row, 32 clients", None),
        ("object", "4 MiB put, read and acknowledgement", 1 / 1.3),
        ("object-crowd", "4 MiB put, 32 clients", None),
    ]:
        yield Comparison(work, samples[name], "iceoryx", samples[f"{name}-iceoryx"], target, tail=True)
    for name, work in [
        ("object", "4 MiB queue, read and acknowledgement"),
        ("object-crowd", "4 MiB queue, 32 clients"),
    ]:
        yield Comparison(work, samples[f"{name}-queue"], "iceoryx", samples[f"{name}-iceoryx"], 1, tail=True)
    yield Comparison(
        "4 MiB put, read and acknowledgement", samples["object"], "memcpy", samples["object-memcpy"]
    )
