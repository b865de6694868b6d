"""Gets and hand-offs from Python."""

import multiprocessing
import os
import secrets
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection, wait
from multiprocessing.shared_memory import SharedMemory
from pathlib import Path

import numpy as np
import python_links as links
import vineyard
from measure import START_UP, in_turns, repeated, seconds_of, server
from report import Comparison, Rows, Samples

import shmtensor

PAGE = 4096
PEERS = {
    "multiprocessing.shared_memory": links.NewSegment,
    "torch.multiprocessing": links.Torch,
    "iceoryx2": links.Iceoryx2,
    "vineyard": links.Vineyard,
}
FLOOR = "the floor: one reused mapping and a pipe"
CONTENDERS = {
    "get": links.Shmtensor,
    "take": links.ShmtensorTake,
    "queue": links.ShmtensorQueue,
    FLOOR: links.Floor,
    **PEERS,
}
# Each size, and how many turns a round has.
SIZES = {
    "8 KiB": (8 << 10, 1000),
    "256 KiB": (256 << 10, 300),
    "4 MiB": (4 << 20, 100),
    "256 MiB": (256 << 20, 5),
}
# How many times as fast as iceoryx2 each way should be.
BY_KEY = {"8 KiB": 0.85, "256 KiB": 0.85, "4 MiB": 0.95}
TARGETS = {
    "take": ("put and waiting take", BY_KEY),
    "queue": ("queue", {"8 KiB": 1.3, "256 KiB": 1.15, "4 MiB": 1.05}),
}


def read(_: Path) -> Rows:
    array = np.ones(4 << 20, np.uint8)
    segment = SharedMemory(create=True, size=array.nbytes)
    with shmtensor.Daemon() as daemon, shmtensor.Client(daemon.socket) as client:
        client.put("a", {"x": array})

        def get() -> None:
            with client.get("a") as obj:
                obj["x"].numpy(copy=False)

        def open_segment() -> None:
            opened = SharedMemory(segment.name)
            np.ndarray(array.shape, array.dtype, opened.buf)
            opened.close()

        def put_and_read() -> None:
            client.put("b", {"x": array})
            assert client.take("b")["x"].numpy(copy=False)[::PAGE].all()

        def through_new_segment() -> None:
            written = SharedMemory(create=True, size=array.nbytes)
            np.ndarray(array.shape, array.dtype, written.buf)[:] = array
            opened = SharedMemory(written.name)
            assert np.ndarray(array.shape, array.dtype, opened.buf)[::PAGE].all()
            opened.close()
            written.close()
            written.unlink()

        gets = in_turns(5, {"ours": repeated(5000, get), "theirs": repeated(5000, open_segment)})
        puts = in_turns(5, {"ours": repeated(200, put_and_read), "theirs": repeated(50, through_new_segment)})
    segment.unlink()
    yield Comparison(
        "Python zero-copy get", gets["ours"], "SharedMemory open, view, close", gets["theirs"], 4
    )
    yield Comparison("Python 4 MiB put and read", puts["ours"], "a new SharedMemory", puts["theirs"], 15)


@contextmanager
def address_of(kind: type[links.Link], scratch: Path) -> Iterator[str]:
    """A daemon that has just started, so that the first turn is a first use."""
    if issubclass(kind, links.Shmtensor):
        with shmtensor.Daemon() as daemon:
            time.sleep(START_UP)
            yield daemon.socket
    elif kind is links.Floor:
        with tempfile.TemporaryDirectory(prefix="shmtensor-bench-", dir="/dev/shm") as folder:
            os.mkfifo(f"{folder}/bell")
            yield folder
    elif kind is links.Vineyard:
        program, socket = Path(vineyard.__file__).with_name("bdist") / "vineyardd", scratch / "vineyard.sock"
        with server(program, "--meta=local", "--rpc=false", "--size=1Gi", f"--socket={socket}", ready=socket):
            yield str(socket)
    else:
        yield f"shmtensor-bench-{secrets.token_hex(8)}"


def hand_over(kind: type[links.Link], address: str, size: int, turns: int) -> Samples:
    """The time from before each send until the receiver has touched every page and said so."""
    context = multiprocessing.get_context("fork")
    (near, far), (results, reporter), (heard, said) = context.Pipe(), context.Pipe(), os.pipe()

    def receive() -> None:
        link = kind(address, far, size, sender=False)
        os.write(said, b"\0")
        for turn in range(turns):
            with link.receive() as array:
                os.write(said, b"\1" if array[::PAGE].min() == 1 and array[-1] == turn % 256 else b"\0")
                del array
        far.recv_bytes()

    def send(report: Connection) -> None:
        os.read(heard, 1)
        link, array, samples = kind(address, near, size, sender=True), np.ones(size, np.uint8), []

        def turn_once() -> None:
            link.send(array)
            assert os.read(heard, 1) == b"\1", "the receiver saw other bytes"

        for turn in range(turns):
            array[-1] = turn % 256
            samples.append(seconds_of(turn_once))
        near.send_bytes(b"done")
        report.send(samples)

    ends = [
        context.Process(target=receive, daemon=True),
        context.Process(target=send, args=(reporter,), daemon=True),
    ]
    for end in ends:
        end.start()
    wait([results, *(end.sentinel for end in ends)], 120)
    if not results.poll(1):
        raise RuntimeError(f"{kind.__name__} failed")
    samples: Samples = results.recv()
    for end in ends:
        end.join()
    os.close(heard)
    os.close(said)
    return samples


def handoff(scratch: Path) -> Rows:
    resource_tracker.ensure_running()
    for label, (size, turns) in SIZES.items():
        first: dict[str, Samples] = defaultdict(list)
        later: dict[str, Samples] = defaultdict(list)
        for _ in range(5):
            for name, kind in CONTENDERS.items():
                with address_of(kind, scratch) as address:
                    samples = hand_over(kind, address, size, turns)
                first[name].append(samples[0])
                later[name] += samples[2:]
        for work, times in ((f"Python {label} hand-off", later), (f"Python {label}, first use", first)):
            for peer in PEERS:
                target = BY_KEY.get(label, 1) if peer == "iceoryx2" and times is later else 1
                yield Comparison(
                    work, times["get"], peer, times[peer], target, tail=times is later and turns >= 100
                )
        for name, (way, targets) in TARGETS.items():
            work = f"Python {label} {way}"
            yield Comparison(
                work, later[name], "iceoryx2", later["iceoryx2"], targets.get(label), turns >= 100
            )
            yield Comparison(work, later[name], FLOOR, later[FLOOR], tail=turns >= 100)
