"""The plug-ins' connection to a real daemon that fails, and their warnings."""

import asyncio
import contextlib
import threading

import pytest

import shmtensor
from servers import faults
from shmtensor._serving import link as _link
from support.processes import eventually


def use(link):
    try:
        return link.client().stats()
    except shmtensor.Error as error:
        link.report(error)
        return None


@pytest.fixture
def link(daemon, monkeypatch):
    monkeypatch.setattr(_link, "SILENCE", 0.5)
    link = _link.Link(daemon.socket, "slower")
    eventually(lambda: link.start() or use(link))
    return link


@pytest.mark.parametrize("fault", [faults.stopped, faults.killed])
def test_bad_uploads_do_not_hide_an_outage(daemon, link, fault, warnings):
    for _ in range(3):
        link.report(shmtensor.BadMedia("a file\nWARNING forged"))
    with fault(daemon):
        assert [use(link) for _ in range(3)] == [None] * 3
    assert warnings[0] == "shmtensor: slower: a file\\nWARNING forged"
    assert len(warnings) == 2 and daemon.socket in warnings[1]
    eventually(lambda: use(link))


def test_no_caller_waits_for_a_daemon_that_is_known_to_be_stopped(daemon, link, monkeypatch):
    """Connecting would never end here, so a caller who waited for it would not either."""
    tries, released = [], threading.Event()

    def connect(*arguments, **keywords):
        tries.append(1)
        released.wait()
        return shmtensor.connect(*arguments, **keywords)

    async def on_event_loop():
        return use(link)

    monkeypatch.setattr(_link, "connect", connect)
    with contextlib.ExitStack() as outage:
        outage.callback(released.set)
        outage.enter_context(daemon.paused())
        assert use(link) is None
        for _ in range(1000):
            assert use(link) is None and link.problem()
        assert asyncio.run(on_event_loop()) is None
        assert len(tries) == 1
    eventually(lambda: use(link))
