"""get and take with node=, while nothing fails."""

import asyncio
import concurrent.futures
import subprocess
import threading
import time

import numpy as np
import pytest

import shmtensor
from support import needs
from support.nodes import with_each_transport
from support.paths import BIN
from support.processes import context_switches, eventually, in_child

pytestmark = [needs.gateway, needs.namespaces]


def noise(nbytes, seed=0):
    return np.frombuffer(np.random.default_rng(seed).bytes(nbytes), np.uint8)


@with_each_transport
@pytest.mark.parametrize("placement", ["pool", "named"])
def test_a_copy_equals_what_was_put_and_goes_with_its_release(there, here, writer, reader, placement):
    sizes = [0, 1, 8 << 10, (24 << 10) - 256, 24 << 10, 508 << 10, (508 << 10) + 1, 33 << 20]
    for size in sizes:
        content = {
            "layers": [noise(size, size), None],
            "step": np.int64(size),
            "empty": np.zeros((0, 3), np.float16),
        }
        writer.put("é/k", content, meta={"size": size}, placement=placement)
        for read in reader.get, reader.take:
            assert "é/k" in writer
            with read("é/k", node=there.name) as copy:
                assert (copy.key, copy.meta, copy.placement) == ("é/k", {"size": size}, "pool")
                np.testing.assert_equal(copy.numpy(copy=False), content)
                assert copy["step"].descriptor()["shm_name"].startswith(here.daemon.prefix)
                assert reader.list() == []
        assert "é/k" not in writer
    assert there.holds_nothing() and here.holds_nothing()
    assert reader.stats()["aborts"] == reader.stats()["expirations"] == 0
    sent, received = there.metrics(), here.metrics()
    assert sent["sent_bytes_total"] == received["received_bytes_total"] == 2 * sum(size + 8 for size in sizes)
    assert sent["sent_transfers_total"] == received["received_transfers_total"] == 2 * len(sizes)
    assert (
        sent["peers"],
        sent["failed_transfers_total"],
        received["failed_transfers_total"],
        sent["up"],
    ) == (1, 0, 0, 1)


@with_each_transport
def test_metadata_alone_many_tensors_and_an_ended_stream(there, writer, reader):
    many = {f"t{index}": noise(index * 7, index) for index in range(1024)}
    writer.put("meta", meta={"text": "x" * 900_000})
    writer.put("many", many)
    with writer.create_stream("rows", (4,), "int32", 10_000) as stream:
        stream.append(np.ones((3, 4), np.int32))
    assert reader.take("meta", node=there.name).meta == {"text": "x" * 900_000}
    np.testing.assert_equal(reader.take("many", node=there.name).numpy(), many)
    assert reader.take("rows", node=there.name)["rows"].numpy().tolist() == [[1] * 4] * 3


@pytest.mark.parametrize("size", [100, 1 << 20])
def test_a_copy_outlasts_restarts_and_reaches_a_child(there, here, writer, reader, size):
    writer.put("k", noise(size))
    view = reader.take("k", node=there.name)["tensor"].numpy(copy=False)
    here.daemon.restart()
    here.restart_gateway()
    there.restart_gateway()
    for seed in range(1, 20):
        writer.put("k", noise(size, seed))
        assert (
            in_child(lambda: reader.take("k", node=there.name).numpy().tobytes())
            == noise(size, seed).tobytes()
        )
    assert np.array_equal(view, noise(size))


def test_a_timeout_waits_as_it_does_locally(there, here, writer):
    reader = here.daemon.hasty_client()
    with pytest.raises(shmtensor.NotFound, match=f'node "{there.name}": no object "k"'):
        reader.take("k", node=there.name)
    with pytest.raises(shmtensor.Timeout, match=r"within 0\.05 s"):
        reader.get("k", 0.05, node=there.name)
    with concurrent.futures.ThreadPoolExecutor() as threads:
        late, failed = (threads.submit(reader.take, key, 30, node=there.name) for key in ("late", "failed"))
        time.sleep(1.5)
        writer.put("late", noise(5))
        writer.fail("failed", "no room")
        assert np.array_equal(late.result().numpy(), noise(5))
        with pytest.raises(shmtensor.Aborted, match="no room"):
            failed.result()
    assert here.metrics()["failed_transfers_total"] == there.metrics()["failed_transfers_total"] == 0


def test_a_cancelled_take_leaves_the_object(there, here, writer):
    async def ask():
        client = shmtensor.AsyncClient(here.daemon.socket)
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(client.take("k", 30, node=there.name), 0.2)
        writer.put("k", noise(9))
        await asyncio.sleep(0.2)
        return (await client.get("k", node=there.name)).numpy(), (
            await client.take("k", node=there.name)
        ).numpy()

    np.testing.assert_equal(asyncio.run(ask()), (noise(9), noise(9)))
    assert "k" not in writer


