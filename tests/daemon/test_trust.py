"""Real users and groups, and peers that break the rules."""

import array
import contextlib
import os
import random
import resource
import socket
import struct
from pathlib import Path

import numpy as np
import pytest

import shmtensor
from support import needs
from support.processes import eventually, in_child

GROUP, ALICE, BOB, OUTSIDER = 64100, 64101, 64102, 64103
ONE = {"x": np.ones(4, np.float32)}
ATTACH, RESERVE, PUBLISH, END, SWEEP = 1, 2, 3, 4, 7
VERSION = 1


def as_user(uid, function):
    def switched():
        os.setgroups([] if uid == OUTSIDER else [GROUP])
        os.setgid(uid)
        os.setuid(uid)
        return function()

    return in_child(switched)


def openable(paths, flags):
    opened = []
    for path in paths:
        with contextlib.suppress(PermissionError, FileNotFoundError):
            os.close(os.open(path, flags))
            opened.append(path.name.replace(".spare.", ".").split(".")[3])
    return sorted(set(opened))


@needs.root
def test_an_outsider_can_open_nothing_and_a_member_only_what_it_needs(start_daemon):
    daemon = start_daemon("--group", str(GROUP))
    client = daemon.client()
    client.put("a", ONE, placement="named")
    with pytest.raises(shmtensor.PermissionDenied, match="join its group"):
        as_user(OUTSIDER, daemon.client)
    assert as_user(OUTSIDER, lambda: openable(daemon.segments(), os.O_RDONLY)) == []
    assert as_user(ALICE, lambda: openable(daemon.segments(), os.O_RDWR)) == [
        "counts",
        "pool",
        "tensor",
        "uses",
    ]

    daemon.args = ["--capacity", "64M"]
    daemon.restart()
    assert as_user(ALICE, lambda: openable(daemon.segments(), os.O_RDONLY)) == []
    with pytest.raises(shmtensor.PermissionDenied):
        as_user(ALICE, daemon.client)


@needs.root
def test_a_member_reads_everything_and_changes_only_its_own(start_daemon):
    daemon = start_daemon("--group", str(GROUP))
    as_user(ALICE, lambda: [daemon.client().put(key, ONE) for key in "ab"])
    assert as_user(BOB, lambda: daemon.client().get("a")["x"].numpy().sum()) == 4
    for method in ("remove", "take", "touch"):
        with pytest.raises(shmtensor.PermissionDenied, match=f"belongs to user {ALICE}"):
            as_user(BOB, lambda method=method: getattr(daemon.client(), method)("a"))
    as_user(ALICE, lambda: daemon.client().remove("a"))
    daemon.client().remove("b")


@needs.root
def test_a_registry_that_another_user_planted_is_not_adopted(daemon, client):
    client.put("a", ONE)
    daemon.stop()
    for path in daemon.segments():
        os.chown(path, OUTSIDER, OUTSIDER)
    assert daemon.start().client().list() == []


def test_no_client_writes_under_the_reserved_prefix(client):
    for write in (lambda: client.put("@audio/x", ONE), lambda: client.create_stream("@", (1,), "uint8", 1)):
        with pytest.raises(shmtensor.PermissionDenied, match="kept for computed features"):
            write()


class RawPeer(socket.socket):
    def __init__(self, daemon):
        super().__init__(socket.AF_UNIX)
        self.settimeout(30)
        self.connect(daemon.socket)
        self.instance = int(os.readlink(daemon.socket + ".registry").split(".")[2], 16)

    def frame(self, op, body=b"", size=None, version=VERSION):
        size = len(body) if size is None else size
        return struct.pack("<IHBBQQQ", size, op, 0, version, self.instance, 0, 1 << 63) + body

    def answer(self):
        """(status, text, descriptors), or None if the daemon hung up."""
        with contextlib.suppress(ConnectionResetError):
            data, fds, _, _ = socket.recv_fds(self, 65536, 2)
            if data:
                return struct.unpack_from("<H", data, 4)[0], data[44:].decode(), fds
        return None


def assert_serves(daemon):
    client = daemon.client()
    client.put("probe", ONE)
    assert client.take("probe")["x"].numpy().sum() == 4
    eventually(lambda: client.stats()["reserved_bytes"] == 0)


