"""An async client has few threads, they end with it, and calls that wait hold up no others."""

import asyncio
import gc
import io
import math
import os
import threading
import time

import numpy as np
import pytest

import shmtensor
from support.media import noise_wav
from support.processes import eventually, in_child

MANY = 60  # several times the threads of any kind of call
KIB = np.zeros(1 << 10, np.uint8)
HALF = np.zeros(1 << 19, np.uint8)

WAITS_FOR_ROOM = {
    "put": lambda aio, key, timeout: aio.put(key, HALF, timeout=timeout),
    "create": lambda aio, key, timeout: aio.create(key, {"x": (HALF.shape, "uint8")}, timeout=timeout),
    "stream": lambda aio, key, timeout: aio.create_stream(key, (), "uint8", HALF.size, timeout=timeout),
    "queue": lambda aio, key, timeout: aio.queue(key, HALF.size, timeout=timeout),
}
WAITS = WAITS_FOR_ROOM | {
    "features": lambda aio, key, timeout: aio.audio(
        np.full(HALF.size // 4, 0.5), "waveform", rate=16000, key=key, timeout=timeout
    ),
    "get": lambda aio, key, timeout: aio.get(key, timeout),
    "take": lambda aio, key, timeout: aio.take(key, timeout),
    "follow": lambda aio, key, timeout: anext(aio.follow(key, timeout)),
}


@pytest.fixture
def full(start_daemon):
    """A daemon with room for KIB, and none for HALF."""
    daemon = start_daemon(capacity="1M")
    daemon.client().put("ballast", np.zeros(3 << 18, np.uint8))
    return daemon


@pytest.fixture
def new_threads():
    before = set(os.listdir("/proc/self/task"))
    return lambda: len(set(os.listdir("/proc/self/task")) - before)


async def pending(wait, aio, timeout=math.inf):
    tasks = [asyncio.ensure_future(wait(aio, f"k{i}", timeout)) for i in range(MANY)]
    await asyncio.sleep(0.3)
    return tasks


@pytest.mark.parametrize("wait", WAITS)
def test_waiting_calls_take_few_threads_hold_up_no_others_and_end_at_close(full, new_threads, wait):
    async def main():
        async with shmtensor.AsyncClient(full.socket) as aio:
            tasks = await pending(WAITS[wait], aio)
            assert new_threads() <= 16
            await aio.put("fits", KIB)
            (await aio.take("fits")).release()
            async with await aio.create("fits", {"x": ((1,), "uint8")}):
                pass
            await aio.remove("fits")
            assert not any(task.done() for task in tasks)
        for error in await asyncio.gather(*tasks, return_exceptions=True):
            assert isinstance(error, shmtensor.InvalidArgument) and "closed" in str(error)
        eventually(lambda: new_threads() == 0)  # while the loop and the client still exist

    asyncio.run(main())
    assert full.client().list() == ["ballast"]


@pytest.mark.parametrize("wait", WAITS)
def test_the_time_in_the_queue_for_a_thread_counts(full, wait):
    """Those ahead never leave their threads, so a timeout that began only on a thread would never end."""

    async def main():
        async with shmtensor.AsyncClient(full.socket) as aio:
            tasks = await pending(WAITS[wait], aio)
            start = time.monotonic()
            with pytest.raises(
                shmtensor.Full if wait in WAITS_FOR_ROOM else (shmtensor.Timeout, shmtensor.Full)
            ):
                await WAITS[wait](aio, "last", 0.2)
            assert time.monotonic() - start >= 0.2
        await asyncio.gather(*tasks, return_exceptions=True)

    asyncio.run(main())


def test_a_queued_put_lands_when_its_room_comes_though_those_ahead_still_wait(full):
    async def main():
        async with shmtensor.AsyncClient(full.socket) as aio:
            await aio.put("small ballast", HALF[: 200 << 10])
            tasks = await pending(WAITS["put"], aio)
            small = asyncio.create_task(aio.put("small", HALF[: 100 << 10], timeout=math.inf))
            await asyncio.sleep(0.1)
            assert not small.done()
            await aio.remove("small ballast")
            await small
            assert not any(task.done() for task in tasks)
        await asyncio.gather(*tasks, return_exceptions=True)

    asyncio.run(main())


def test_all_waiting_puts_land_as_the_same_client_makes_room(full):
    async def main():
        async with shmtensor.AsyncClient(full.socket) as aio:
            puts = await pending(WAITS["put"], aio)
            await aio.remove("ballast")

            async def take(key):
                (await aio.take(key, math.inf)).release()

            await asyncio.gather(*puts, *(take(f"k{i}") for i in range(MANY)))
            assert aio.list() == []

    asyncio.run(main())


def test_many_features_are_each_computed_once_and_a_stream_is_read_once(daemon, client, tmp_path):
    content = noise_wav(tmp_path / "a.wav").read_bytes()

    class Unseekable:
        def __init__(self):
            self.read = io.BytesIO(content).read

    async def main():
        async with shmtensor.AsyncClient(daemon.socket) as aio:
            clips = [aio.audio(np.full(1600, i / MANY), "waveform", rate=16000) for i in range(MANY)]
            clips += [aio.audio(Unseekable(), "waveform") for _ in range(MANY)]
            return [clip["input_values"].numpy() for clip in await asyncio.gather(*clips)]

    clips = asyncio.run(main())
    assert [clip.flat[0] for clip in clips[:MANY]] == [np.float32(i / MANY) for i in range(MANY)]
    expected = client.audio(content, "waveform")["input_values"].numpy()
    assert all(np.array_equal(clip, expected) for clip in clips[MANY:])


def test_the_time_that_media_takes_to_read_counts(full, tmp_path):
    """The read uses up the timeout, so the daemon is asked as with a timeout of 0."""
    content = noise_wav(tmp_path / "a.wav", seconds=8).read_bytes()

    class Slow:
        def read(self):
            time.sleep(0.3)
            return content

    with pytest.raises(shmtensor.Timeout, match="not computed yet"):
        full.client().audio(Slow(), "waveform", timeout=0.2)
    with pytest.raises(shmtensor.Timeout, match="not computed yet"):
        asyncio.run(shmtensor.AsyncClient(full.socket).audio(Slow(), "waveform", timeout=0.2))


def test_queued_calls_do_not_each_sit_out_a_silent_daemon(daemon):
    """One after the other on a few threads, they would take longer than a test may."""

    async def main():
        aio = shmtensor.AsyncClient(daemon.socket, daemon_timeout=2)
        with daemon.paused():
            calls = [aio.fail(str(i), "no luck") for i in range(2000)]
            errors = await asyncio.gather(*calls, return_exceptions=True)
        assert {type(error) for error in errors} == {shmtensor.Unavailable}
        await aio.stats()

    asyncio.run(main())


def test_a_closed_queue_or_follower_ends_its_waits(daemon, client, new_threads):
    async def main():
        async with shmtensor.AsyncClient(daemon.socket) as aio:
            empty, crowded = await aio.queue("empty", "1M"), await aio.queue("crowded", "3M")
            follower, large = aio.follow("rows"), np.zeros(2 << 20, np.uint8)
            await crowded.put(large)
            rows = asyncio.ensure_future(anext(follower, "ended"))
            calls = await pending(lambda *_: crowded.put(large), aio) + await pending(
                lambda *_: empty.get(), aio
            )
            assert new_threads() <= 16
        await asyncio.sleep(0.1)
        assert not any(call.done() for call in [rows, *calls])
        empty.close(), crowded.close(), follower.close()
        errors = await asyncio.gather(*calls, return_exceptions=True)
        assert ({type(error) for error in errors}, await rows) == ({shmtensor.InvalidArgument}, "ended")
        eventually(lambda: new_threads() == 0)

    with client.create_stream("rows", (), "uint8", 1):
        asyncio.run(main())


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("wait", ["put", "features", "get"])
def test_threads_end_when_a_loop_is_closed_under_pending_calls(full, new_threads, wait):
    loop = asyncio.new_event_loop()
    loop.set_exception_handler(lambda *_: None)  # it would log each task
    loop.run_until_complete(pending(WAITS[wait], shmtensor.AsyncClient(full.socket)))
    assert new_threads() > 0
    loop.close()
    eventually(lambda: gc.collect() >= 0 and new_threads() == 0)
    eventually(lambda: full.client().stats()["space_waiters"] == 0)


def test_a_client_serves_several_loops_and_a_forked_child(daemon, new_threads):
    aio = shmtensor.AsyncClient(daemon.socket)
    asyncio.run(aio.put("first", KIB))
    in_child(lambda: asyncio.run(aio.put("child", KIB)))
    other = threading.Thread(target=asyncio.run, args=(aio.put("thread", KIB),))
    other.start()
    other.join()
    assert aio.list() == ["child", "first", "thread"]
    eventually(lambda: new_threads() == 0)  # idle ones end with no close()
