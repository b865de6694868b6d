"""A result is computed once for threads, processes and nodes, whoever dies; or else in each call."""

import hashlib
import multiprocessing
import os
import select
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import shmtensor
from disk.disks import split, written
from support.processes import eventually, on_own_machine, script

FORK = multiprocessing.get_context("fork")


@pytest.fixture
def gate():
    """A pipe's ends. A call that reads a byte waits until the test writes one."""
    ends = os.pipe()
    yield ends
    for end in ends:
        os.close(end)


@pytest.fixture
def slow(cached, calls, gate):
    @cached
    def slow(x):
        calls.note()
        if os.read(gate[0], 1) == b"!":
            raise OSError("it has failed")
        return np.full(10_000, x)

    return slow


def test_equal_calls_at_once_compute_once(slow, calls, gate):
    processes = [FORK.Process(target=lambda: sys.exit(int(slow(7)[0]))) for _ in range(3)]
    for process in processes:
        process.start()
    with ThreadPoolExecutor(3) as threads:
        results = [threads.submit(slow, 7) for _ in range(3)]
        eventually(lambda: calls.count)
        time.sleep(0.2)  # in which the others would begin too
        os.write(gate[1], b"." * 6)
    for process in processes:
        process.join()
    assert [each.exitcode for each in processes] + [each.result()[0] for each in results] == [7] * 6
    assert calls.count == 1


@pytest.mark.parametrize("end", ["killed", "raises"])
def test_one_waiter_takes_over(slow, calls, gate, client, end):
    def fail_and_stay():
        with pytest.raises(OSError, match="failed") as _keeps_the_traceback:
            slow(7)
        signal.pause()

    first = FORK.Process(target=fail_and_stay, daemon=True)
    first.start()
    eventually(lambda: calls.count)
    with ThreadPoolExecutor(3) as threads:
        results = [threads.submit(slow, 7) for _ in range(3)]
        first.kill() if end == "killed" else os.write(gate[1], b"!")
        eventually(lambda: calls.count == 2)
        os.write(gate[1], b"...")
    first.kill()
    first.join()
    assert [each.result()[0] for each in results] == [7] * 3
    assert (calls.count, client.stats()["drafts"]) == (2, 0)


def test_a_computation_outlasts_a_restart_of_the_daemon(slow, calls, gate, daemon):
    with ThreadPoolExecutor(2) as threads:
        results = [threads.submit(slow, 7) for _ in range(2)]
        eventually(lambda: calls.count)
        daemon.restart()
        os.write(gate[1], b"..")
    assert [each.result()[0] for each in results] == [7, 7]
    assert calls.count == 1


def test_a_signal_ends_a_wait(slow, calls, gate):
    with ThreadPoolExecutor(1) as threads:
        threads.submit(slow, 7)
        eventually(lambda: calls.count)
        interrupter = subprocess.Popen(["sh", "-c", f"sleep 0.2; kill -INT {os.getpid()}"])
        before = signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            with pytest.raises(KeyboardInterrupt):
                slow(7)
        finally:
            signal.signal(signal.SIGINT, before)
            os.write(gate[1], b".")
            interrupter.wait()


def test_recursion(cached, calls, gate):
    @cached
    def fibonacci(n):
        calls.note()
        return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(fibonacci, [20, 19, 20])) == [6765, 4181, 6765]
    assert calls.count == 21

    @cached
    def retried():
        return retried() if os.read(gate[0], 1) == b"!" else 1

    os.write(gate[1], b"!!.")
    assert retried() == 1


def test_two_calls_that_need_each_other_do_not_wait_for_good(cached, calls, gate, monkeypatch):
    monkeypatch.setattr(shmtensor._turns, "NESTED_PATIENCE", 0.1)

    @cached
    def either(side):
        calls.note()
        if calls.count > 2:
            return 0
        select.select([gate[0]], [], [])
        return either(not side)

    with ThreadPoolExecutor(2) as threads:
        results = threads.map(either, [True, False])
        eventually(lambda: calls.count == 2)
        os.write(gate[1], b".")
        assert list(results) == [0, 0]