def test_async_takes_share_a_few_threads_and_each_gets_its_object(there, here, writer):
    async def ask():
        async with shmtensor.AsyncClient(here.daemon.socket) as client:
            takes = [asyncio.create_task(client.take(str(i), 200, node=there.name)) for i in range(30)]
            with pytest.raises(shmtensor.Timeout):
                await client.get("never", 0.2, node=there.name)
            assert sum(thread.name == "shmtensor" for thread in threading.enumerate()) <= 12
            for i in reversed(range(30)):  # those that have no thread come first
                writer.put(str(i), np.int64(i))
                assert (await takes[i]).numpy() == i

    asyncio.run(ask())


def test_a_take_that_has_no_room_leaves_the_object(there, here, writer, reader):
    reader.put("filler", np.zeros(127 << 20, np.uint8))
    writer.put("k", noise(8 << 20))
    with pytest.raises(shmtensor.Full, match=f'node "{there.name}": cannot reserve'):
        reader.take("k", node=there.name)
    with concurrent.futures.ThreadPoolExecutor() as threads:
        waiting = threads.submit(reader.take, "k", 30, node=there.name)
        eventually(lambda: reader.stats()["space_waiters"] == 1)
        # The take must not end a newer object than the one that it has copied.
        writer.put("k", noise(100, 1), overwrite=True)
        reader.remove("filler")
        assert np.array_equal(waiting.result().numpy(), noise(100, 1))
    assert writer.list() == []


@with_each_transport
def test_the_last_bytes_leave_over_a_slow_link(there, writer, reader):
    there.traffic_control("add dev wire root tbf rate 40mbit burst 32k latency 20ms")
    for size in 300, 900, 1900:
        writer.put("k", many := {f"t{index}": noise(size, index) for index in range(1024)})
        np.testing.assert_equal(reader.take("k", node=there.name).numpy(), many)


def test_only_a_fetch_has_the_keys_of_copies(reader):
    for write in lambda: reader.put("@remote/k", noise(1)), lambda: reader.queue("@remote/k", "1M"):
        with pytest.raises(shmtensor.PermissionDenied):
            write()


def test_errors_name_the_node_and_the_cause(there, here, writer, reader):
    writer.put("public/k", noise(1))
    writer.put("private/k", noise(1))
    writer.queue("public/queue", "1M")
    there.restart_gateway("--prefix", "public/")
    assert reader.get("public/k", node=there.name).key == "public/k"
    for node, key, error, cause in [
        (there.name, "private/k", shmtensor.PermissionDenied, 'only keys that start with "public/"'),
        (there.name, "public/queue", shmtensor.InvalidArgument, "is a queue"),
        (f"{there.host}:9", "k", shmtensor.Unavailable, "Connection refused"),
        (there.host, "k", shmtensor.InvalidArgument, "is not HOST:PORT"),
        (f"{there.host}:70000", "k", shmtensor.InvalidArgument, "is not HOST:PORT"),
    ]:
        with pytest.raises(error, match=f'node "{node}": .*{cause}'):
            reader.take(key, node=node)
    here.stop_gateway()
    with pytest.raises(shmtensor.Unavailable, match=f'node "{there.name}": no local gateway'):
        reader.take("public/k", node=there.name)
    assert "private/k" in writer and here.metrics() == {}


def test_transfers_are_limited_in_each_direction(there, here, writer, reader):
    for limited, complaint in (here, "1 fetches at once"), (there, "1 links from other nodes"):
        limited.restart_gateway("--max-transfers=1")
        with concurrent.futures.ThreadPoolExecutor() as threads:
            waiting = threads.submit(reader.take, "k", 30, node=there.name)
            eventually(lambda: here.metrics()["fetches"] == there.metrics()["peers"] == 1)
            with pytest.raises(shmtensor.Full, match=complaint):
                reader.get("other", node=there.name)
            writer.put("k", noise(1))
            waiting.result()
        limited.restart_gateway()


def test_a_node_reads_itself_and_shm_get_reads_others(there, here, writer, tmp_path):
    writer.put("k", noise(1 << 20))
    assert np.array_equal(writer.get("k", node=there.name).numpy(), noise(1 << 20))
    assert here.daemon.tool("shm-get", "k", tmp_path / "k.npy", "--node", there.name).returncode == 0
    assert np.array_equal(np.load(tmp_path / "k.npy"), noise(1 << 20))


@pytest.mark.unsanitized
@with_each_transport
def test_an_idle_gateway_does_not_run(nodes, there, writer, reader):
    def both_sleep():
        time.sleep(0.2)
        before = [context_switches(node.gateway.pid) for node in nodes]
        time.sleep(1.5)
        return [context_switches(node.gateway.pid) for node in nodes] == before

    writer.put("k", noise(1 << 20))
    reader.take("k", node=there.name)
    eventually(both_sleep, 10)  # while their link is still open


def test_only_the_gateway_links_a_network_library():
    programs = [*BIN.glob("shm*"), *BIN.parent.glob("**/lib/libshmtensor.so")]
    linked = {path.name: subprocess.check_output(["readelf", "--dynamic", path]) for path in programs}
    assert [name for name, text in linked.items() if b"[libuc" in text or b"[libssl" in text] == [
        "shm-gateway"
    ]
