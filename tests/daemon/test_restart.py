"""Stopping, killing, restarting and purging the daemon under connected clients."""

import os
import signal
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import shmtensor
from support import needs
from support.paths import BIN
from support.processes import eventually, script, stopped

MIB = 1 << 20


def filled(value, size=MIB):
    return {"x": np.full(size, value, np.uint8)}


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_objects_are_read_throughout_and_calls_wait_for_the_next_daemon(daemon, client, how):
    client.put("pool", filled(1), meta={"a": 1})
    client.put("named", filled(2), placement="named")
    daemon.stop(how)
    assert [client.get(key)["x"].numpy().max() for key in client.list()] == [2, 1]
    with ThreadPoolExecutor() as threads:
        put, get = threads.submit(client.put, "late", filled(3)), threads.submit(client.get, "late", 60)
        daemon.start()
        put.result()
        assert get.result()["x"].numpy().min() == 3
    assert daemon.client().get("pool").meta == {"a": 1}


def test_a_larger_capacity_grows_the_pool_under_held_views(start_daemon):
    daemon = start_daemon(capacity="2M")
    client = daemon.client()
    client.put("old", filled(1))
    old = client.get("old")["x"].numpy(copy=False)
    daemon.restart(signal.SIGTERM, "--capacity", "64M")
    client.put("large", filled(2, 40 * MIB))
    assert (client.get("large")["x"].numpy(copy=False) == 2).all() and (old == 1).all()


def test_a_smaller_capacity_is_refused_and_deletes_nothing(daemon, client):
    client.put("a", filled(1, 8 * MIB))
    daemon.stop()
    refused = daemon.run("--capacity", "4M", "--ephemeral")
    assert refused.returncode == 1
    assert (
        "8.0 MiB, more than the capacity of 4.0 MiB" in refused.stderr
        and "Nothing was deleted" in refused.stderr
    )
    assert "a" in daemon.start().client()


def test_a_second_daemon_and_a_purge_are_refused_while_one_runs(daemon, client):
    for options in ([], ["--purge"]):
        refused = daemon.run(*options)
        assert refused.returncode == 1 and "another daemon is running" in refused.stderr
    os.unlink(daemon.socket + ".lock")  # as a cleaner of /tmp would
    assert "running daemon holds" in daemon.run("--purge").stderr
    client.put("a", filled(1))
    assert "a" in daemon.client()


def test_a_path_that_is_not_a_dead_socket_is_left_alone(daemon):
    daemon.stop()
    Path(daemon.socket).write_text("mine")
    assert "is not a socket" in daemon.run().stderr
    assert Path(daemon.socket).read_text() == "mine"
    os.unlink(daemon.socket)
    with socket.socket(socket.AF_UNIX) as other:
        other.bind(daemon.socket)
        assert "another program listens" in daemon.run().stderr


def test_a_purged_instance_never_mixes_with_the_next(daemon, client):
    client.put("a", filled(1))
    view, draft = client.get("a")["x"].numpy(copy=False), client.create("b", {"x": ((1,), "uint8")})
    daemon.stop(signal.SIGKILL)
    assert daemon.run("--purge").returncode == 0
    assert (daemon.segments(), os.listdir(daemon.folder)) == ([], [])
    with pytest.raises(shmtensor.Unavailable, match="no daemon listens"):
        client.get("a")

    daemon.start().client().put("a", filled(2))
    assert client.get("a")["x"].numpy().max() == 2 and view.max() == 1
    with pytest.raises(shmtensor.Unavailable, match="deleted its objects"):
        draft.seal()


def test_a_reader_moves_on_from_segments_that_somebody_deleted(daemon, client):
    daemon.stop()
    for segment in daemon.segments():
        segment.unlink()
    daemon.start().client().put("a", filled(1))
    assert client.get("a")["x"].numpy().max() == 1


def test_an_ephemeral_daemon_leaves_nothing(start_daemon):
    daemon = start_daemon("--ephemeral")
    client = daemon.client()
    client.put("a", filled(1), placement="named")
    daemon.stop(signal.SIGINT)
    assert (daemon.segments(), os.listdir(daemon.folder)) == ([], [])


