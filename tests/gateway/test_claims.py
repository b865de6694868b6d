"""A take that fails at its last steps loses nothing, and gives nothing twice."""

import concurrent.futures
import contextlib
import os
import random
import signal
import subprocess
import time

import numpy as np
import pytest

import shmtensor
from support import needs
from support.processes import eventually, script, stopped

pytestmark = [needs.gateway, needs.namespaces]
SMALL, LARGE = np.arange(100), np.arange(100_000)
TAKER = """
    client = shmtensor.Client(sys.argv[1])
    print()
    input()
    try:
        print(client.take("k", node=sys.argv[2]).numpy().sum())
    except shmtensor.Error as error:
        print(type(error).__name__, error)
"""


def has_unread_request(daemon, *enter):
    """`enter` leads to the network namespace of the client."""
    rows = subprocess.check_output([*enter, "ss", "-Hx"], text=True).splitlines()
    return any(daemon.socket in row and ".gateway" not in row and row.split()[2] != "0" for row in rows)


def states(node):
    return node.daemon.tool("shm-ls", "--all", "-o", "state").stdout.split()[1:]


@contextlib.contextmanager
def taker_before_its_verdict(there, here):
    """Gives the taker once its object is claimed, while the other gateway is stopped and has not said so."""
    with script(TAKER, here.daemon.socket, there.name) as taker, contextlib.ExitStack() as gateway:
        taker.stdout.readline()
        with there.daemon.paused():
            print(file=taker.stdin, flush=True)
            eventually(lambda: has_unread_request(there.daemon, *there.enter))
            gateway.enter_context(there.paused_gateway())
        eventually(lambda: states(there) == ["claimed"])
        yield taker


def fail_a_take(there, here, victim):
    with taker_before_its_verdict(there, here) as taker:
        if victim == "taker":
            return taker.kill()
        {"link": here.reset_links, "sender": there.restart_gateway, "receiver": here.restart_gateway}[
            victim
        ]()
        said = taker.stdout.readline()
        assert said.startswith("Unavailable") and 'repeat it: "k" may be kept for this node' in said


@pytest.mark.parametrize(
    "victim, content", [("link", SMALL), ("sender", LARGE), ("receiver", SMALL), ("taker", LARGE)]
)
def test_what_a_failed_take_has_claimed_goes_to_its_node_alone(
    nodes, there, here, writer, reader, victim, content
):
    writer.put("k", content, meta={"age": "old"})
    fail_a_take(there, here, victim)
    for node in nodes:
        node.daemon.restart()
        node.restart_gateway()
    assert "k" not in writer and writer.list() == []
    for call in writer.get, writer.take, writer.touch:
        with pytest.raises(shmtensor.NotFound):
            call("k")
    with pytest.raises(shmtensor.NotFound):
        writer.take("k", node=there.name)  # as any third node would

    writer.put("k", SMALL, meta={"age": "new"})
    with reader.take("k", node=there.name) as first:
        assert first.meta == {"age": "old"} and np.array_equal(first.numpy(), content)
    assert reader.take("k", node=there.name).meta == {"age": "new"}
    with pytest.raises(shmtensor.NotFound):
        reader.take("k", node=there.name)
    eventually(lambda: states(there) == states(here) == [])


@pytest.mark.parametrize("victim", ["sender", "receiver"])
def test_a_lost_confirmation_is_sent_again_and_nobody_gets_the_object_meanwhile(
    there, here, writer, reader, victim
):
    writer.put("k", LARGE)
    node = there if victim == "sender" else here
    with taker_before_its_verdict(there, here) as taker:
        with here.daemon.paused():
            there.gateway.send_signal(signal.SIGCONT)
            eventually(lambda: has_unread_request(here.daemon))
            node.stop_gateway(signal.SIGKILL)
        assert int(taker.stdout.readline()) == LARGE.sum()
    here.daemon.restart()
    eventually(here.holds_nothing)
    assert (states(there), states(here), reader.list()) == (["claimed"], ["sealed"], [])
    node.start_gateway()
    if victim == "sender":
        with pytest.raises(shmtensor.NotFound):
            reader.take("k", node=there.name)
    eventually(lambda: states(there) == states(here) == [])


