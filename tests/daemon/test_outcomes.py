"""A call that raises has not happened, and one that has happened returns."""

import asyncio
import contextlib
import signal
import sys
import time

import numpy as np
import pytest

import shmtensor
from support.processes import eventually, traced

ONE = {"x": np.ones(4)}
LARGE = {"x": np.ones(1 << 16)}


@contextlib.contextmanager
def killed_at(daemon, call, number):
    """Kills the daemon as it enters that system call for the Nth time. Starts the next one afterwards."""
    kill = f"inject={call}:error=EIO:signal=KILL:when={number}"
    with traced(daemon.process.pid, kill):
        yield
    daemon.restart(signal.SIGKILL)


def succeeds(call):
    try:
        call()
    except shmtensor.Unavailable:
        return False
    return True


# Its reads include the check of the ticket, in the middle of the commit. Its sends are the replies.
MOMENTS = [("pread64", 1), ("pread64", 2), ("futex", 1), ("sendmsg", 1), ("sendmsg", 2)]


@pytest.mark.parametrize("call", ["take", "remove", "small put", "large put"])
def test_the_daemon_dies_before_its_reply_and_stays_away(daemon, client, call):
    hasty, outcomes = daemon.hasty_client(), set()
    for moment in MOMENTS:
        client.remove("k", missing_ok=True)
        if not call.endswith("put"):
            client.put("k", ONE)
        calls = {"small put": lambda: hasty.put("k", ONE), "large put": lambda: hasty.put("k", LARGE)}
        with killed_at(daemon, *moment):
            succeeded = succeeds(calls.get(call) or (lambda: getattr(hasty, call)("k")))
            died = daemon.process.poll() is not None
        assert ("k" in client) == (succeeded == call.endswith("put")), moment
        outcomes.add((died, succeeded))
    assert {(True, True), (True, False)} <= outcomes


def test_an_overwrite_that_the_daemon_dies_in_leaves_one_object(daemon, client):
    client.put("k", ONE)
    with killed_at(daemon, "futex", 1):  # which wakes the waiters, between the seal and the old one's end
        assert succeeds(lambda: daemon.hasty_client().put("k", np.zeros(1), overwrite=True))
        assert daemon.process.poll() is not None
    assert list(client.take("k")) == ["tensor"] and client.list() == []


def test_a_seal_that_was_given_up_never_happens_although_its_array_is_held(daemon, client):
    draft = daemon.hasty_client().create("k", {"x": ((4,), "uint8")})
    array = draft["x"].numpy()
    array[:] = 5
    with daemon.paused(), pytest.raises(shmtensor.Unavailable):
        draft.seal()
    client.put("other", ONE)
    assert client.list() == ["other"] and array.tolist() == [5] * 4


async def cancelled_once(condition, coroutine):
    task = asyncio.create_task(coroutine)
    await asyncio.sleep(0)
    eventually(condition)
    time.sleep(0.1)  # the loop is busy with something else
    task.cancel()
    await asyncio.wait([task])
    return task


def test_a_coroutine_that_has_won_returns_and_its_task_is_cancelled_next(daemon, client):
    def is_put():
        return "k" in client

    def is_taken():
        return "k" not in client

    async def main():
        aio, taken = shmtensor.AsyncClient(daemon.socket), []

        async def take_and_go_on():
            taken.append(await aio.take("k"))
            await asyncio.sleep(60)

        assert not (await cancelled_once(is_put, aio.put("k", ONE))).cancelled()
        assert (await cancelled_once(is_taken, aio.take("k"))).result().key == "k"
        client.put("k", ONE)
        assert (await cancelled_once(is_taken, take_and_go_on())).cancelled()
        assert (len(taken), client.list()) == (1, [])

        client.put("k", ONE)
        with daemon.paused():
            assert (await cancelled_once(is_put, aio.take("k"))).cancelled()
        assert (await aio.stats())["objects"] == 1

    asyncio.run(main())


@pytest.mark.skipif(sys.version_info < (3, 11), reason="needs asyncio.timeout")
def test_a_timeout_that_came_too_late_cancels_nothing_afterwards(daemon, client):
    async def main():
        aio = shmtensor.AsyncClient(daemon.socket)
        client.put("k", ONE)
        async with asyncio.timeout(0.05) as limit:
            asyncio.get_running_loop().call_soon(eventually, lambda: "k" not in client)
            asyncio.get_running_loop().call_soon(limit.reschedule, 0)
            taken = await aio.take("k")
        await asyncio.sleep(0.01)
        return taken.key, limit.expired()

    assert asyncio.run(main()) == ("k", True)


@pytest.mark.parametrize("kind", ["draft", "stream"])
def test_a_cancel_after_the_seal_removes_nothing(daemon, client, kind):
    async def write(aio, sealed):
        if kind == "draft":
            async with await aio.create("k", {"x": ((4,), "uint8")}) as draft:
                await draft.seal()
                sealed.set()
        else:
            async with await aio.create_stream("k", (), "uint8", 4) as stream:
                await stream.end()
                sealed.set()

    async def main():
        sealed = asyncio.Event()
        task = asyncio.create_task(write(shmtensor.AsyncClient(daemon.socket), sealed))
        await sealed.wait()
        time.sleep(0.05)
        task.cancel()
        await asyncio.wait([task])

    asyncio.run(main())
    assert client.list() == ["k"]