def test_results_make_room_for_others_and_a_full_pool_just_computes(cached, client):
    block = cached(lambda x: np.full(10 << 20, x, np.uint8))
    assert [block(x)[-1] for x in range(8)] == list(range(8))
    client.put("kept", np.zeros(60 << 20, np.uint8))
    with pytest.warns(RuntimeWarning, match="cannot reserve"):
        assert block(1)[-1] == block(1)[-1] == 1
    assert client.list() == ["kept"]


def test_an_absent_daemon_just_computes(daemon, calls, monkeypatch, tmp_path):
    def ones():
        calls.note()
        return np.ones(2)

    given = shmtensor.cached(ones, client=daemon.hasty_client())
    daemon.stop()
    monkeypatch.setenv("SHMTENSOR_SOCKET", str(tmp_path / "none.sock"))
    for function in (given, shmtensor.cached(ones)):
        with pytest.warns(RuntimeWarning, match="is computed and not cached"):
            assert function().sum() == function().sum() == 2
    assert calls.count == 4


@pytest.mark.unsanitized
def test_it_needs_no_daemon_and_no_torch_and_serves_spawned_workers(tmp_path):
    (tmp_path / "job.py").write_text("""
import multiprocessing, sys, typing, numpy as np, shmtensor

class Row(typing.NamedTuple):
    values: np.ndarray

@shmtensor.cached
def row(x):
    print("computing", x, flush=True)
    return Row(np.full(2, x))

if __name__ == "__main__":
    row(1)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(pool.map(row, [1, 2]), row(2), "torch" in sys.modules)
""")
    code = "os.execv(sys.executable, [sys.executable, sys.argv[1]])"
    with script(code, tmp_path / "job.py", prefix=on_own_machine("1G")) as job:
        assert job.stdout.read().splitlines() == [
            "computing 1",
            "computing 2",
            "[Row(values=array([1, 1])), Row(values=array([2, 2]))] Row(values=array([2, 2])) False",
        ]


@pytest.fixture
def node(start_daemon, tmp_path):
    return lambda: start_daemon("--disk", tmp_path / "disk", "--disk-capacity", "1G", capacity="16M").client()


def test_a_disk_serves_later_epochs_and_other_nodes(node, calls, tmp_path):
    def block(x):
        calls.note()
        return {"block": np.arange(1 << 19) + x, "label": str(x)}

    def epoch(client):
        for x in range(6):  # which is more than the memory holds
            result = shmtensor.cached(block, client=client)(x)
            assert np.array_equal(result["block"], np.arange(1 << 19) + x) and result["label"] == str(x)

    first, second = node(), node()
    epoch(first)
    files = written(tmp_path / "disk", 6)
    epoch(first), epoch(second)
    assert (calls.count, second.stats()["disk_hits"]) == (6, 6)
    assert split(files[0])[0]["__metadata__"]["shmtensor_format"] == "1"

    content = bytearray(files[0].read_bytes())
    content[len(content) // 2] ^= 1
    files[0].write_bytes(content)
    epoch(third := node())
    assert (calls.count, third.stats()["disk_errors"]) == (7, 1)
    eventually(lambda: files[0].exists())


def test_a_client_cannot_answer_for_the_daemon(node, tmp_path):
    client = node()
    content = shmtensor._content.prepare(np.ones(1), None)
    for call in (
        lambda key: client._native.cache_put(key, content),
        lambda key: client._native.cache_get(key, 0),
    ):
        with pytest.raises(shmtensor.PermissionDenied):
            call("@video/0123")
    # As docs/format.md has it. A daemon's own names are hashes of what starts with 64 hex digits.
    client._native.cache_put("mine", content)
    assert written(tmp_path / "disk")[0].name.startswith(hashlib.sha256(b"key\nmine").hexdigest()[:56])