def test_a_claimed_object_whose_taker_never_returns_can_be_removed(there, here, writer, reader):
    writer.put("k", LARGE)
    fail_a_take(there, here, "taker")
    writer.remove("k")
    eventually(lambda: writer.stats()["reserved_bytes"] == 0)
    with pytest.raises(shmtensor.NotFound):
        reader.take("k", node=there.name)


def test_a_taker_that_stops_holds_up_no_other_on_its_node_and_then_gets_nothing(there, here, writer, reader):
    writer.put("k", SMALL)
    with taker_before_its_verdict(there, here) as taker:
        with stopped(taker.pid):
            there.gateway.send_signal(signal.SIGCONT)
            assert np.array_equal(reader.take("k", node=there.name).numpy(), SMALL)
            eventually(lambda: states(here) == ["aborted"])  # the receipt has gone
        assert taker.stdout.readline().startswith("NotFound")
    assert here.metrics()["failed_transfers_total"] == there.metrics()["failed_transfers_total"] == 0


def content_of(number):
    return np.full(random.Random(number).choice([9, 9, 1000, 4000, 40_000]), number)


def test_four_takers_under_kills_and_cuts(nodes):
    least_remote_takes = int(os.environ.get("SHMTENSOR_REMOTE_TAKES", 300))
    earliest_end = time.monotonic() + float(os.environ.get("SHMTENSOR_CHAOS_SECONDS", 0))
    chance, keys = random.Random(os.environ.get("SHMTENSOR_SEED", "0")), ["k0", "k1", "k2"]
    published, local, remote, doubtful, faults, is_over = [], [], [], [], 0, False

    def publish(client, number):
        while not is_over:
            try:
                client.put(keys[number % 3], content_of(number), meta={"number": number})
                published.append(number)
            except shmtensor.AlreadyExists:
                time.sleep(0.001)
            number += 2

    def take(client, key, source, timeout=None):
        with client.take(key, timeout, node=source) as got:
            assert np.array_equal(got.numpy(copy=False), content_of(got.meta["number"]))
            (remote if source else local).append(got.meta["number"])

    def keep_taking(client, other, chance):
        while not is_over:
            try:
                take(client, chance.choice(keys), other.name if chance.random() < 0.8 else None, 0.01)
            except shmtensor.Timeout:
                pass
            except shmtensor.Unavailable as error:
                doubtful.extend([error] * ("last step" in str(error)))
                time.sleep(0.001)

    def cut(node):
        with node.unplugged():
            time.sleep(0.05)

    harms = [cut, lambda n: n.reset_links(), lambda n: n.restart_gateway(), lambda n: n.daemon.restart()]
    pairs = [(node.daemon.client(), other) for node, other in (nodes, nodes[::-1]) for _ in range(2)]
    with concurrent.futures.ThreadPoolExecutor(6) as threads:
        actors = [threads.submit(publish, node.daemon.client(), first) for first, node in enumerate(nodes)]
        actors += [threads.submit(keep_taking, *pair, random.Random(chance.random())) for pair in pairs]
        try:
            while len(remote) < least_remote_takes or time.monotonic() < earliest_end:
                assert [actor.result() for actor in actors if actor.done()] == []
                goal, latest = len(remote) + chance.randrange(30), time.monotonic() + 0.5
                while len(remote) < goal and time.monotonic() < latest:
                    time.sleep(0.001)
                chance.choice(harms)(chance.choice(nodes))
                faults += 1
        finally:
            is_over = True
        for actor in actors:
            actor.result()

    for client, other in pairs:
        for key in keys:
            with contextlib.suppress(shmtensor.NotFound):
                while True:
                    take(client, key, other.name)
    takes = f"{len(remote)} remote takes, {len(local)} local"
    print(f"tally: {takes}, {faults} faults, {len(doubtful)} failures at the last step")
    assert sorted(local + remote) == sorted(published)
    eventually(lambda: all(states(node) == [] and node.holds_nothing() for node in nodes), 40)
