"""Today's daemon adopts the segments that a killed daemon of a release left, byte for byte as they were."""

import json
import os
import struct
import time
from pathlib import Path

import numpy as np
import pytest

import shmtensor
from compat.stored import FIRST, GOLDEN, SECOND, counting, describe, recorded, unpack
from support.daemon import RealDaemon
from support.paths import BUILD
from support.processes import eventually

each_release = pytest.mark.parametrize("release", [FIRST, SECOND])
second_release = pytest.mark.parametrize("release", [SECOND])

STAND_IN = {"LD_LIBRARY_PATH": str(BUILD / "stand-in"), "CUDA_VISIBLE_DEVICES": "0,1"}
UNFINISHED = {"draft", "open", "taken", "short-lived"}


def socket_hash(path):
    """As docs/format.md gives it."""

    def mix(value):
        product = value * 0x9E3779B97F4A7C15
        return (product ^ product >> 64) % 2**64

    text = os.fsencode(os.path.realpath(path))
    state = mix(len(text))
    for start in range(0, len(text), 8):
        state = mix(state ^ int.from_bytes(text[start : start + 8], "little"))
    return f"{mix(state) >> 16:012x}"


def restore(release, socket):
    """Only what depends on the place changes: the socket's hash in the names, and the inode of `counts`."""
    prefix = f"shmtensor.{socket_hash(socket)}"
    unpack(release, "registry", "/dev/shm", rf"--transform=s/^shmtensor\.[0-9a-f]*/{prefix}/")
    (registry,) = Path("/dev/shm").glob(f"{prefix}.*.registry")
    os.symlink(registry, f"{socket}.registry")
    if (counts := registry.with_suffix(".counts")).exists():
        for table in registry.parent.glob(f"{registry.stem}.leases.*"):
            with table.open("r+b") as file:
                file.seek(16)
                file.write(struct.pack("<Q", counts.stat().st_ino))


@pytest.fixture
def left(release):
    """A daemon that has yet to start, on the segments of the release."""
    daemon = RealDaemon(capacity="16M", env=STAND_IN)
    try:
        restore(release, daemon.socket)
        yield daemon
    finally:
        daemon.close()


@pytest.fixture
def client(left):
    with left.start().client() as connected:
        yield connected


def listing(daemon):
    return json.loads(daemon.tool("shm-ls", "--all", "--json").stdout)


def overwrite_free_memory(client):
    with pytest.raises(shmtensor.Full):
        for number in range(300):
            client.put(f"filler/{number}", np.full(1 << 16, 99, np.uint8))
    for key in client.list("filler/"):
        client.remove(key)


@each_release
def test_shm_ls_tells_what_that_of_the_release_told(left, release):
    then, before = recorded(release, "registry"), time.monotonic()
    today, after = listing(left), time.monotonic()
    assert then["stats"].items() <= today["stats"].items()
    assert [row["key"] for row in today["objects"]] == [row["key"] for row in then["rows"]]

    def is_older(new, old):
        """The release printed its listing in the second before `now`."""
        return before - then["now"] - 0.01 < new - old < after - then["now"] + 1

    for old, new in zip(then["rows"], today["objects"], strict=True):
        for field in "state", "kind", "bytes", "placement", "evictable", "owner", "tensors", "meta":
            assert new[field] == old[field], (old["key"], field)
        assert is_older(new["age"], old["age"])
        if old["expires_in"] is None:
            assert new["expires_in"] is None
        elif old["key"] != "short-lived":
            assert is_older(old["expires_in"], new["expires_in"])


@each_release
def test_every_object_opens_whole_and_keeps_its_memory(left, client, release):
    objects = recorded(release, "registry")["objects"]
    assert {"plain", "large", "named", "stream"} < set(objects)
    assert {key: describe(client.get(key)) for key in objects} == objects
    np.testing.assert_array_equal(client.get("large")["x"].numpy(), counting(100_000, "int16"), strict=True)
    assert [rows.numpy().tolist() for rows in client.follow("stream")] == [[[1, 2], [3, 4], [5, 6]]]
    name, _ = client.get("named")["b"].segment()
    assert shmtensor.get_shm_client().read_hidden_states(name, (3,), np.int64).tolist() == [1, 2, 3]

    held = {key: client.get(key) for key in objects}  # so that none is evicted
    overwrite_free_memory(client)
    left.restart()
    assert {key: describe(client.get(key)) for key in held} == objects


@each_release
@pytest.mark.parametrize("pools", [[], ["--cuda-pool=0:4M", "--cuda-pool=1:4M,fd"]], ids=["no GPU", "GPUs"])
def test_what_died_with_the_daemon_or_its_clients_is_dropped_and_no_more(left, release, pools):
    then = recorded(release, "registry")
    stored = {row["key"] for row in then["rows"]}
    on_devices = {row["key"] for row in then["rows"] if row["placement"] == "cuda"}
    assert stored > UNFINISHED and len(on_devices) == (1 if release == FIRST else 2)

    client = left.start(*pools).client()
    kept = stored - UNFINISHED - on_devices
    eventually(lambda: {row["key"] for row in listing(left)["objects"]} == kept)
    stats = client.stats()
    assert stats["reserved_bytes"] == sum(row["bytes"] for row in then["rows"] if row["key"] in kept)
    assert stats["cuda_reserved_bytes"] == 0
    assert (stats["aborts"], stats["expirations"]) == (then["stats"]["aborts"] + 2, 1)
    for key in kept:
        if not key.startswith("@failed/"):
            client.remove(key)
    eventually(lambda: {row["key"] for row in listing(left)["objects"]} == kept & {"@failed/failed"})


@second_release
def test_nesting_and_a_failure_are_kept(client):
    nested = client.get("nested").numpy()
    assert [nested["a"][0].tolist(), nested["a"][1], nested["b"]["c"].tolist()] == [[1, 2], None, [1, 2, 3]]
    with pytest.raises(shmtensor.Aborted, match="the model ran out of memory"):
        client.get("failed", 5)


@second_release  # the first one's features came from an earlier algorithm, and open only by their keys
def test_a_computed_feature_still_hits(client, release):
    then = recorded(release, "registry")
    features = client.audio((GOLDEN / "sound.wav").read_bytes(), "qwen2.5-omni")
    assert describe(features) == then["objects"][features.key]
    assert client.stats()["cache_misses"] == then["stats"]["cache_misses"]


@second_release
def test_a_queue_delivers_its_messages_and_that_of_its_dead_consumer(client):
    jobs = client.queue("jobs")
    overwrite_free_memory(client)
    delivered = []
    for _ in range(3):
        with jobs.get(30) as message:
            number = message.meta["number"]
            np.testing.assert_array_equal(
                message["h"].numpy(), counting(100 * number + 1, "int32"), strict=True
            )
            delivered.append((number, message.deliveries))
    assert delivered == [(3, 1), (4, 1), (2, 2)]
    assert jobs.stats().items() >= {"depth": 0, "claimed": 0, "dropped": 1}.items()

    jobs.put(np.ones(60_000, np.uint8), timeout=30)  # which needs the room of all the others
    for _ in range(2):  # its max_deliveries
        jobs.get(30).release()
    assert jobs.stats().items() >= {"depth": 0, "dropped": 2}.items()
