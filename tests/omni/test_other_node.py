"""Stages on two nodes, which are network namespaces with a daemon and a gateway each."""

import signal

import pytest

from omni.payloads import described
from omni.pools import empties, new_name, payloads_in
from omni.stages import STOCK, Bare, Runner, Scheduler, ours
from support import needs
from support.nodes import two_nodes
from support.processes import eventually

pytestmark = [needs.namespaces, needs.gateway]


@pytest.fixture
def nodes():
    with two_nodes() as both:
        for node in both:
            node.restart_gateway("--prefix", "omni/")
        yield both


def pair(start, role, nodes):
    """Both have the sender's gateway as their `node`, as they do from one edge of a configuration."""
    return [start(role, ours(node.daemon, node=nodes[0].name), stage) for stage, node in enumerate(nodes)]


def test_chunks_and_whole_payloads_equal_those_of_the_stock_connector(nodes, start):
    def results(thinker, talker, sender, receiver):
        talker.admit(names[0])
        talker.step()
        thinker.generate(names[0], 10, finish=True)
        sender.send(names[1])
        return talker.receive(names[0]), receiver.receive(names[1]), talker.warnings() + receiver.warnings()

    names = new_name(), new_name()
    expected = results(*(start(role, STOCK, stage) for role in (Scheduler, Runner) for stage in (0, 1)))
    assert results(*pair(start, Scheduler, nodes), *pair(start, Runner, nodes)) == expected
    assert len(expected[0]) == 9
    assert empties(nodes[0].daemon) and empties(nodes[1].daemon)


def test_an_abort_on_the_receivers_node_empties_the_senders(nodes, start):
    thinker, talker = pair(start, Scheduler, nodes)
    for name in "read", "unread":
        thinker.generate(name, 10, finish=True)
    thinker.flush()
    talker.receive("read", 2)
    talker.admit("unread")
    assert len(payloads_in(nodes[0].daemon)) == 16
    talker.abort("read", "unread")
    assert empties(nodes[0].daemon) and empties(nodes[1].daemon)


@pytest.mark.parametrize("side", [0, 1])
def test_a_killed_gateway_loses_nothing_and_delays_an_abort(nodes, start, side):
    thinker, talker = pair(start, Scheduler, nodes)
    for name in "r", "aborted":
        thinker.generate(name, 40, finish=True)
        talker.receive(name, 2)
    nodes[side].stop_gateway(signal.SIGKILL)
    talker.abort("aborted")
    talker.step()
    assert "gateway" in eventually(talker.warnings)[0] or nodes[0].name in talker.warnings()[0]
    nodes[side].start_gateway("--prefix", "omni/")
    assert len({repr(chunk) for chunk in talker.receive("r")}) == 39
    assert empties(nodes[0].daemon) and empties(nodes[1].daemon)


def test_a_cut_link_only_delays_chunks(nodes, start):
    sender, receiver = pair(start, Bare, nodes)
    assert sender.put("r_0_0", 0) and sender.put("r_0_1", 1)
    assert receiver.get("r_0_0") == described(0)
    with nodes[0].unplugged():
        assert receiver.get("r_0_1") is None
        (warning,) = receiver.warnings()
        assert nodes[0].name in warning and "silent" in warning
    assert eventually(lambda: receiver.get("r_0_1")) == described(1)
