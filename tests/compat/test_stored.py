"""What the first release stored opens today: its live registry, its cache files and its manifests."""

import json
import signal

import numpy as np
import pytest

import shmtensor
from compat.releases import FIRST, TODAY, needs_first_release
from precompute.datasets import audio_args, entries, make_clips, make_video, write_split
from support.processes import eventually, script

pytestmark = needs_first_release

MIB = 1 << 20

# Holds one of each state while the daemon is replaced, and then goes on with each.
HOLDER = """
client = shmtensor.Client(sys.argv[1])
def filled(value):
    return {"x": np.full(1 << 20, value, np.uint8)}
client.put("sealed", filled(1), meta={"a": 1}, ttl=5000)
client.put("named", filled(2), placement="named")
client.put("ended", filled(3))
client.put("small", {"x": np.arange(4)})
ended = client.take("ended")["x"].numpy(copy=False)
draft = client.create("draft", {"x": ((1 << 20,), "uint8")})
draft["x"].numpy()[:] = 4
with client.create_stream("short", (), "int64", max_rows=3) as short:
    short.append(np.arange(3))
stream = client.create_stream("stream", (), "int64", max_rows=1 << 17)
stream.append(np.arange(2))
follower = client.follow("stream")
print("holding")

input()
draft.seal()
stream.append(np.arange(2, 5))
stream.end()
print((ended == 3).all(), [int(value) for rows in follower for value in rows.numpy()])
"""


def overwrite_free_memory(client):
    with pytest.raises(shmtensor.Full):
        for i in range(17):
            client.put(f"filler/{i}", {"x": np.full(MIB, 99, np.uint8)})
    assert i > 5
    for key in client.list("filler/"):
        client.remove(key)


@pytest.mark.parametrize("user", [FIRST, TODAY], ids=str)
@pytest.mark.parametrize("servers", [(FIRST, TODAY), (TODAY, FIRST, TODAY)], ids=["upgrade", "rollback"])
def test_a_live_registry_is_adopted(start_daemon, user, servers):
    daemon = start_daemon(capacity="16M", programs=servers[0].programs)
    with script(HOLDER, daemon.socket, env=user.environment()) as holder:
        assert holder.stdout.readline() == "holding\n"
        client = daemon.client()
        for server in servers[1:]:
            daemon.programs = server.programs
            daemon.restart(signal.SIGKILL)
            overwrite_free_memory(client)
            rows = {row["key"]: row for row in server.inventory(daemon.socket)["objects"]}
            unsealed = {key: row["state"] for key, row in rows.items() if row["state"] != "sealed"}
            assert unsealed == {"ended": "ended", "draft": "draft", "stream": "open"}
            assert 4000 < rows["sealed"]["expires_in"] < 5000
        assert holder.communicate("\n")[0] == "True [0, 1, 2, 3, 4]\n"
    assert client.get("sealed").meta == {"a": 1}
    for key, value in [("sealed", 1), ("named", 2), ("draft", 4)]:
        assert (client.take(key)["x"].numpy() == value).all()
    for key, name, count in [("small", "x", 4), ("short", "rows", 3), ("stream", "rows", 5)]:
        assert client.take(key)[name].numpy().tolist() == list(range(count))
    eventually(lambda: client.stats()["reserved_bytes"] == 0)


def test_a_rollback_waits_for_streams_whose_rows_were_reused(start_daemon):
    daemon = start_daemon(capacity="16M")
    client = daemon.client()
    with client.create_stream("short", (), "uint8", max_rows=4 * MIB) as short:
        short.append(np.ones(3, np.uint8))
    client.put("in its rows", {"x": np.full(3 * MIB, 2, np.uint8)})
    daemon.stop()
    daemon.programs = FIRST.programs
    assert "Nothing was deleted" in daemon.run().stderr

    daemon.programs = TODAY.programs
    assert daemon.start().client().take("short")["rows"].numpy().tolist() == [1, 1, 1]
    eventually(lambda: client.stats()["ended_objects"] == 0)
    daemon.programs = FIRST.programs
    daemon.restart()
    assert (client.get("in its rows")["x"].numpy() == 2).all()


