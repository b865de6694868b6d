"""With no ttl an object stays while its writer's process lives. A time namespace lets the minutes pass."""

import gc
import json
import signal
import subprocess

import numpy as np
import pytest

import shmtensor
from support.media import noise_wav
from support.processes import eventually, in_child, script

MIB = 1 << 20
LATER = ["unshare", "-T", "--monotonic", "700"]
time_namespaces = pytest.mark.skipif(
    subprocess.run([*LATER, "true"], capture_output=True).returncode != 0,
    reason="needs the right to make time namespaces",
)


def listed(daemon, column):
    return {
        row["key"]: row.get(column) for row in json.loads(daemon.tool("shm-ls", "--json").stdout)["objects"]
    }


def orphans(daemon):
    return {key for key, left in listed(daemon, "evictable_in").items() if left is not None}


def restart_later(daemon):
    daemon.launcher = LATER
    daemon.restart()


WRITER = """
with shmtensor.Client(sys.argv[1]) as client:
    client.put("inline", np.ones(9))
    for number in range(3):  # the last goes into a grant
        client.put(f"large{number}", np.ones(99_999))
    client.put("named", np.ones(9), placement="named")
    client.create("draft", {"x": ((9,), "uint8")}).seal()
    client.create_stream("stream", (2,), "uint8", max_rows=9).end()
    client.audio(sys.argv[2], "whisper", key="copy").release()
del client
if os.fork() == 0:
    os.read(0, 1)
    os._exit(0)
print("written")
time.sleep(600)
"""
WRITTEN = {"inline", "large0", "large1", "large2", "named", "draft", "stream", "copy"}


def test_the_writers_process_counts_and_neither_its_client_nor_its_child(daemon, tmp_path):
    with script(WRITER, daemon.socket, noise_wav(tmp_path / "a.wav")) as writer:
        writer.stdout.readline()
        daemon.restart()
        assert {key for key, left in listed(daemon, "expires_in").items() if left is None} >= WRITTEN
        assert orphans(daemon) == set()

        writer.kill()
        writer.wait()
        assert orphans(daemon) == WRITTEN
    assert all(500 < listed(daemon, "evictable_in")[key] <= 600 for key in ("inline", "stream"))
    assert set(listed(daemon, "expires_in").values()) == {None}


def test_a_forked_child_is_the_writer_of_its_own_objects(daemon, client):
    client.put("parent's", np.ones(9))
    in_child(lambda: client.put("child's", np.ones(9)))
    assert daemon.tool("shm-put", "tool's", "-", input="bytes").returncode == 0
    assert orphans(daemon) == {"child's", "tool's"}


@time_namespaces
def test_ten_minutes_later_only_a_dead_writers_objects_make_room(daemon):
    with daemon.client() as client:
        client.put("living", np.zeros(20 * MIB, np.uint8))
        in_child(lambda: client.put("dead", np.zeros(20 * MIB, np.uint8)))
        with pytest.raises(shmtensor.Full, match='oldest object with no ttl is "living"'):
            client.put("new", np.zeros(30 * MIB, np.uint8))
    del client
    gc.collect()
    assert orphans(daemon) == {"dead"}

    restart_later(daemon)
    assert listed(daemon, "evictable") == {"living": False, "dead": True}
    client = daemon.client()
    client.put("new", np.zeros(30 * MIB, np.uint8))
    assert client.list() == ["living", "new"]


@time_namespaces
def test_idle_objects_that_hold_half_the_capacity_are_reported(daemon, client, capfd):
    client.put("forgotten", np.zeros(33 * MIB, np.uint8))
    client.put("meant to stay", np.zeros(MIB, np.uint8), ttl=None)
    assert client.stats()["idle_bytes"] == 0
    restart_later(daemon)
    assert f"\nshmtensor_idle_bytes {33 * MIB}\n" in daemon.tool("shm-ls", "--metrics").stdout
    eventually(lambda: 'no ttl is "forgotten"' in capfd.readouterr().err)


def why_missing(client, key):
    with pytest.raises(shmtensor.NotFound) as missing:
        client.get(key)
    return str(missing.value).removeprefix(f'no object "{key}"')


def test_a_key_that_expired_or_was_evicted_says_so_until_it_is_put_again(daemon, client):
    client.put("brief", np.ones(9), ttl=0.01)
    eventually(lambda: "brief" not in client)
    for number in range(500):
        client.put(f"cached{number}", np.zeros(100_000, np.uint8), evictable=True)
    client.put("large", np.zeros(64 * MIB, np.uint8), timeout=30)
    daemon.stop(signal.SIGKILL)
    assert "it expired" in why_missing(client, "brief")
    assert all("evicted" in why_missing(client, f"cached{number}") for number in range(500))
    assert why_missing(client, "never put") == ""

    daemon.start()
    client.remove("large")
    for call in (client.take, client.touch, client.remove):
        with pytest.raises(shmtensor.NotFound, match="expired"):
            call("brief")
    client.put("brief", np.ones(9))
    client.take("brief")
    assert why_missing(client, "brief") == ""
