"""Between two network namespaces: beside OpenSSL, UCX, sendfile and a TCP round trip; and under faults."""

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

from support.nodes import HAS_UCX, two_nodes

LARGE, SMALL = 64 << 20, 8 << 10
SENDER = """
import os, socket, ssl, sys
host, most, certificate = sys.argv[1], int(sys.argv[2]), sys.argv[3]
file, content = os.memfd_create("content"), memoryview(os.urandom(most))
os.write(file, content)
with socket.create_server((host, 7000)) as listener:
    print(flush=True)
    connection, _ = listener.accept()
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if certificate:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate)
        connection = context.wrap_socket(connection, server_side=True)
        assert connection.cipher()[0] == "TLS_AES_128_GCM_SHA256"
    while request := connection.recv(8):
        sent, size = 0, int.from_bytes(request, "little")
        while sent < size:
            if certificate:
                sent += connection.send(content[sent:size])
            else:
                sent += os.sendfile(connection.fileno(), file, sent, size - sent)
"""
READER = """
import socket, ssl, sys, time
host, room, certificate = sys.argv[1], memoryview(bytearray(int(sys.argv[2]))), sys.argv[3]
connection, flags = socket.create_connection((host, 7000)), socket.MSG_WAITALL
connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
if certificate:
    context = ssl.create_default_context(cafile=certificate)
    connection, flags = context.wrap_socket(connection, server_hostname="sender"), 0
for line in sys.stdin:
    size, count = map(int, line.split())
    times = []
    for _ in range(count):
        start, received = time.perf_counter(), 0
        connection.send(size.to_bytes(8, "little"))
        while received < size:
            received += connection.recv_into(room[received:], size - received, flags)
        times.append(time.perf_counter() - start)
    print(*times, flush=True)
"""
# The gateway's own suite, which is the fastest. Python has no call that chooses one of TLS 1.3.
OPENSSL_SETTINGS = """
openssl_conf = all
[all]
ssl_conf = ssl
[ssl]
system_default = suites
[suites]
Ciphersuites = TLS_AES_128_GCM_SHA256
"""


@contextlib.contextmanager
def plain_sender(
    there: Any, here: Any, tls_folder: Path | None = None
) -> Iterator[Callable[[int, int], Samples]]:
    """Gives a function that times so many requests for so many bytes: by sendfile, or through OpenSSL."""
    certificate, env = "", dict(os.environ)
    if tls_folder:
        certificate = str(tls_folder / "sender.pem")
        request = ["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=sender"]
        subprocess.run(
            [*request, "-keyout", certificate, "-out", certificate], check=True, capture_output=True
        )
        env["OPENSSL_CONF"] = str(tls_folder / "openssl.cnf")
        Path(env["OPENSSL_CONF"]).write_text(OPENSSL_SETTINGS)
    with contextlib.ExitStack() as processes:

        def start(node: Any, program: str) -> Any:
            command = [*node.enter, sys.executable, "-c", program, there.host, str(LARGE), certificate]
            return processes.enter_context(
                subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=env)
            )

        start(there, SENDER).stdout.readline()
        reader = start(here, READER)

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


def large_takes(there: Any, here: Any) -> Callable[[], Samples]:
    writer, reader = there.daemon.client(), here.daemon.client()
    large = np.random.default_rng(0).integers(0, 256, LARGE, np.uint8)
    writer.put("k", large)
    assert np.array_equal(reader.take("k", node=there.name).numpy(copy=False), large)

    def take() -> float:
        writer.put("k", large)
        return seconds_of(lambda: reader.take("k", node=there.name))

    return lambda: [take() for _ in range(10)]


def over_tls(there: Any, here: Any, scratch: Path) -> Rows:
    with plain_sender(there, here, scratch) as openssl:
        times = in_turns(5, {"ours": large_takes(there, here), "openssl": lambda: openssl(LARGE, 10)})
    work = "64 MiB taken from another node over TLS"
    yield Comparison(work, times["ours"], "a plain OpenSSL sender", times["openssl"], 0.8)


def over_ucx(there: Any, here: Any) -> Rows:
    with plain_sender(there, here) as tcp:
        ways = {"ucx": lambda: bare_ucx(there, here), "sendfile": lambda: tcp(LARGE, 10)}
        times = in_turns(5, {"ours": large_takes(there, here), **ways})
    work = "64 MiB taken from another node over UCX"
    yield Comparison(work, times["ours"], "bare UCX", times["ucx"], 0.9)
    yield Comparison(work, times["ours"], "`sendfile`", times["sendfile"])


def small_and_idle(there: Any, here: Any) -> Rows:
    writer, reader, small = there.daemon.client(), here.daemon.client(), np.ones(SMALL, np.uint8)

    def hand_off(taker: Any, node: str | None) -> Callable[[], Samples]:
        return repeated(300, lambda: (writer.put("k", small), taker.take("k", node=node)))

    with plain_sender(there, here) as tcp:
        times = in_turns(
            5,
            {
                "small": hand_off(reader, there.name),
                "local": hand_off(writer, None),
                "round trip": lambda: tcp(SMALL, 300),
            },
        )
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
        yield from over_tls(there, here, scratch)
        yield from small_and_idle(there, here)
    if HAS_UCX:
        with two_nodes("512M", "ucx") as (there, here):
            yield from over_ucx(there, here)
    yield chaos_row("four takers on two failing nodes", "gateway", "four_takers")
