import asyncio
import json
import multiprocessing
import os
import pickle
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import shmtensor
from support.processes import eventually, in_child, script, stopped


def filled(value, size=1000):
    return {"x": np.full(size, value, np.int32)}


def value_of(message):
    (value,) = np.unique(message["x"].numpy(copy=False))
    return value


def drain(jobs, timeout=0):
    values = []
    while True:
        try:
            with jobs.get(timeout) as message:
                values.append(value_of(message))
        except shmtensor.Timeout:
            return values


def test_messages_come_in_order_with_all_that_an_object_has(client):
    jobs = client.queue("jobs", capacity="1M")
    assert client.stats()["reserved_bytes"] >= 1 << 20
    jobs.put({"layers": [np.ones((2, 3), np.float16), None]}, meta={"n": 1})
    jobs.put(meta={"stop": True})
    for value in range(100):
        jobs.put(filled(value, 1 + value))
    with client.queue("jobs", "1M").get() as message:
        assert (message.key, message.meta, message.deliveries) == ("jobs", {"n": 1}, 1)
        assert message.numpy()["layers"][0].tolist() == [[1] * 3] * 2
        assert not message["layers.0"].numpy(copy=False).flags.writeable
    with jobs.get() as message:
        assert (len(message), message.meta) == (0, {"stop": True})
    assert drain(pickle.loads(pickle.dumps(jobs))) == list(range(100))


def test_an_unacknowledged_message_comes_again_and_is_dropped_at_a_limit(client):
    jobs = client.queue("jobs", "1M", max_deliveries=3)
    jobs.put(filled(7))
    with pytest.raises(ZeroDivisionError), jobs.get() as message:
        kept = message["x"].numpy(copy=False)
        raise ZeroDivisionError
    jobs.get(0).release()
    assert jobs.get(0).deliveries == 3  # and let go of
    assert jobs.stats() == {"depth": 0, "claimed": 0, "dropped": 1, "failing": 0, "oldest_age": 0}
    for value in range(300):
        jobs.put(filled(value))
        assert drain(jobs, 0.001) == [value]
    assert (kept == 7).all()


def test_views_outlast_the_acknowledgement_also_in_a_forked_child(client):
    jobs = client.queue("jobs", capacity="64K")
    jobs.put(filled(1, 10_000))
    with jobs.get() as message:
        view = message["x"].numpy(copy=False)
    with pytest.raises(shmtensor.Full):
        jobs.put(filled(2, 10_000), timeout=0.2)

    read, write = os.pipe()
    if (child := os.fork()) == 0:
        os.read(read, 1)
        os._exit(0 if (view == 1).all() else 1)
    del view
    with pytest.raises(shmtensor.Full):
        jobs.put(filled(2, 10_000), timeout=0.2)
    os.write(write, b"!")
    assert os.waitpid(child, 0)[1] == 0
    jobs.put(filled(2, 10_000), timeout=30)


def test_a_child_uses_the_queue_but_not_its_parents_claim(client):
    jobs = client.queue("jobs", "1M")
    for value in range(2):
        jobs.put(filled(value))
    message = jobs.get()

    def child():
        with pytest.raises(shmtensor.InvalidArgument, match="parent"):
            message.ack()
        message.release()
        jobs.put(filled(2))
        return value_of(jobs.get(0))

    assert in_child(child) == 1
    assert sorted(drain(jobs, 0.2)) == [1, 2]
    message.ack()


def test_a_full_queue_waits_and_a_message_that_can_never_fit_does_not(client):
    jobs = client.queue("jobs", capacity=1 << 20)
    with pytest.raises(shmtensor.InvalidArgument, match=r"2\.0 MiB is larger than queue"):
        jobs.put(np.zeros(2 << 20, np.uint8))
    jobs.put(filled(1, 1 << 18))
    with pytest.raises(shmtensor.Full, match="1 messages wait"):
        jobs.put(filled(2, 9999), timeout=0.01)
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(jobs.put, filled(2, 9999))
        assert drain(jobs, 0.3) == [1, 2] and waiting.done()


def test_a_message_that_is_held_blocks_no_other(client):
    jobs = client.queue("jobs", capacity="16K")
    jobs.put(filled(-1, 10))
    held = jobs.get()
    for value in range(2000):  # many times round the ring and the memory
        jobs.put(filled(value, 1 + value), timeout=0)
        assert drain(jobs) == [value]
    assert value_of(held) == -1


CLAIMER = """
message = shmtensor.Client(sys.argv[1]).queue("jobs").get()
print("claimed")
input()
"""


