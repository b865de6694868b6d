"""Several writers of one key: what a seal may replace, and whose abort a waiter hears of."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import shmtensor
from support import needs
from support.processes import eventually, script

SHAPES = {"x": ((4,), "int64")}


def draft_of(client, value, **options):
    draft = client.create("k", SHAPES, **options)
    draft["x"].numpy()[:] = value
    return draft


def value_in(obj):
    return int(obj["x"].numpy()[0])


@pytest.mark.parametrize("placement", ["pool", "named"])
@pytest.mark.parametrize("size", [4, 100_000])
@pytest.mark.parametrize("restart", [False, True])
def test_a_plain_draft_replaces_nothing(daemon, client, placement, size, restart):
    draft = draft_of(client, 1, placement=placement)
    client.put("k", {"x": np.full(size, 2)}, overwrite=True)
    if restart:
        daemon.restart()
    with pytest.raises(shmtensor.AlreadyExists):
        draft.seal()
    assert value_in(client.take("k")) == 2
    assert client.list() == [] and client.stats()["drafts"] == 0


def test_a_plain_draft_is_sealed_once_the_other_object_has_gone(client):
    for end in (client.remove, lambda _: time.sleep(0.3)):
        draft = draft_of(client, 1)
        client.put("k", {"x": np.full(4, 2)}, overwrite=True, ttl=600 if end == client.remove else 0.2)
        end("k")
        draft.seal()
        assert value_in(client.take("k")) == 1


def test_of_two_overwrites_the_later_seal_stands(client):
    first, second = draft_of(client, 1, overwrite=True), draft_of(client, 2, overwrite=True)
    second.seal()
    first.seal()
    assert value_in(client.take("k")) == 1 and client.list() == []


@needs.root
def test_a_seal_does_not_replace_what_another_user_has_published_meanwhile(start_daemon):
    daemon = start_daemon("--group", "64100")
    alices = """
os.setgroups([64100]), os.setgid(64101), os.setuid(64101)
draft = shmtensor.Client(sys.argv[1]).create("k", {"x": ((4,), "int64")}, overwrite=True)
print("drafted")
input()
try:
    draft.seal()
except shmtensor.PermissionDenied:
    print("refused")
"""
    with script(alices, daemon.socket) as alice:
        assert alice.stdout.readline() == "drafted\n"
        daemon.client().put("k", {"x": np.full(4, 2)}, overwrite=True)
        assert alice.communicate("\n")[0] == "refused\n"
    assert value_in(daemon.client().get("k")) == 2


def async_call(name):
    async def wait(socket):
        async with shmtensor.AsyncClient(socket) as client:
            return await getattr(client, name)("k", 60)

    return lambda client: asyncio.run(wait(client.socket))


WAITERS = {
    "get": lambda client: client.get("k", 60),
    "take": lambda client: client.take("k", 60),
    "async get": async_call("get"),
    "async take": async_call("take"),
}
DOOMED_WRITER = """
draft = shmtensor.Client(sys.argv[1]).create("k", {"x": ((4,), "int64")}, overwrite=True)
print("drafted")
input()
"""


@pytest.mark.parametrize("waiter", WAITERS)
def test_a_waiter_outlasts_every_writer_but_the_last(daemon, client, waiter):
    kept = draft_of(client, 1)
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(WAITERS[waiter], client)
        time.sleep(0.2)
        draft_of(client, 2, overwrite=True).abort()
        with script(DOOMED_WRITER, daemon.socket) as doomed:
            doomed.stdout.readline()
        eventually(lambda: client.stats()["aborts"] == 2)
        time.sleep(0.1)
        kept.seal()
        assert value_in(waiting.result()) == 1


@pytest.mark.parametrize("waiter", WAITERS)
def test_a_waiter_hears_when_the_last_writer_gives_up(client, waiter):
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(WAITERS[waiter], client)

        def both_give_up():
            for draft in [draft_of(client, 1), draft_of(client, 2, overwrite=True)]:
                draft.abort()
            return waiting.done()

        eventually(both_give_up)  # nothing shows that the waiter has begun
        assert isinstance(waiting.exception(), shmtensor.Aborted)
