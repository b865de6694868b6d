"""A full pool, a full /dev/shm, and many bystanders."""

import os
import re
import resource
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import shmtensor
from support import needs
from support.media import noise_wav
from support.processes import eventually, in_child, script, traced, with_own_shm

MIB = 1 << 20


def filled(size, value=1):
    return {"x": np.full(size, value, np.uint8)}


def waiters(client, count):
    eventually(lambda: client.stats()["space_waiters"] == count)


def test_puts_streams_and_features_wait_in_one_queue(start_daemon, tmp_path):
    client, clip = start_daemon(capacity="4M").client(), noise_wav(tmp_path / "a.wav")
    client.put("ballast", filled(4 * MIB))
    calls = [
        lambda: client.put("large", filled(3 * MIB), timeout=60),
        lambda: client.audio(clip, "whisper", timeout=60).key,
        lambda: client.create_stream("stream", (), "uint8", max_rows=MIB, timeout=60),
        lambda: client.put("small", filled(9), timeout=60),
    ]
    with ThreadPoolExecutor(4) as threads:
        results = []
        for call in calls:
            results.append(threads.submit(call))
            waiters(client, len(results))
        time.sleep(1.2)  # longer than a request with no timeout waits
        assert client.stats()["result_bytes"] >= 80 * 3000 * 4
        client.remove("ballast")
        results[0].result()
        key = results[1].result()
        assert "large" in client and "stream" not in client
        client.remove("large")
        results[3].result(), results[2].result().end()
    assert key.startswith("@audio/") and client.stats()["result_bytes"] == 0