def test_a_stopped_consumer_withholds_its_message_and_a_dead_one_does_not(daemon, client):
    jobs = client.queue("jobs", "1M")
    for value in range(3):
        jobs.put(filled(value))
    with script(CLAIMER, daemon.socket) as consumer:
        consumer.stdout.readline()
        with stopped(consumer.pid):
            assert drain(jobs, 0.2) == [1, 2]
        client.put("later", meta={})  # by now the daemon has closed its copy of the consumer's lock
        with daemon.paused():  # it is not needed for this
            consumer.kill()
            with jobs.get(30) as message:
                assert (value_of(message), message.deliveries) == (0, 2)


def test_messages_survive_their_producer_and_the_daemon(daemon, client):
    in_child(lambda: [client.queue("jobs", "1M").put(filled(value)) for value in range(5)] and None)
    daemon.restart()
    jobs = daemon.client().queue("jobs")
    daemon.stop(signal.SIGKILL)
    jobs.put(filled(5))
    assert drain(jobs) == list(range(6))


def produce(jobs, producer):
    for number in range(500):
        jobs.put(filled(producer * 1000 + number, 1 + number * 7))


def test_many_producers_and_consumers(client):
    jobs = client.queue("jobs", capacity="128K")
    with multiprocessing.get_context("fork").Pool(8) as pool:
        consumers = [pool.apply_async(drain, (jobs, 2)) for _ in range(4)]
        pool.starmap(produce, [(jobs, producer) for producer in range(4)])
        received = [consumer.get(60) for consumer in consumers]
    assert sorted(value for values in received for value in values) == [
        producer * 1000 + number for producer in range(4) for number in range(500)
    ]
    for values in received:
        for producer in range(4):
            own = [value for value in values if value // 1000 == producer]
            assert own == sorted(own)


def test_remove_ends_it_and_wakes_its_users(client):
    empty, full = client.queue("empty", "1M"), client.queue("full", 4096)
    full.put(filled(1, 1500))
    message = full.get()
    with ThreadPoolExecutor() as threads:
        waits = [threads.submit(empty.get), threads.submit(full.put, filled(2, 1500))]
        for name in client.list():
            client.remove(name)
        for wait in waits:
            assert isinstance(wait.exception(), shmtensor.Aborted)
    assert value_of(message) == 1
    del waits, wait, message
    empty.close(), full.close()
    eventually(lambda: client.stats()["reserved_bytes"] == 0)


def test_queues_and_objects_are_not_taken_for_each_other(client):
    client.queue("jobs", "1M")
    client.put("object", filled(1))
    for error, cause, call in [
        (shmtensor.InvalidArgument, "is a queue", lambda: client.take("jobs", timeout=1)),
        (shmtensor.AlreadyExists, "not a queue", lambda: client.queue("object")),
        (shmtensor.AlreadyExists, "exists", lambda: client.put("jobs", filled(1), overwrite=True)),
        (shmtensor.Full, "whole capacity", lambda: client.queue("huge", "1G")),
        (shmtensor.InvalidArgument, "not a size", lambda: client.queue("odd", "lots")),
        (shmtensor.InvalidArgument, "255", lambda: client.queue("odd", "1M", max_deliveries=256)),
    ]:
        with pytest.raises(error, match=cause):
            call()
    assert client.list() == ["jobs", "object"]


def test_shm_ls_shows_the_depth_and_the_oldest_age(daemon, client):
    jobs = client.queue("jobs", "1M")
    for value in range(3):
        jobs.put(filled(value))
    with jobs.get():
        assert "depth 2, 1 claimed, 0 dropped, oldest" in daemon.tool("shm-ls").stdout
        (row,) = json.loads(daemon.tool("shm-ls", "--json").stdout)["objects"]
    assert row["kind"] == "queue" and 0 < row["queue"]["oldest_age"] <= row["age"] + 0.1


def test_asyncio(daemon, client):
    async def main():
        jobs = await shmtensor.AsyncClient(daemon.socket).queue("jobs", "64K")

        async def consume():
            async with await jobs.get(60) as message:
                return value_of(message)

        threads = threading.active_count()
        consumers = [asyncio.create_task(consume()) for _ in range(300)]
        await asyncio.sleep(0.05)
        for consumer in consumers[:100]:
            consumer.cancel()
        await asyncio.gather(*(jobs.put(filled(value)) for value in range(200)))
        assert sorted(await asyncio.gather(*consumers[100:])) == list(range(200))
        assert threading.active_count() <= threads + 6  # those of the puts that wait
        with pytest.raises(shmtensor.Timeout):
            await jobs.get(0.01)
        await jobs.put(filled(0, 16_000))
        with pytest.raises(shmtensor.Full):
            await jobs.put(filled(0, 16_000), timeout=0.01)
        waiting = asyncio.create_task(jobs.put(filled(0, 16_000)))
        await asyncio.sleep(0.01)
        client.remove("jobs")
        with pytest.raises(shmtensor.Aborted, match="removed"):
            await waiting

    asyncio.run(main())
