"""A stream has ended once a follower can see the end, although its writer has not told the daemon yet."""

import contextlib

import numpy as np
import pytest

import shmtensor
from support.processes import eventually, script, traced

ROWS = [1, 2, 3]

WRITER = """
    stream = shmtensor.Client(sys.argv[1]).create_stream("s", (), "int64", max_rows=100_000)
    stream.append(np.arange(1, 4))
    print("open")
    input()
    stream.end()
    print("ended")
"""


@contextlib.contextmanager
def followed_to_its_end(daemon, client):
    """Holds the writer's request back meanwhile. Afterwards its end() must succeed, with no abort."""
    with script(WRITER, daemon.socket) as writer:
        assert writer.stdout.readline() == "open\n"
        with traced(writer.pid, "inject=sendmsg:delay_enter=600s"):
            print(file=writer.stdin, flush=True)
            assert [row for rows in client.follow("s", timeout=60) for row in rows.numpy()] == ROWS
            yield
        assert writer.stdout.readline() == "ended\n"
    assert client.stats()["aborts"] == 0


def rows_of(found):
    return found["rows"].numpy().tolist()


def test_it_can_be_read_without_the_daemon(daemon, client):
    with followed_to_its_end(daemon, client), daemon.paused():
        found = client.get("s")
    assert rows_of(found) == rows_of(client.get("s")) == ROWS


@pytest.mark.parametrize("timeout", [None, 60])
def test_it_can_be_taken(daemon, client, timeout):
    with followed_to_its_end(daemon, client):
        assert rows_of(client.take("s", timeout)) == ROWS
    assert client.stats()["reserved_bytes"] == 0


def test_removing_it_is_no_abort(daemon, client):
    with followed_to_its_end(daemon, client):
        client.remove("s")
    assert client.stats()["reserved_bytes"] == 0


def test_overwriting_it_is_no_abort(daemon, client):
    with followed_to_its_end(daemon, client):
        client.put("s", {"rows": np.array([7])}, overwrite=True)
    assert rows_of(client.take("s")) == [7] and client.list() == []


def test_it_can_be_touched(daemon, client):
    with followed_to_its_end(daemon, client):
        client.touch("s", 0.01)
    eventually(lambda: "s" not in client)


def test_it_is_too_late_to_fail_it(daemon, client):
    with followed_to_its_end(daemon, client), pytest.raises(shmtensor.AlreadyExists):
        client.fail("s", "why")
    assert rows_of(client.get("s")) == ROWS


def test_a_stream_that_still_grows_is_no_object(client):
    with client.create_stream("s", (), "int64", max_rows=9) as stream:
        stream.append(np.array(ROWS))
        for call in (client.get, client.take, lambda key: client.touch(key, 1)):
            with pytest.raises(shmtensor.NotFound, match="has not ended"):
                call("s")