def test_malformed_requests_get_a_reason(daemon):
    for request, reason in [
        (lambda peer: peer.frame(99), "no request 99"),
        (lambda peer: peer.frame(RESERVE, size=1 << 31), "the limit is 2097152"),
        (lambda peer: peer.frame(RESERVE, b"\xff\xff\xff\xff"), "ends inside a field"),
        (lambda peer: peer.frame(RESERVE, b"\1\0\0\0k\0\0\xff\xff\xff\x7f"), "a list of 2147483647 items"),
        (lambda peer: peer.frame(PUBLISH, b"\xff" * 17), "was removed"),
        (lambda peer: peer.frame(END, b"\xff" * 8 + b"\0\0"), "after its last field"),
        (lambda peer: peer.frame(ATTACH, version=0), "restart or upgrade the client"),
        (lambda peer: peer.frame(END, b"\xff" * 8, version=0), "restart or upgrade the client"),
        (lambda peer: peer.frame(SWEEP, version=VERSION + 1), "restart or upgrade the client"),
        (lambda peer: peer.frame(END, b"\xff" * 8 + b"\0"), "has ended"),
        (lambda peer: peer.frame(SWEEP) * 2, "before the last was answered"),
    ]:
        with RawPeer(daemon) as peer:
            peer.sendall(request(peer))
            assert reason in peer.answer()[1]
    assert_serves(daemon)


def test_noise_stray_descriptors_and_peers_that_never_read_harm_nobody_else(daemon):
    assert_serves(daemon)
    descriptors = Path(f"/proc/{daemon.process.pid}/fd")
    before, noise = len(list(descriptors.iterdir())), random.Random(1)
    for _ in range(300):
        with RawPeer(daemon) as peer:
            rights = (socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", [0] * noise.choice([1, 2, 200])))
            peer.sendmsg([peer.frame(noise.randrange(15), noise.randbytes(noise.randrange(60)))], [rights])
    with RawPeer(daemon) as halfway, RawPeer(daemon) as deaf:
        halfway.sendall(halfway.frame(RESERVE, size=1000))
        with contextlib.suppress(ConnectionError):
            for _ in range(100_000):
                deaf.sendall(deaf.frame(SWEEP))
        assert_serves(daemon)
    eventually(lambda: len(list(descriptors.iterdir())) <= before + 1)


@pytest.mark.skipif(resource.getrlimit(resource.RLIMIT_NOFILE)[1] < 10_000, reason="needs ulimit -Hn 10000")
def test_a_process_that_floods_with_connections_or_tables_meets_its_own_limit(daemon):
    def flood():
        resource.setrlimit(resource.RLIMIT_NOFILE, (10_000, 10_000))
        peers = [RawPeer(daemon) for _ in range(4097)]
        answers = [peers[-1].answer()]
        while len(answers) == 1 or answers[-1][0] == 0:
            peers[0].sendall(peers[0].frame(ATTACH, bytes(4)))
            answers.append(peers[0].answer())
        in_child(lambda: assert_serves(daemon))
        return answers[0][1], len(answers) - 2, answers[-1][1]

    connections, tables, refusal = in_child(flood)
    assert "too many connections" in connections
    assert tables == 2048 and "2048 for one process" in refusal


def test_a_scribbled_or_truncated_lease_table_harms_only_its_owner(daemon, client):
    client.put("held", ONE)
    held = client.take("held")["x"].numpy(copy=False)
    with RawPeer(daemon) as peer:
        peer.sendall(peer.frame(ATTACH, bytes(4)))
        table, lock = peer.answer()[2]
        for damage in (
            lambda: os.write(table, random.Random(1).randbytes(2 << 20)),
            lambda: os.ftruncate(table, 3),
        ):
            damage()
            client.put("other", {"x": np.zeros(4, np.float32)})
            client.remove("other")
            assert client.stats()["ended_objects"] == 1 and held.sum() == 4
            assert daemon.tool("shm-ls", "--all").returncode == 0
        os.close(table)
        os.close(lock)


def test_an_entry_of_an_unknown_kind_fails_only_that_object(daemon, client):
    client.put("future", ONE)
    client.put("present", ONE)
    with open(daemon.socket + ".registry", "r+b", buffering=0) as registry:
        (entries,) = struct.unpack_from("<Q", registry.read(64), 48)
        os.pwrite(registry.fileno(), b"\x09", entries + 48)
    daemon.restart()
    with pytest.raises(shmtensor.Unsupported, match="newer shmtensor"):
        client.get("future")
    assert client.get("present")["x"].numpy().sum() == 4
    assert "future" in daemon.tool("shm-ls").stdout
