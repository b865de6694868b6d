"""Peers that die or fall silent, and links that break."""

import concurrent.futures
import contextlib
import signal
import time

import numpy as np
import pytest

import shmtensor
from support import needs
from support.nodes import HAS_UCX, two_nodes, with_each_transport
from support.paths import BUILD
from support.processes import eventually, script, stopped

pytestmark = [needs.gateway, needs.namespaces]
WITH_FAULTS = {"LD_PRELOAD": str(BUILD / "lib" / "libgateway-faults.so")}
LARGE = np.arange(4 << 20)
TAKER = """
    try:
        shmtensor.Client(sys.argv[1]).take("k", float(sys.argv[3]), node=sys.argv[2])
    except shmtensor.Error as error:
        print(type(error).__name__, error)
"""


@contextlib.contextmanager
def in_mid_transfer(there, here):
    """A taker of an object that is a minute on the wire."""
    there.traffic_control("add dev wire root tbf rate 4mbit burst 64k latency 50ms")
    with there.daemon.client() as writer, here.daemon.client() as local:
        writer.put("k", LARGE)
        with script(TAKER, here.daemon.socket, there.name, 0) as taker:
            eventually(lambda: local.stats()["drafts"] == 1)
            time.sleep(0.2)
            yield taker


def is_unleased(node):
    return node.daemon.tool("shm-ls", "-o", "leases").stdout.split() == ["LEASES", "0"]


@pytest.mark.parametrize("victim", ["sender", "receiver", "taker"])
@with_each_transport
def test_a_kill_in_mid_transfer_leaves_the_object_and_nothing_else(there, here, reader, victim):
    with in_mid_transfer(there, here) as taker:
        there.traffic_control("change dev wire root tbf rate 40mbit burst 64k latency 50ms")
        if victim == "taker":
            taker.kill()
        else:
            (there if victim == "sender" else here).restart_gateway()
            assert taker.stdout.readline().startswith(f'Unavailable node "{there.name}": ')
        eventually(lambda: is_unleased(there) and here.holds_nothing(), 10)
    there.traffic_control("del dev wire root")
    assert np.array_equal(reader.take("k", node=there.name).numpy(), LARGE)


@pytest.mark.unsanitized
@with_each_transport
def test_a_connection_that_breaks_within_a_write_costs_one_transfer(there, here, writer, reader):
    there.restart_gateway(**WITH_FAULTS)
    there.traffic_control("add dev wire root tbf rate 40mbit burst 64k latency 50ms")
    writer.put("k", LARGE)
    with pytest.raises(shmtensor.Unavailable):
        reader.take("k", node=there.name)
    there.traffic_control("del dev wire root")
    assert np.array_equal(reader.take("k", node=there.name).numpy(), LARGE)


@pytest.mark.unsanitized
@with_each_transport
def test_connections_that_break_at_any_step_end_no_gateway(there, here, writer, reader):
    for node in there, here:
        node.restart_gateway(**WITH_FAULTS, FAULTS_ONE_IN="60")
    sizes, outcomes = [10, 5000, 200_000], []
    for size in sizes:
        writer.put(str(size), LARGE[:size])
    for size in sizes * 300:
        try:
            assert np.array_equal(reader.get(str(size), node=there.name).numpy(), LARGE[:size])
            outcomes.append("whole")
        except shmtensor.Unavailable:
            outcomes.append("broken")
    assert there.gateway.poll() is None and here.gateway.poll() is None
    assert set(outcomes) == {"whole", "broken"}
    eventually(here.holds_nothing)


@contextlib.contextmanager
def taker_that_stops(there, here):
    """While the other node holds the object for it."""
    with there.daemon.client() as writer, script(TAKER, here.daemon.socket, there.name, 30) as taker:
        eventually(lambda: there.metrics()["peers"] == 1)
        with stopped(taker.pid):
            writer.put("k", LARGE)
            eventually(lambda: not is_unleased(there))
            yield taker


@pytest.mark.unsanitized
def test_silence_is_noticed_at_both_ends():
    def cut_link(there, here):
        with in_mid_transfer(there, here) as taker, there.unplugged(), here.unplugged():
            eventually(lambda: is_unleased(there) and here.holds_nothing(), 60)
            return taker.stdout.readline()

    def stopped_sender(there, here):
        with in_mid_transfer(there, here) as taker, there.paused_gateway():
            eventually(here.holds_nothing, 60)
            return taker.stdout.readline()

    def stopped_taker(there, here):
        with taker_that_stops(there, here) as taker:
            eventually(lambda: is_unleased(there), 60)
            taker.send_signal(signal.SIGCONT)
            return taker.stdout.readline()

    def on_own_nodes(scene, transport):
        with two_nodes(transport=transport) as (there, here):
            said = scene(there, here)
            assert "k" in there.daemon.client()
            return said

    # Side by side, since each only waits.
    scenes = [(cut_link, None), (stopped_sender, None), (stopped_taker, None)]
    scenes += [(cut_link, "ucx"), (stopped_sender, "ucx")] if HAS_UCX else []
    with concurrent.futures.ThreadPoolExecutor(len(scenes)) as threads:
        for said in threads.map(lambda scene: on_own_nodes(*scene), scenes):
            assert said.startswith("Unavailable node ") and " 20 s" in said


def test_a_timeout_bounds_the_wait_for_a_gateway_that_is_stopped(there, here, writer):
    writer.put("k", np.arange(4))
    patient = here.daemon.client(daemon_timeout=600)
    for node in there, here:
        with node.paused_gateway(), pytest.raises(shmtensor.Unavailable, match="within the timeout"):
            patient.take("k", 0.1, node=there.name)
    assert patient.take("k", node=there.name).numpy().tolist() == [0, 1, 2, 3]
