"""A daemon that is absent, restarted or full."""

import signal

from omni.payloads import described, noise
from omni.pools import empties, payloads_in
from omni.stages import Bare, Scheduler, ours
from support.processes import eventually


def test_a_restart_of_the_daemon_loses_nothing(daemon, start):
    thinker, talker = start(Scheduler, ours(daemon), 0), start(Scheduler, ours(daemon), 1)
    thinker.generate("r", 5)
    talker.receive("r", 2)
    thinker.flush()
    daemon.stop(signal.SIGKILL)
    thinker.generate("r", 5, finish=True)
    talker.step()
    eventually(thinker.warnings)  # so its client has given the daemon up
    daemon.start()
    assert len(talker.receive("r")) == 9 and thinker.failed() == {}
    assert empties(daemon)


def test_requests_fail_while_there_is_no_daemon_and_then_work_again(daemon, start):
    daemon.stop()
    thinker, talker = (start(Scheduler, ours(daemon, timeout=0.5), stage) for stage in (0, 1))
    thinker.generate("failed", 2)
    assert list(eventually(thinker.failed)) == ["failed-own"]
    (warning,) = thinker.warnings()
    assert "payloads cannot pass between stages" in warning and daemon.socket in warning
    health = start(Bare, ours(daemon)).health()
    assert health["status"] == "unhealthy" and daemon.socket in health["error"]
    daemon.start()
    thinker.generate("r", 5, finish=True)
    assert len(talker.receive("r")) == 4


def test_an_abort_during_an_outage_is_cleaned_up_after_it(daemon, start):
    thinker = start(Scheduler, ours(daemon), 0)
    thinker.generate("r", 5)
    thinker.flush()
    daemon.stop(signal.SIGKILL)
    thinker.abort("r")
    thinker.flush()
    eventually(thinker.warnings)
    daemon.start()
    assert empties(daemon)


def test_a_put_waits_for_room_and_evicts_no_payload(daemon, start):
    sender, receiver = start(Bare, ours(daemon, timeout=60)), start(Bare, ours(daemon), 1)
    large = noise(10_000, 2048)
    assert sender.put("r_0_0", large)
    assert start(Bare, ours(daemon, timeout=0.1)).put("other_0_0", large) is False
    sender.ask("put", "r_0_1", large)
    assert payloads_in(daemon) == ["r_0_0"]
    assert receiver.get("r_0_0") == described(large)
    assert sender.answer() and receiver.get("r_0_1") == described(large)