# Leases what the test puts, forks, and lets only the child keep it.
FORKER = """
client = shmtensor.Client(sys.argv[1])
print("connected")
input()
view = client.get("k")["x"].numpy(copy=False)
if os.fork() == 0:
    print("holding")
    input()
    print((view == 1).all())
    os._exit(0)
del view
os.wait()
"""


@pytest.mark.parametrize("user", [FIRST, TODAY], ids=str)
@pytest.mark.parametrize("at_connect", [FIRST, TODAY], ids=str)
@pytest.mark.parametrize("at_fork", [FIRST, TODAY], ids=str)
def test_leases_hold_whether_or_not_they_are_counted(start_daemon, user, at_connect, at_fork):
    daemon = start_daemon(capacity="16M", programs=at_connect.programs)

    def served_by(release):
        daemon.programs = release.programs
        daemon.restart()
        return daemon.client()

    with script(FORKER, daemon.socket, env=user.environment()) as forker:
        assert forker.stdout.readline() == "connected\n"
        served_by(TODAY).put("k", {"x": np.ones(MIB, np.uint8)}, evictable=True)
        served_by(at_fork)
        print(file=forker.stdin, flush=True)
        assert forker.stdout.readline() == "holding\n"
        client = served_by(TODAY)
        overwrite_free_memory(client)
        client.remove("k")
        overwrite_free_memory(client)
        assert forker.communicate("\n")[0] == "True\n"
    eventually(lambda: client.stats()["reserved_bytes"] == 0)


def test_an_ephemeral_instance_that_the_first_release_took_over_is_not_purged(start_daemon):
    daemon = start_daemon()
    daemon.client().put("k", {"x": np.ones(1)})
    guard = daemon.client()  # which keeps other daemons from purging it meanwhile
    daemon.restart(signal.SIGKILL, "--ephemeral")
    daemon.programs = FIRST.programs
    daemon.restart()
    guard.stats()
    daemon.stop(signal.SIGKILL)
    guard.close()
    shmtensor.Daemon("1M").close()
    assert daemon.start().client().list() == ["k"]


def files_in(folder, pattern):
    return {path.name: (path.stat().st_ino, path.read_bytes()) for path in folder.glob(pattern)}


def test_audio_caches_and_manifests_are_resumed(tmp_path):
    clips, cache = make_clips(tmp_path, 4), tmp_path / "cache"
    write_split(tmp_path, clips[:3])
    FIRST.run("shm-precompute", *audio_args(tmp_path))
    stored, listed = files_in(cache, "*.pt"), entries(cache)
    metadata = json.loads((cache / "manifest.json").read_text())["metadata"]

    write_split(tmp_path, clips)
    assert "1 written, 3 skipped" in TODAY.run("shm-precompute", *audio_args(tmp_path), "--skip-existing")
    assert len(stored) == 3 and stored.items() < files_in(cache, "*.pt").items()
    assert listed.items() < entries(cache).items()
    resumed = json.loads((cache / "manifest.json").read_text())["metadata"]
    assert (metadata | {"num_unique_audio": 4}).items() <= resumed.items()


def test_frame_caches_are_resumed_and_written_alike(tmp_path):
    make_video(tmp_path / "a.mp4")
    FIRST.run("shm-precompute", "video", tmp_path)
    stored = files_in(tmp_path, "*.frame_cache")

    make_video(tmp_path / "b.mp4")
    assert "1 written, 1 skipped" in TODAY.run("shm-precompute", "video", tmp_path)
    assert stored.items() < files_in(tmp_path, "*.frame_cache").items()
    assert (tmp_path / "b.mp4.frame_cache").stat().st_size == (tmp_path / "a.mp4.frame_cache").stat().st_size
