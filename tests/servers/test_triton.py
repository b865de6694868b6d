"""A real Triton reads tensors from a segment of the helper's, or from the pool."""

import gc
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import tritonclient.grpc
import tritonclient.http
from tritonclient.utils import InferenceServerException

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


def segments(server):
    status = connect(server[0]).get_system_shared_memory_status(headers=server[1])
    return {Path("/dev/shm", region["key"].lstrip("/")) for region in status}


both_protocols = pytest.mark.parametrize(
    "protocol", [tritonclient.http, tritonclient.grpc], ids=["http", "grpc"]
)


@both_protocols
def test_by_default_triton_sees_one_wiped_segment(server, client, protocol):
    before, pool = segments(server), SharedPool(connect(server[0], protocol), headers=server[1])
    assert_adds_up(pool, client, 5)
    (small,) = segments(server) - before
    assert_adds_up(pool, client, 100_000)
    (large,) = segments(server) - before
    assert_adds_up(pool, client, 70_000)
    client.put("named", {"values": np.ones(3, np.float32)}, placement="named")
    assert pool.infer("sum", client.get("named")).as_numpy("total") == 3
    with pytest.raises(InferenceServerException):
        pool.infer("no such model", client.get("named"))
    own_call = connect(server[0], protocol).infer(
        "sum", [pool.input("values", client.get("named")["values"])]
    )
    assert own_call.as_numpy("total") == 3
    assert segments(server) - before == {large} and not small.exists()
    assert not any(large.read_bytes()) and large.stat().st_mode & 0o777 == 0o600
    del pool
    gc.collect()
    assert not large.exists()


def test_calls_at_the_same_time_keep_their_own_inputs(server, client):
    pool = SharedPool(connect(server[0], tritonclient.grpc), headers=server[1])

    def total(value):
        client.put(f"k{value}", {"values": np.full(1000 * value, value, np.float32)})
        return pool.infer("sum", client.take(f"k{value}")).as_numpy("total")[0]

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(total, range(1, 25))) == [1000 * value**2 for value in range(1, 25)]


def test_a_killed_helpers_segment_is_removed_by_the_next(server, daemon, client):
    before, (ports, headers) = segments(server), server
    client.put("left", {"values": np.ones(3, np.float32)})
    program = f"""
import os, shmtensor, shmtensor.triton, tritonclient.http
triton = tritonclient.http.InferenceServerClient("127.0.0.1:{ports[0]}")
pool = shmtensor.triton.SharedPool(triton, headers={headers})
pool.infer("sum", shmtensor.Client({str(daemon.socket)!r}).get("left"))
os._exit(0)"""
    subprocess.run([sys.executable, "-c", program], check=True)
    (left,) = segments(server) - before
    assert left.exists()
    assert_adds_up(SharedPool(connect(ports), headers=headers), client, 5)
    assert left not in segments(server) and not left.exists()


@both_protocols
def test_the_whole_pool_before_and_after_a_daemons_restart(server, daemon, client, protocol):
    ports, headers = server
    pool = SharedPool(connect(ports, protocol), headers=headers, whole_pool=True)

    def regions():
        status = connect(ports).get_system_shared_memory_status(headers=headers)
        return [region["name"] for region in status if region["name"].startswith(daemon.prefix)]

    for count in (5, 100_000):
        assert_adds_up(pool, client, count)
    first = regions()
    daemon.restart(signal.SIGKILL)
    assert_adds_up(pool, client, 1000)
    assert_adds_up(SharedPool(connect(ports, protocol), headers=headers, whole_pool=True), client, 7)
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
    pool, client = SharedPool(connect(server[0]), headers=server[1], whole_pool=True), daemon.client()
    assert_adds_up(pool, client, 5)
    daemon.args = ["--capacity", "64M"]
    daemon.restart()
    assert_adds_up(pool, client, 3_000_000)


def test_a_triton_that_has_restarted(client):
    with triton_server.running() as (ports, headers):
        pools = [SharedPool(connect(ports), headers=headers, whole_pool=choice) for choice in (False, True)]
        for pool in pools:
            assert_adds_up(pool, client, 5)
    with triton_server.running(ports):
        for pool in pools:
            assert_adds_up(pool, client, 6)


def test_what_is_not_in_the_pool_is_refused(server, client):
    pool = SharedPool(connect(server[0]), headers=server[1], whole_pool=True)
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
