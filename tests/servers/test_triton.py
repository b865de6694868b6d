"""A real Triton reads tensors from the pool."""

import os
import signal
import subprocess
import sys

import numpy as np
import pytest
import tritonclient.grpc
import tritonclient.http

import shmtensor
from servers import faults, triton_server
from shmtensor.triton import SharedPool
from support.paths import ROOT


@pytest.fixture(scope="module")
def server():
    with triton_server.running() as ports_and_headers:
        yield ports_and_headers


def connect(ports, protocol=tritonclient.http):
    return protocol.InferenceServerClient(f"127.0.0.1:{ports[protocol is tritonclient.grpc]}")


def assert_adds_up(pool, client, count):
    client.put("k", {"before": np.ones(77, np.uint8), "values": np.full(count, 2, np.float32)})
    with client.take("k") as obj:
        assert pool.infer("sum", {"values": obj["values"]}).as_numpy("total") == 2 * count


@pytest.mark.parametrize("protocol", [tritonclient.http, tritonclient.grpc], ids=["http", "grpc"])
def test_before_and_after_a_daemons_restart(server, daemon, client, protocol):
    ports, headers = server
    pool = SharedPool(connect(ports, protocol), headers=headers)

    def regions():
        status = connect(ports).get_system_shared_memory_status(headers=headers)
        return [region["name"] for region in status if region["name"].startswith(daemon.prefix)]

    for count in (5, 100_000):
        assert_adds_up(pool, client, count)
    first = regions()
    daemon.restart(signal.SIGKILL)
    assert_adds_up(pool, client, 1000)
    assert_adds_up(SharedPool(connect(ports, protocol), headers=headers), client, 7)
    assert regions() == first and len(first) == 1

    client.put("old", {"values": np.ones(3, np.float32)})
    old = client.get("old")
    with faults.purged(daemon):
        pass
    assert_adds_up(pool, client, 2000)
    assert len(regions()) == 1 and regions() != first
    with pytest.raises(shmtensor.NotFound, match="purged"):
        pool.infer("sum", old)


def test_a_pool_that_has_grown(server, start_daemon):
    daemon = start_daemon(capacity="2M")
    pool, client = SharedPool(connect(server[0]), headers=server[1]), daemon.client()
    assert_adds_up(pool, client, 5)
    daemon.args = ["--capacity", "64M"]
    daemon.restart()
    assert_adds_up(pool, client, 3_000_000)


def test_a_triton_that_has_restarted(client):
    with triton_server.running() as (ports, headers):
        pool = SharedPool(connect(ports), headers=headers)
        assert_adds_up(pool, client, 5)
    with triton_server.running(ports):
        assert_adds_up(pool, client, 6)


def test_what_is_not_in_the_pool_is_refused(server, client):
    pool = SharedPool(connect(server[0]), headers=server[1])
    client.put("named", {"values": np.ones(3, np.float32)}, placement="named")
    client.put("complex", {"values": np.ones(3, np.complex64)})
    for inputs, message in [
        (client.get("named"), "not in the pool"),
        (client.get("complex"), "no type for the complex64"),
        ({"values": np.ones(3)}, "is a ndarray"),
    ]:
        with pytest.raises(shmtensor.Error, match=message):
            pool.infer("sum", inputs)


def test_the_example(server, daemon):
    (port, _), headers = server
    command = [sys.executable, ROOT / "examples/triton_client.py", f"127.0.0.1:{port}", "sum", "values"]
    command += [f"--header={name}={value}" for name, value in headers.items()]
    printed = subprocess.check_output(
        command, env=os.environ | {"SHMTENSOR_SOCKET": daemon.socket}, text=True
    )
    assert printed == "total: [4.194304e+06]\n"
