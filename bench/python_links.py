"""Ways to hand an array to another Python process. Each end is opened in its own process."""

import ctypes
import itertools
import mmap
import os
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing.connection import Connection
from multiprocessing.shared_memory import SharedMemory
from typing import Any

import iceoryx2
import numpy as np
import torch
import torch.multiprocessing  # teaches connections to send tensors
import vineyard
from numpy.typing import NDArray

import shmtensor

Bytes = NDArray[np.uint8]


class Link:
    """`address` is the way to the link's daemon or service; `pipe` leads to the other end."""

    def __init__(self, address: str, pipe: Connection, size: int, sender: bool) -> None:
        self.pipe, self.size = pipe, size

    def send(self, array: Bytes) -> None:
        raise NotImplementedError

    def receive(self) -> Any:
        """A context manager that gives the array in place, and then frees it."""
        raise NotImplementedError


class Shmtensor(Link):
    """A put and a waiting get. The remove comes after the answer, and so is not timed."""

    def __init__(self, address: str, pipe: Connection, size: int, sender: bool) -> None:
        self.client, self.keys = shmtensor.Client(address), map(str, itertools.count())

    def send(self, array: Bytes) -> None:
        self.client.put(next(self.keys), {"x": array})

    @contextmanager
    def receive(self) -> Iterator[Bytes]:
        key = next(self.keys)
        yield self.client.get(key, 60)["x"].numpy(copy=False)
        self.client.remove(key)


class ShmtensorTake(Shmtensor):
    """A put and a waiting take, which ends the object within the time."""

    @contextmanager
    def receive(self) -> Iterator[Bytes]:
        yield self.client.take(next(self.keys), 60)["x"].numpy(copy=False)


class ShmtensorQueue(Shmtensor):
    def __init__(self, address: str, pipe: Connection, size: int, sender: bool) -> None:
        self.queue = shmtensor.Client(address).queue("bench", max(256 << 20, 3 * size))

    def send(self, array: Bytes) -> None:
        self.queue.put({"x": array})

    @contextmanager
    def receive(self) -> Iterator[Bytes]:
        with self.queue.get() as message:
            yield message["x"].numpy(copy=False)


class Floor(Link):
    """One reused mapping and a pipe: a copy and a wake-up, with no keys, allocation or protection.

    `address` is a folder in /dev/shm that holds the named pipe "bell".
    """

    def __init__(self, address: str, pipe: Connection, size: int, sender: bool) -> None:
        with open(f"{address}/memory", "a+b") as memory:
            memory.truncate(size)
            self.array = np.frombuffer(mmap.mmap(memory.fileno(), size), np.uint8)
        self.bell = os.open(f"{address}/bell", os.O_RDWR)

    def send(self, array: Bytes) -> None:
        self.array[:] = array
        os.write(self.bell, b"\0")

    @contextmanager
    def receive(self) -> Iterator[Bytes]:
        os.read(self.bell, 1)
        yield self.array


class NewSegment(Link):
    def send(self, array: Bytes) -> None:
        segment = SharedMemory(create=True, size=self.size)
        np.ndarray(self.size, np.uint8, segment.buf)[:] = array
        self.pipe.send_bytes(segment.name.encode())
        segment.close()

    @contextmanager
    def receive(self) -> Iterator[Bytes]:
        segment = SharedMemory(self.pipe.recv_bytes().decode())
        yield np.ndarray(self.size, np.uint8, segment.buf)
        segment.close()
        segment.unlink()


class Torch(Link):
    def send(self, array: Bytes) -> None:
        self.pipe.send(torch.from_numpy(array))

    @contextmanager
    def receive(self) -> Iterator[Bytes]:
        yield self.pipe.recv().numpy()


class Iceoryx2(Link):
    def __init__(self, address: str, pipe: Connection, size: int, sender: bool) -> None:
        iceoryx2.set_log_level(iceoryx2.LogLevel.Error)
        self.size = size
        self.node = iceoryx2.NodeBuilder.new().create(iceoryx2.ServiceType.Ipc)
        name = iceoryx2.ServiceName.new(address)
        data = self.node.service_builder(name).publish_subscribe(iceoryx2.Slice[ctypes.c_uint8])
        data = data.max_subscribers(1).subscriber_max_buffer_size(1).subscriber_max_borrowed_samples(1)
        data, events = (
            data.history_size(0).open_or_create(),
            self.node.service_builder(name).event().open_or_create(),
        )
        if sender:
            self.port = data.publisher_builder().initial_max_slice_len(size).max_loaned_samples(1).create()
            self.bell = events.notifier_builder().create()
        else:
            self.port, self.bell = data.subscriber_builder().create(), events.listener_builder().create()

    def send(self, array: Bytes) -> None:
        sample = self.port.loan_slice_uninit(self.size)
        ctypes.memmove(sample.payload_ptr, array.ctypes.data, self.size)
        sample.assume_init().send()
        self.bell.notify()

    @contextmanager
    def receive(self) -> Iterator[Bytes]:
        self.bell.blocking_wait()
        while (sample := self.port.receive()) is None:
            self.bell.blocking_wait()
        yield np.frombuffer(
            memoryview((ctypes.c_uint8 * self.size).from_address(sample.payload_ptr)), np.uint8
        )
        sample.delete()


class Vineyard(Link):
    """Bare blobs, which skip its metadata."""

    def __init__(self, address: str, pipe: Connection, size: int, sender: bool) -> None:
        super().__init__(address, pipe, size, sender)
        self.whole_client = vineyard.connect(address)
        self.client = self.whole_client.ipc_client

    def send(self, array: Bytes) -> None:
        blob = self.client.create_blob(self.size)
        ctypes.memmove(blob.address, array.ctypes.data, self.size)
        self.pipe.send_bytes(int(blob.seal(self.whole_client).id).to_bytes(8, "little"))

    @contextmanager
    def receive(self) -> Iterator[Bytes]:
        blob = vineyard.ObjectID(int.from_bytes(self.pipe.recv_bytes(), "little"))
        yield np.frombuffer(self.client.get_blob(blob), np.uint8)
        self.client.delete(blob)
