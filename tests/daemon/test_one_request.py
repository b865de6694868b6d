"""Grants, and takes that are answered at the seal."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import shmtensor
from support.processes import eventually, in_child, script, stopped, traced

MIB = 1 << 20


def filled(size, value=1):
    return {"x": np.full(size, value, np.uint8)}


def warm_up(client, size):
    for _ in range(5):
        client.put("warm", filled(size))
        client.remove("warm")
        time.sleep(0.05)  # for the grant's pages


def replies(trace):
    return sum(line.startswith("sendmsg") for line in trace)


@pytest.mark.parametrize("size", [100, 100_000, 5 * MIB])
def test_a_warm_put_is_one_request_and_a_waiting_take_needs_no_other(daemon, client, size):
    def five_hand_offs():
        """How many objects outlasted their put, and how many replies the daemon sent."""
        warm_up(client, size)
        outlasting = 0
        with ThreadPoolExecutor() as threads, traced(daemon.process.pid, "sendmsg") as trace:
            for turn in range(5):
                taken = threads.submit(client.take, "k", 60)
                time.sleep(0.1)
                client.put("k", filled(size - turn, turn))
                outlasting += "k" in client
                assert taken.result()["x"].numpy().tolist() == [turn] * (size - turn)
                del taken
        return outlasting, replies(trace)

    # On a busy machine a taker may come late, and nothing shows that one waits.
    eventually(lambda: five_hand_offs() == (0, 10))


def test_an_idle_grant_takes_room_from_nobody(start_daemon):
    daemon = start_daemon(capacity="16M")
    client, other = daemon.client(), daemon.client()
    other.put("cached", filled(4 * MIB), evictable=True)
    warm_up(client, 4 * MIB)
    other.put("large", filled(12 * MIB, 2))
    with pytest.raises(shmtensor.Full):
        client.put("late", filled(5 * MIB, 3))
    assert client.list() == ["cached", "large"] and (other.get("large")["x"].numpy() == 2).all()
    assert (client.stats()["reserved_bytes"], client.stats()["aborts"]) == (16 * MIB, 0)


def test_a_grant_whose_pages_are_being_backed_causes_no_refusal(start_daemon):
    for _ in range(3):
        client = start_daemon(capacity="128M").client()
        client.put("first", filled(100_000))
        client.put("second", filled(40 * MIB))
        client.create("large", {"x": ((80 * MIB,), "uint8")}).seal()
        assert client.list() == ["first", "large", "second"]


def test_the_counters_show_no_grant_whose_pages_are_being_backed(start_daemon):
    client = start_daemon(capacity="128M").client()
    client.put("first", filled(128 << 10))
    client.put("second", filled(40 * MIB))
    assert client.stats()["reserved_bytes"] == 40 * MIB + (128 << 10)


WRITER = """
client = shmtensor.Client(sys.argv[1])
array = np.full(12 << 20, 7, np.uint8)
print("writing")
while True:
    client.put("mine", array, timeout=60)
    assert (client.take("mine").numpy(copy=False)[::4096] == 7).all()
"""


def test_a_writer_that_is_stopped_in_its_grant_harms_nobody(start_daemon):
    daemon = start_daemon(capacity="32M")
    client = daemon.client()
    with script(WRITER, daemon.socket) as writer:
        writer.stdout.readline()
        for _ in range(30):
            time.sleep(0.02)
            with stopped(writer.pid), pytest.raises(shmtensor.Full):
                for number in range(17):
                    client.put(f"other/{number}", filled(2 * MIB, 9))
            time.sleep(0.01)
            for key in client.list("other/"):
                assert (client.take(key)["x"].numpy(copy=False) == 9).all()
        assert writer.poll() is None


def test_a_child_does_not_write_into_its_parents_grant(client):
    client.put("held", filled(1))
    held = client.get("held")  # so that the child keeps the session
    warm_up(client, MIB)
    in_child(lambda: client.put("child", filled(MIB, 2)))
    client.put("parent", filled(MIB, 3))
    assert (client.get("child")["x"].numpy() == 2).all() and (client.get("parent")["x"].numpy() == 3).all()
    assert held.key == "held"


TAKER = """
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)
client = shmtensor.Client(sys.argv[1])
print("waiting")
view = client.take("k", 60)["x"].numpy(copy=False)
if os.fork() == 0:
    print("child")
    input()
    print((view == 5).all())
    os._exit(0)
del view
os.wait()
"""


def test_a_takers_ticket_keeps_its_object_through_a_stop_a_restart_and_a_fork(start_daemon):
    daemon = start_daemon(capacity="4M")
    client = daemon.client()

    def expect_no_room():
        with pytest.raises(shmtensor.Full, match="ended but still leased"):
            client.put("other", filled(3 * MIB, 9))

    with script(TAKER, daemon.socket) as taker:
        taker.stdout.readline()
        time.sleep(0.3)
        with stopped(taker.pid):
            client.put("k", filled(3 * MIB, 5))
            assert "k" not in client
            expect_no_room()
            daemon.restart()
            expect_no_room()
        assert taker.stdout.readline() == "child\n"
        expect_no_room()
        assert taker.communicate("\n")[0] == "True\n"
    eventually(lambda: client.stats()["reserved_bytes"] == 0)


def test_a_waiting_take_outlasts_the_daemon_and_hears_of_an_abort(daemon, client):
    hasty = daemon.hasty_client()
    with ThreadPoolExecutor() as threads:
        takes = [
            threads.submit(taker.take, key, 60) for taker, key in [(client, "a"), (hasty, "b"), (client, "c")]
        ]
        time.sleep(0.1)
        daemon.stop(signal.SIGKILL)
        time.sleep(1.3)  # longer than the hasty client bears a silent daemon
        daemon.start()
        client.put("a", filled(1))
        client.put("b", filled(1), placement="named")
        client.create("c", {"x": ((1,), "int8")}).abort()
        assert [take.result().key for take in takes[:2]] == ["a", "b"]
        assert isinstance(takes[2].exception(), shmtensor.Aborted)


def test_a_taker_that_has_gone_takes_nothing(daemon, client):
    with pytest.raises(shmtensor.Timeout, match=r"within 0\.01 s"):
        client.take("k", 0.01)
    with script(TAKER, daemon.socket) as taker:
        taker.stdout.readline()
        time.sleep(0.2)
        os.kill(taker.pid, signal.SIGINT)
        assert taker.wait(30) == -signal.SIGINT
    client.put("k", filled(1))
    assert "k" in client
