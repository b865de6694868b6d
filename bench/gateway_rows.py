"""Between two network namespaces: beside bare UCX, sendfile and a TCP round trip; and under faults."""

import contextlib
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from measure import chaos_row, cpu_seconds, in_turns, repeated, seconds_of
from report import Bound, Comparison, Rows, Samples

from support.nodes import two_nodes

LARGE, SMALL = 64 << 20, 8 << 10
TCP_SENDER = """
import os, socket, sys
file = os.memfd_create("content")
os.write(file, bytes(int(sys.argv[2])))
with socket.create_server((sys.argv[1], 7000)) as listener:
    print(flush=True)
    connection, _ = listener.accept()
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    while request := connection.recv(8):
        sent, size = 0, int.from_bytes(request, "little")
        while sent < size:
            sent += os.sendfile(connection.fileno(), file, sent, size - sent)
"""
TCP_READER = """
import socket, sys, time
connection, room = socket.create_connection((sys.argv[1], 7000)), bytearray(int(sys.argv[2]))
connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
for line in sys.stdin:
    size, count = map(int, line.split())
    times = []
    for _ in range(count):
        start = time.perf_counter()
        connection.send(size.to_bytes(8, "little"))
        assert connection.recv_into(room, size, socket.MSG_WAITALL) == size
        times.append(time.perf_counter() - start)
    print(*times, flush=True)
"""


@contextlib.contextmanager
def plain_tcp(there: Any, here: Any) -> Iterator[Callable[[int, int], Samples]]:
    """Gives a function that times so many requests for so many bytes."""
    with contextlib.ExitStack() as processes:

        def start(node: Any, program: str) -> Any:
            command = [*node.enter, sys.executable, "-c", program, there.host, str(LARGE)]
            return processes.enter_context(
                subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
            )

        start(there, TCP_SENDER).stdout.readline()
        reader = start(here, TCP_READER)

        def measure(size: int, count: int) -> Samples:
            print(size, count, file=reader.stdin, flush=True)
            return list(map(float, reader.stdout.readline().split()))

        yield measure


def bare_ucx(there: Any, here: Any) -> Samples:
    """UCX's own benchmark, as it comes: back to back, with both sides polling."""
    command = ["ucx_perftest", "-t", "tag_bw", "-s", str(LARGE), "-n", "20", "-w", "3", "-f"]
    env = os.environ | {"UCX_TLS": "tcp", "UCX_NET_DEVICES": "wire"}
    with subprocess.Popen([*here.enter, *command], env=env, stdout=subprocess.DEVNULL):
        time.sleep(0.3)
        table = subprocess.check_output([*there.enter, *command, here.host], env=env, text=True)
    overall_microseconds = table.splitlines()[-1].split()[-5]
    return [float(overall_microseconds) / 1e6]


def speed(there: Any, here: Any) -> Rows:
    writer, reader = there.daemon.client(), here.daemon.client()
    large, small = np.random.default_rng(0).integers(0, 256, LARGE, np.uint8), np.ones(SMALL, np.uint8)
    writer.put("large", large)
    assert np.array_equal(reader.get("large", node=there.name).numpy(copy=False), large)

    def take_large() -> float:
        writer.put("k", large)
        return seconds_of(lambda: reader.take("k", node=there.name))

    def hand_off(taker: Any, node: str | None) -> Callable[[], Samples]:
        return repeated(300, lambda: (writer.put("k", small), taker.take("k", node=node)))

    with plain_tcp(there, here) as tcp:
        times = in_turns(
            5,
            {
                "large": lambda: [take_large() for _ in range(10)],
                "ucx": lambda: bare_ucx(there, here),
                "sendfile": lambda: tcp(LARGE, 10),
                "small": hand_off(reader, there.name),
                "local": hand_off(writer, None),
                "round trip": lambda: tcp(SMALL, 300),
            },
        )
    yield Comparison("64 MiB taken from another node", times["large"], "bare UCX", times["ucx"], 0.9)
    yield Comparison("64 MiB taken from another node", times["large"], "`sendfile`", times["sendfile"])
    floor = list(np.add(times["local"], times["round trip"]))
    yield Comparison(
        "8 KiB put, and taken from another node",
        times["small"],
        "a TCP round trip plus a local hand-off",
        floor,
        1 / 3,
    )
    time.sleep(0.5)
    idle = seconds_of(
        lambda: time.sleep(5), lambda: sum(cpu_seconds(node.gateway.pid) for node in (there, here))
    )
    yield Bound("CPU time of two idle gateways in 5 s", idle * 1e3, 1, " ms")


def gateway(scratch: Path) -> Rows:
    with two_nodes("512M") as (there, here):
        yield from speed(there, here)
    yield chaos_row("four takers on two failing nodes", "gateway", "four_takers")
