"""A queue drops nothing, is fair to large messages, and ignores no setting."""

import asyncio
import contextlib
import mmap
import struct
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import shmtensor
from support.processes import eventually, script, stopped

KIB = 1 << 10


def sized(kib):
    return np.zeros(kib * KIB, np.uint8)


def test_a_broken_consumer_loses_no_message(client):
    jobs = client.queue("jobs", "1M")
    for number in range(200):
        jobs.put(np.array([number]))
    for _ in range(1200):
        jobs.get(30).release()
    assert jobs.stats().items() >= {"depth": 200, "failing": 200, "dropped": 0}.items()
    received = []
    for _ in range(200):
        with jobs.get(30) as message:
            received.append(message.numpy().item())
    assert sorted(received) == list(range(200))


def test_a_failing_message_pauses_longer_each_time_and_holds_up_no_other(daemon, client):
    jobs = client.queue("jobs", "64K")
    jobs.put(sized(40))
    message = jobs.get(0)
    for least_pause in [0, 0, 0.01, 0.02, 0.04, 0.08, 0.16]:
        start = time.monotonic()
        message.release()
        message = jobs.get(30 if least_pause else 0)
        assert time.monotonic() - start >= least_pause - 0.001
    jobs.put(meta={"good": True})
    message.release()
    del message
    with jobs.get(0) as good:
        assert good.meta == {"good": True}
    with pytest.raises(shmtensor.Full, match="1 of them keep failing"):
        jobs.put(sized(40), timeout=0)
    assert "1 failing" in daemon.tool("shm-ls").stdout
    with jobs.get(30) as message:
        assert message.deliveries == 9
    jobs.put(sized(40), timeout=0)
    assert jobs.stats().items() >= {"depth": 1, "failing": 0, "dropped": 0}.items()


def test_the_count_of_deliveries_stops_at_255_and_each_claim_stays_its_own(client):
    jobs = client.queue("jobs", "64K")
    jobs.put(np.ones(9))
    with jobs.get(0) as first:
        where = first["tensor"].descriptor()
        first.release()
    with open("/dev/shm/" + where["shm_name"], "r+b") as pool, mmap.mmap(pool.fileno(), 0) as memory:
        word = memory.rfind(struct.pack("<IHBB", 1, 0, 1, 3), 0, where["offset"])
        memory[word + 6] = 254  # as if it had failed for four minutes
    earlier = jobs.get(0)
    view = earlier["tensor"].numpy(copy=False)
    assert earlier.deliveries == 255
    earlier.release()
    with jobs.get(30) as later:
        del view
        assert (later.deliveries, jobs.stats()["claimed"]) == (255, 1)
    assert jobs.stats().items() >= {"depth": 0, "dropped": 0}.items()


@pytest.mark.parametrize("last_reader", ["first consumer", "second consumer"])
def test_a_redelivered_message_gives_its_room_back_with_its_last_reader(client, last_reader):
    jobs = client.queue("jobs", "1M")
    for _ in range(20):
        jobs.put(sized(600), timeout=0)
        message = jobs.get(0)
        view = message["tensor"].numpy(copy=False) if last_reader == "first consumer" else None
        message.release()
        with jobs.get(0):
            pass
        if view is not None:
            with pytest.raises(shmtensor.Full):
                jobs.put(sized(600), timeout=0)
        del view


def test_settings_that_differ_are_refused_and_named(client):
    client.queue("limited", "16M", max_deliveries=1)
    client.queue("plain", "1M")
    for name, settings, both in [
        ("limited", {"max_deliveries": 200}, "max_deliveries=1, not max_deliveries=200"),
        ("limited", {"capacity": "64M"}, r"16\.0 MiB, not 64\.0 MiB"),
        ("plain", {"capacity": (1 << 20) + 999}, "1048576 bytes, not 1049575 bytes"),
        ("plain", {"max_deliveries": 3}, "no limit on deliveries, not max_deliveries=3"),
    ]:
        with pytest.raises(shmtensor.AlreadyExists, match=both):
            client.queue(name, **settings)
    for settings in [{}, {"capacity": 16 << 20}, {"max_deliveries": 1}]:
        client.queue("limited", **settings).put(sized(1), timeout=0)
    assert client.queue("limited").stats()["depth"] == 3