def test_a_result_that_waits_for_room_holds_no_worker_and_says_why_it_gives_up(start_daemon, tmp_path):
    client, clip = start_daemon("--workers", "1", capacity="2M").client(), noise_wav(tmp_path / "a.wav")
    client.put("ballast", filled(3 * MIB // 2))
    with ThreadPoolExecutor() as threads:
        patient = threads.submit(client.audio, clip, "whisper", timeout=60)
        waiters(client, 1)
        assert client.audio(clip, "qwen2.5-omni")["input_features"].shape == (128, 100)
        for timeout in (None, 0.5):
            with pytest.raises(shmtensor.Full, match=r"cannot reserve 938\.0 KiB.* is sealed"):
                client.audio(clip, "whisper", timeout=timeout)
        client.remove("ballast")
        assert patient.result()["input_features"].shape == (80, 3000)


def test_a_result_is_held_for_a_requester_that_is_slow_to_lease_it(start_daemon, tmp_path):
    daemon = start_daemon(capacity="1M")
    client = daemon.client()
    client.put("ballast", filled(MIB))
    code = "print(shmtensor.Client(sys.argv[1]).audio(sys.argv[2], 'whisper', timeout=60).key)"
    with script(code, daemon.socket, noise_wav(tmp_path / "a.wav")) as slow:
        waiters(client, 1)
        slow.send_signal(signal.SIGSTOP)
        client.remove("ballast")
        (key,) = eventually(client.list)
        with pytest.raises(shmtensor.Full):
            client.put("next", filled(MIB))
        slow.send_signal(signal.SIGCONT)
        assert slow.stdout.readline() == key + "\n"
    assert client.stats()["cache_misses"] == 1


def test_features_evict_for_record_space(client, tmp_path):
    while client.stats()["evictions"] == 0:
        client.put(os.urandom(8).hex(), filled(1), meta={"text": "x" * 200_000}, evictable=True)
    for size in (10_000, 100):  # down to the last bytes
        evictions = client.stats()["evictions"]
        while client.stats()["evictions"] == evictions:
            client.put(os.urandom(8).hex(), filled(1), meta={"text": "x" * size}, evictable=True)
    for seed in range(5):
        assert client.audio(noise_wav(tmp_path / "a.wav", seed=seed), "qwen2.5-omni").meta


def test_an_ended_stream_gives_back_its_unused_rows(start_daemon):
    daemon = start_daemon(capacity="8M")
    client = daemon.client()
    for number in range(50):
        with client.create_stream(f"s/{number}", (1000,), "uint8", max_rows=6000) as stream:
            stream.append(np.full((number, 1000), number, np.uint8))
    for _ in ("before", "after"):
        assert client.stats()["reserved_bytes"] < 1.3 * MIB
        client.put("filler", filled(4 * MIB, 99))
        client.remove("filler")
        for number in range(50):
            assert client.get(f"s/{number}")["rows"].numpy().tolist() == [[number] * 1000] * number
        daemon.restart()


def reads_during(daemon, work):
    """The bytes that the daemon reads from files meanwhile, and its calls on them: costs with no clock."""
    with traced(daemon.process.pid, "pread64,fcntl") as trace:
        work()
    sizes = re.findall(r"^pread64.* = (\d+)$", "\n".join(trace), re.MULTILINE)
    return sum(map(int, sizes)), len(trace)


def test_a_put_does_not_read_its_senders_leases(daemon, client):
    client.put("held", filled(1))
    held = [client.get("held") for _ in range(60_000)]
    client.stats()
    read, _ = reads_during(daemon, lambda: [client.put(str(i), filled(64)) for i in range(200)])
    assert 0 < read < 8 * len(held)  # less than its table once


def test_an_evicting_put_does_not_look_at_idle_clients(start_daemon):
    daemon = start_daemon(capacity="4M")
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    clients = [daemon.client() for _ in range(300)]

    def puts(keys):
        for key in keys:
            clients[0].put(str(key), filled(MIB), evictable=True)

    puts(range(5))
    _, calls = reads_during(daemon, lambda: puts(range(5, 205)))
    assert clients[0].stats()["evictions"] == 201
    assert 200 < calls < 200 * len(clients)  # sweeps take their share by time, and tracing slows the puts


def test_a_dead_readers_count_blocks_no_eviction_and_a_living_ones_does(start_daemon):
    daemon = start_daemon(capacity="2M")
    client = daemon.client()
    client.put("dead", filled(MIB, 1), evictable=True)
    client.put("shared", filled(MIB, 2), evictable=True)
    in_child(lambda: globals().update(leaked=[client.get("dead"), client.get("shared")]))
    view = client.get("shared")["x"].numpy(copy=False)
    client.put("new", filled(MIB, 3), timeout=30)
    with pytest.raises(shmtensor.Full):
        client.put("newer", filled(MIB, 4))
    assert client.list() == ["new", "shared"] and (view == 2).all()


def test_more_leases_than_a_count_can_hold(start_daemon):
    client = start_daemon(capacity="1M").client()
    client.put("a", filled(MIB), evictable=True)
    held = [client.get("a") for _ in range(600)]
    while held:
        with pytest.raises(shmtensor.Full):
            client.put("b", filled(MIB))
        held.pop()
    client.put("b", filled(MIB))


@needs.namespaces
def test_another_program_fills_dev_shm():
    code = """
        import contextlib
        with shmtensor.Daemon("48M") as daemon:
            client = shmtensor.Client(daemon.socket)
            client.put("k", {"x": np.arange(4)})
            held = [client.get("k")["x"].numpy(copy=False) for _ in range(2000)]
            with open("/dev/shm/other", "wb", buffering=0) as other, contextlib.suppress(OSError):
                while other.write(bytes(1 << 20)):
                    pass
            readers = [shmtensor.Client(daemon.socket) for _ in range(20)]
            print(readers[-1].get("k")["x"].numpy())
            if os.fork() == 0:
                os._exit(int(held[-1].sum()))
            print(os.waitstatus_to_exitcode(os.wait()[1]))
            for placement in ("pool", "named"):
                try:
                    client.put("big", {"x": np.ones(30 << 20, "uint8")}, placement=placement)
                except shmtensor.Full as error:
                    print(str(error).split(" (")[0])
    """
    with script(code, prefix=with_own_shm("64M")) as process:
        refusal = 'cannot reserve 30.0 MiB for "big": /dev/shm is full'
        assert process.stdout.read().splitlines() == ["[0 1 2 3]", "6", refusal, refusal]
