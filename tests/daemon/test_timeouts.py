"""A timeout bounds its whole call. Each call here would otherwise wait for ten minutes, or for good."""

import asyncio
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import shmtensor
from support.processes import eventually, script, stopped

MIB = 1 << 20
SHAPES = {"x": ((4,), "uint8")}
CALLS = {
    "small put": lambda client: client.put("new", np.zeros(4), timeout=0.1),
    "large put": lambda client: client.put("new", np.zeros(MIB, np.uint8), timeout=0.1),
    "named put": lambda client: client.put("new", np.zeros(4), placement="named", timeout=0.1),
    "create": lambda client: client.create("new", SHAPES, timeout=0.1),
    "stream": lambda client: client.create_stream("new", (), "uint8", 4, timeout=0.1),
    "queue": lambda client: client.queue("new", "1M", timeout=0.1),
    "take": lambda client: client.take("there", timeout=0.1),
}


@pytest.mark.parametrize("daemon_is", ["stopped", "dead"])
def test_a_call_gives_up_on_a_daemon_that_is_away_and_has_not_happened(daemon, daemon_is):
    client = daemon.client(daemon_timeout=600)
    client.put("there", np.zeros(4))
    with daemon.paused(), ThreadPoolExecutor(len(CALLS)) as threads:
        if daemon_is == "dead":
            daemon.stop(signal.SIGKILL)
        outcomes = {name: threads.submit(call, client) for name, call in CALLS.items()}
        errors = {name: outcome.exception() for name, outcome in outcomes.items()}
    for name, error in errors.items():
        assert isinstance(error, shmtensor.Unavailable) and "within the timeout" in str(error), name
    if daemon_is == "dead":
        daemon.start()
    assert client.stats()["drafts"] == 0 and client.list() == ["there"]


def test_a_coroutine_gives_up_on_a_stopped_daemon_too(daemon, client):
    async def main():
        async with shmtensor.AsyncClient(daemon.socket, daemon_timeout=600) as waiting:
            with daemon.paused():
                calls = [call(waiting) for call in CALLS.values() for _ in range(4)]  # more than have threads
                return await asyncio.gather(*calls, return_exceptions=True)

    client.put("there", np.zeros(4))
    errors = asyncio.run(main())
    assert all(isinstance(error, shmtensor.Unavailable | shmtensor.Full) for error in errors), errors
    assert client.stats()["drafts"] == 0 and client.list() == ["there"]


def test_a_restart_does_not_start_the_wait_for_room_anew(start_daemon):
    daemon = start_daemon(capacity="4M")
    client = daemon.client(daemon_timeout=600)
    client.put("filler", np.zeros(4 * MIB, np.uint8))
    with ThreadPoolExecutor() as threads:
        put = threads.submit(client.put, "k", np.zeros(MIB, np.uint8), timeout=2)
        eventually(lambda: daemon.restart() or put.done())
    assert isinstance(put.exception(), shmtensor.Full | shmtensor.Unavailable)


def test_a_queue_whose_creator_is_stopped_is_not_awaited_for_good(daemon, client):
    client.put("filler", np.zeros(56 * MIB, np.uint8))
    creating = "shmtensor.Client(sys.argv[1]).queue('q', '32M', timeout=600); print('created')"
    with script(creating, daemon.socket) as creator:
        eventually(lambda: client.stats()["space_waiters"] == 1)
        with stopped(creator.pid):
            client.remove("filler")
            eventually(lambda: client.stats()["drafts"] == 1)
            with pytest.raises(shmtensor.Timeout, match="another process is still creating"):
                client.queue("q", "16M", timeout=0.1)
        assert creator.stdout.readline() == "created\n"
    assert client.queue("q").stats()["depth"] == 0