def test_a_stopped_daemon_fails_calls_in_time_and_does_not_carry_them_out_later(daemon):
    client = daemon.hasty_client()
    client.put("a", filled(1))
    with daemon.paused():
        assert client.get("a")["x"].numpy().max() == 1
        for call in (
            lambda: client.put("b", filled(2, 10)),
            lambda: client.put("c", filled(2)),
            lambda: client.take("a"),
        ):
            with pytest.raises(shmtensor.Unavailable, match="has not answered for 1 s"):
                call()
    patient = daemon.client()
    eventually(lambda: patient.stats()["reserved_bytes"] == MIB)
    assert patient.list() == ["a"]


def test_a_live_daemon_may_hold_a_request_for_longer_than_a_silent_one(start_daemon):
    client = start_daemon(capacity="2M").hasty_client()
    client.put("a", filled(1, 2 * MIB), ttl=1.5)
    client.put("b", filled(2), timeout=60)
    assert client.list() == ["b"]


HOLDER = """
view = shmtensor.Client(sys.argv[1]).take("a")["x"].numpy(copy=False)
print(os.getpid())
input()
print(view.min(), view.max())
time.sleep(99)
"""


def test_a_stopped_client_keeps_its_lease_and_a_killed_one_does_not(start_daemon):
    daemon = start_daemon(capacity="2M")
    client = daemon.client()
    client.put("a", filled(1, 2 * MIB))
    with script(HOLDER, daemon.socket) as holder:
        holder.stdout.readline()
        with stopped(holder.pid):
            daemon.restart()
            with pytest.raises(shmtensor.Full, match=r"2\.0 MiB ended but still leased"):
                client.put("b", filled(2), timeout=0.1)
        print(file=holder.stdin, flush=True)
        assert holder.stdout.readline() == "1 1\n"
        threading.Timer(0.05, holder.kill).start()
        client.put("b", filled(2), timeout=60)


@needs.namespaces
def test_a_client_in_its_own_namespaces_needs_only_the_two_mounts(daemon, client, tmp_path):
    client.put("a", filled(1))
    mounts = f"""set -e; mount --bind /dev/shm {tmp_path}; mount -t tmpfs none /dev/shm
        mount --bind {tmp_path} /dev/shm
        mount -t tmpfs none /run; mkdir /run/shmtensor; mount --bind {daemon.folder} /run/shmtensor
        mount -t tmpfs none {daemon.folder}; exec "$@" """
    container = [
        "unshare",
        "--pid",
        "--mount-proc",
        "--net",
        "--ipc",
        "--kill-child",
        "sh",
        "-c",
        mounts,
        "sh",
    ]
    with script(HOLDER, "/run/shmtensor/daemon.sock", prefix=container) as holder:
        assert holder.stdout.readline() == "1\n"
        daemon.restart()
        client.put("b", filled(2))
        assert client.stats()["ended_objects"] == 1
        print(file=holder.stdin, flush=True)
        assert holder.stdout.readline() == "1 1\n"
    eventually(lambda: client.stats()["ended_objects"] == 0)


@needs.namespaces
@pytest.mark.unsanitized
def test_a_small_dev_shm_is_an_error_and_never_a_signal(tmp_path):
    small = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs -o size=64M none /dev/shm && exec "$@"', "sh"]
    refused = subprocess.run(
        [*small, BIN / "shmtensord", "--socket", tmp_path / "s", "--capacity", "4G"],
        capture_output=True,
        text=True,
    )
    assert "cannot reserve 4.0 GiB" in refused.stderr and "/dev/shm has 64.0 MiB free" in refused.stderr

    crowded = """
        client = shmtensor.Client(shmtensor.Daemon("48M").socket)
        with open("/dev/shm/other", "wb") as other:
            other.write(bytes(40 << 20))
        for placement in ("pool", "named"):
            try:
                client.put("a", {"x": np.ones(30 << 20, np.uint8)}, placement=placement)
            except shmtensor.Full as error:
                print("/dev/shm is full" in str(error), client.stats()["reserved_bytes"])
        os.unlink(other.name)
        client.put("a", {"x": np.ones(30 << 20, np.uint8)})
        print(client.list())
    """
    with script(crowded, prefix=small) as user:
        assert user.communicate()[0] == "True 0\nTrue 0\n['a']\n"
