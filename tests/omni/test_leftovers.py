"""Each way in which a request or a stage can end leaves nothing, long before the ttl of 600 s."""

import time

import pytest

from omni.payloads import described
from omni.pools import AFTER_A_KILL, empties, payloads_in
from omni.stages import Bare, Runner, Scheduler, ours
from support.processes import eventually, in_child


@pytest.fixture
def stages(daemon, start):
    return start(Scheduler, ours(daemon), 0), start(Scheduler, ours(daemon), 1)


def send(thinker, name, steps, **options):
    thinker.generate(name, steps, **options)
    thinker.flush()


def test_an_abort_while_the_sender_generates(daemon, stages):
    thinker, talker = stages
    send(thinker, "aborted", 10)
    send(thinker, "aborted_0", 4, finish=True)
    assert len(payloads_in(daemon)) == 12
    thinker.abort("aborted")
    assert len(talker.receive("aborted_0")) == 3
    assert empties(daemon)


@pytest.mark.parametrize("chunks_read", [0, 2])
def test_an_abort_after_the_sender_has_finished(daemon, stages, chunks_read):
    thinker, talker = stages
    send(thinker, "r", 10, finish=True)
    talker.receive("r", chunks_read) if chunks_read else talker.admit("r")
    assert len(payloads_in(daemon)) == 9 - chunks_read
    thinker.abort("r")
    talker.abort("r")
    assert empties(daemon)


def test_an_abort_that_reaches_the_receiver_before_the_first_chunk(daemon, stages):
    thinker, talker = stages
    talker.admit("r")
    talker.step()
    talker.abort("r")
    send(thinker, "r", 10, finish=True)
    assert empties(daemon)


def test_a_receiver_that_finishes_before_its_sender(daemon, client, stages):
    thinker, talker = stages
    send(thinker, "r", 10)
    talker.receive("r", 2)
    talker.finish("r")
    eventually(lambda: not client.list())
    send(thinker, "r", 10, finish=True)
    assert client.list() == [] and thinker.failed() == {}


def test_a_model_runner_that_drops_a_request(daemon, start):
    sender, receiver = start(Runner, ours(daemon), 0), start(Runner, ours(daemon), 1)
    assert receiver.receive_at_once("late") == described(None)
    sender.send("late")
    receiver.expect("aborted")
    time.sleep(0.5)  # for its first poll
    receiver.cleanup_finished_request("aborted-own")
    sender.send("aborted")
    assert empties(daemon)


@pytest.mark.parametrize("chunks_read", [0, 2])
def test_a_new_request_with_an_old_id_gets_its_own_chunks(daemon, stages, chunks_read):
    thinker, talker = stages
    if chunks_read:
        send(thinker, "r", 10, finish=True)
        talker.receive("r", chunks_read)
    else:
        talker.admit("r")
    talker.abort("r")
    if not chunks_read:
        talker.admit("r")
        talker.step()
        time.sleep(0.5)  # for its first polls
    send(thinker, "r", 5, finish=True)
    time.sleep(1.5)  # for each side's sweep, which must spare them
    assert len(talker.receive("r")) == 4
    assert empties(daemon)


@pytest.mark.parametrize("name", ["r" * 2000, "r\0", "r\udc80"], ids=["long", "NUL", "surrogate"])
def test_an_id_that_no_key_can_have_fails_its_request_alone(daemon, stages, name):
    thinker, talker = stages
    talker.admit(name)
    talker.step()
    send(thinker, name, 2)
    assert list(thinker.failed()) == [f"{name}-own"]
    send(thinker, "r", 10, finish=True)
    talker.receive("r", 2)
    thinker.abort(name)
    talker.abort("r", name)
    assert empties(daemon)


def test_killed_stages_and_a_slow_one(start_daemon, start):
    """In one test, because each takes half a minute."""
    daemons = [start_daemon() for _ in range(3)]
    pairs = [[start(Scheduler, ours(daemon), stage) for stage in (0, 1)] for daemon in daemons]
    for thinker, talker in pairs:
        send(thinker, "r", 10, finish=True)
        talker.receive("r", 2)
    time.sleep(1.5)  # so that the first sender dies with chunks that are tied to it, and with new ones
    send(pairs[0][0], "unread", 10)
    assert [len(payloads_in(daemon)) for daemon in daemons] == [16, 7, 7]
    pairs[0][0].kill()
    pairs[1][1].kill()
    eventually(lambda: not payloads_in(daemons[0]), AFTER_A_KILL)
    pairs[0][1].abort("r")
    assert empties(daemons[0]) and empties(daemons[1])
    assert len(pairs[2][1].receive("r")) == 9


def test_the_ttl_counts_from_a_requests_last_put_or_take(daemon, start):
    sender, receiver = start(Bare, ours(daemon, ttl=4)), start(Bare, ours(daemon), 1)
    for number in range(20):
        assert sender.put(f"r_0_{number}", number)
    for number in range(12):
        time.sleep(0.5)
        assert receiver.get(f"r_0_{number}") == described(number)
    assert empties(daemon)
    (warning,) = sender.warnings()
    assert "nobody took 'omni/payload/r_0_12' within 4 s" in warning


def close_in_a_fork(connector):
    in_child(connector.close)


def test_closing_removes_what_is_unread_but_not_in_a_fork(daemon, client, start):
    sender = start(Bare, ours(daemon))
    assert sender.put("r_0_0", 1) and sender.put("whole", 1)
    sender.run(close_in_a_fork)
    assert payloads_in(daemon) == ["r_0_0", "whole"]
    sender.close()
    assert client.list() == []
    assert sender.put("r_0_1", 1) is False
