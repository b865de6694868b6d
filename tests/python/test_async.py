import asyncio
import contextlib
import gc
import os
import random

import numpy as np
import pytest

import shmtensor
from support.media import noise_wav
from support.processes import eventually, script

ONE = {"x": np.ones(4, np.float32)}


def test_hundreds_wait_without_blocking_the_loop_or_the_puts(daemon, tmp_path):
    async def main():
        async with shmtensor.AsyncClient(daemon.socket) as client:
            takes = [asyncio.create_task(client.take(str(i), timeout=60)) for i in range(200)]
            for i in range(200):
                await client.put(str(i), {"x": np.int64(i)})
            assert [obj["x"].numpy() for obj in await asyncio.gather(*takes)] == list(range(200))
            assert client.list() == []
            with pytest.raises(shmtensor.Timeout):
                await client.get("never", timeout=0.01)
            async with await client.audio(noise_wav(tmp_path / "a.wav"), "whisper") as features:
                assert features["input_features"].shape == (80, 3000)

    asyncio.run(main())


def test_drafts_and_streams(daemon):
    async def main():
        client = shmtensor.AsyncClient(daemon.socket)
        async with await client.create("a", {"x": ((4,), "int8")}) as draft:
            draft["x"].numpy()[:] = 2
        assert (await client.get("a"))["x"].numpy().sum() == 8

        async def follow():
            follower = client.follow("s", timeout=60)
            return [value async for rows in follower for value in rows.numpy()], follower.meta

        following = asyncio.create_task(follow())
        async with await client.create_stream("s", (), "int64", max_rows=9, meta={"a": 1}) as out:
            for value in range(9):
                out.append(np.int64(value))
                await asyncio.sleep(0.002)
        assert await following == (list(range(9)), {"a": 1})

    asyncio.run(main())


def test_a_coroutine_that_is_cancelled_at_any_moment_leaves_nothing(daemon, client):
    large = {"x": np.ones(1 << 20, np.uint8)}

    async def write_draft(aio):
        async with await aio.create("new", {"x": ((1 << 20,), "uint8")}):
            await asyncio.sleep(0)

    async def write_stream(aio):
        async with await aio.create_stream("new", (), "int64", max_rows=1) as out:
            out.append(np.int64(1))
            await asyncio.sleep(0)

    async def put_meanwhile(wait):
        asyncio.get_running_loop().call_soon(client.put, "old", ONE)
        (await wait).release()

    async def follow(aio):
        async for _ in aio.follow("old", timeout=60):
            pass

    async def main():
        aio, moments, cancellations = shmtensor.AsyncClient(daemon.socket), random.Random(1), []
        jobs = [
            lambda: aio.put("new", ONE),
            lambda: aio.put("new", large),
            lambda: write_draft(aio),
            lambda: write_stream(aio),
            lambda: put_meanwhile(aio.get("old", 60)),
            lambda: put_meanwhile(aio.take("old", 60)),
        ]
        for job in jobs * 40:
            task = asyncio.create_task(job())
            for _ in range(moments.randrange(1, 12)):
                await asyncio.sleep(moments.choice([0, 0, 0, 1e-4]))
            task.cancel()
            try:
                await task
                client.remove("new", missing_ok=True)
            except asyncio.CancelledError as cancelled:
                cancellations.append(cancelled)  # tracebacks and all, as a log might keep them
            client.remove("old", missing_ok=True)
            assert client.stats()["reserved_bytes"] == 0
        assert len(cancellations) > 20

        with client.create_stream("old", (), "int64", max_rows=1), contextlib.suppress(asyncio.TimeoutError):
            await asyncio.wait_for(follow(aio), 0.1)
        client.remove("old")
        assert client.stats()["reserved_bytes"] == 0

    asyncio.run(main())


def test_a_failed_call_keeps_no_lease_and_a_pending_one_lets_the_interpreter_exit(daemon):
    code = """
        import asyncio, gc, threading
        gc.disable()
        client = shmtensor.AsyncClient(sys.argv[1])

        async def fail_while_holding():
            await client.put("a", {"x": np.ones(1)})
            held = await client.take("a")
            await client.get("never", 0.01)

        async def main():
            try:
                await fail_while_holding()
            except shmtensor.Timeout:
                await asyncio.sleep(0)
            while (await client.stats())["reserved_bytes"]:
                pass

        asyncio.run(main())
        threading.Thread(target=asyncio.run, args=(client.get("never", 999),), daemon=True).start()
        time.sleep(0.1)
    """
    with script(code, daemon.socket) as process:
        assert process.wait(60) == 0


def test_a_put_that_is_cancelled_while_it_waits_for_memory_never_lands(start_daemon):
    daemon = start_daemon(capacity="1M")

    async def main():
        client = shmtensor.AsyncClient(daemon.socket)
        await client.put("ballast", {"x": np.ones(1 << 20, np.uint8)})
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(client.put("late", ONE, timeout=99), 0.1)
        await client.remove("ballast")
        await asyncio.sleep(0.05)
        assert (await client.stats())["reserved_bytes"] == 0

    asyncio.run(main())


def test_waiters_take_no_thread_each(daemon, client):
    async def main():
        aio = shmtensor.AsyncClient(daemon.socket)
        stream = client.create_stream("stream", (), "int64", max_rows=1)

        async def follow():
            return [rows.item() async for rows in aio.follow("stream")]

        before = len(os.listdir("/proc/self/task"))
        waits = [asyncio.create_task(aio.get(str(i), 60)) for i in range(3000)]
        followers = [asyncio.create_task(follow()) for _ in range(100)]
        await asyncio.sleep(0.1)
        assert len(os.listdir("/proc/self/task")) - before <= 10

        client.create("0", {"x": ((1,), "int8")}).abort()
        for i in range(1, 3000):
            client.put(str(i), {"x": np.int64(i)})
        stream.append(np.int64(7))
        stream.end()
        aborted, *found = await asyncio.gather(*waits, return_exceptions=True)
        assert isinstance(aborted, shmtensor.Aborted)
        assert [obj["x"].item() for obj in found] == list(range(1, 3000))
        assert await asyncio.gather(*followers) == [[7]] * 100

    asyncio.run(main())


def test_a_waiter_hears_that_its_daemon_has_gone_and_a_closed_loop_keeps_no_thread(start_daemon):
    daemon = start_daemon("--ephemeral")

    async def main():
        waiting = asyncio.create_task(shmtensor.AsyncClient(daemon.socket).get("k", 60))
        await asyncio.sleep(0.05)
        daemon.stop()
        with pytest.raises(shmtensor.Unavailable):
            await waiting

    before = len(os.listdir("/proc/self/task"))
    asyncio.run(main())
    eventually(lambda: gc.collect() >= 0 and len(os.listdir("/proc/self/task")) <= before)