@contextlib.contextmanager
def traffic(jobs, kib, seconds_each=0.002):
    """A producer that keeps the queue full, and a slower consumer."""
    over = threading.Event()

    def produce():
        while not over.is_set():
            with contextlib.suppress(shmtensor.Full):
                jobs.put(sized(kib), timeout=0.2)

    def consume():
        while not over.is_set():
            with contextlib.suppress(shmtensor.Timeout), jobs.get(0.05):
                over.wait(seconds_each)

    with ThreadPoolExecutor() as threads:
        work = [threads.submit(produce), threads.submit(consume)]
        try:
            eventually(lambda: jobs.stats()["depth"] > 0)
            yield
        finally:
            over.set()
    assert [each.exception() for each in work] == [None, None]


@pytest.mark.parametrize(("others", "own"), [(16, 256), (16, 1024), (1024, 16)])
def test_a_put_gets_its_turn_whatever_its_size(client, others, own):
    jobs = client.queue("jobs", "1M")
    with traffic(jobs, others):
        for _ in range(2):
            jobs.put(sized(own), timeout=30)


def test_a_large_put_keeps_its_turn_through_short_timeouts(client):
    jobs = client.queue("jobs", "1M")

    def is_put():
        with contextlib.suppress(shmtensor.Full):
            return jobs.put(sized(900), timeout=0.02) is None

    with traffic(jobs, 16, seconds_each=0.005):
        eventually(lambda: jobs.stats()["depth"] > 50)
        eventually(is_put)


def test_no_room_is_saved_across_a_message_that_keeps_failing(client):
    jobs = client.queue("jobs", "1M")
    jobs.put(sized(500))
    jobs.put(meta={})
    jobs.get(0).ack()
    for _ in range(3):
        jobs.get(30).release()
    failing = jobs.get(30)
    with ThreadPoolExecutor() as threads:
        large = threads.submit(jobs.put, sized(600), timeout=30)
        for _ in range(50):
            jobs.put(sized(1), timeout=0)
            jobs.get(0).ack()
            time.sleep(0.002)
        failing.ack()
        failing.release()
        large.result()


def test_a_large_put_gets_its_turn_with_a_slow_consumer(client):
    jobs = client.queue("jobs", "1M")
    with traffic(jobs, 400, seconds_each=1.2):
        jobs.put(sized(900), timeout=30)


def test_a_large_put_gets_its_turn_under_asyncio(daemon):
    async def main():
        jobs = await shmtensor.AsyncClient(daemon.socket).queue("jobs", "1M")

        async def produce():
            while True:
                await jobs.put(sized(16))

        async def consume():
            while True:
                async with await jobs.get():
                    await asyncio.sleep(0.002)

        await jobs.put(sized(100))
        held = await jobs.get()
        never_fits = asyncio.create_task(jobs.put(sized(1000)))
        others = [never_fits, *(asyncio.create_task(work()) for work in (produce, produce, consume))]
        await asyncio.sleep(0.05)
        await jobs.put(sized(512), timeout=30)
        assert all(task.cancel() for task in others)
        held.ack()

    asyncio.run(main())


LARGE_PUT = """
jobs = shmtensor.Client(sys.argv[1]).queue("jobs")
jobs.put(np.zeros(1 << 20, np.uint8))
"""


@pytest.mark.parametrize("event", ["it is stopped", "it is killed", "a message stays in its way"])
def test_room_is_not_saved_for_a_put_that_cannot_use_it(daemon, client, event):
    jobs = client.queue("jobs", "1M")
    jobs.put(sized(16))
    held = jobs.get()

    def is_saved():
        try:
            jobs.put(sized(1), timeout=0)
        except shmtensor.Full as error:
            return "saved for an earlier put" in str(error)
        jobs.get(0).ack()

    with script(LARGE_PUT, daemon.socket) as producer, contextlib.ExitStack() as stack:
        eventually(is_saved)
        if event == "it is stopped":
            stack.enter_context(stopped(producer.pid))
        elif event == "it is killed":
            producer.kill()
        eventually(lambda: not any(is_saved() or time.sleep(0.002) for _ in range(50)))
        stack.close()
        held.ack()
        held.release()
        assert producer.wait(30) == (-9 if event == "it is killed" else 0)
