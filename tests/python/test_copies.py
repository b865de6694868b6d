"""Large copies reuse the memory of freed ones, and are ordinary arrays and tensors all the same."""

import io
import os
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from shmtensor import _torch_memory
from support.processes import eventually, in_child

MIB = 1 << 20
VALUES = np.arange(8 * MIB, dtype=np.float32).reshape(2, -1)


@pytest.fixture
def tensor(client):
    client.put("k", VALUES)
    return client.get("k")["tensor"]


def test_an_arrays_memory_is_reused_only_once_nothing_shows_it(tensor):
    first = tensor.numpy()
    address, part = first.ctypes.data, first[1]
    part[:] = -1
    del first
    second = tensor.numpy()
    assert second.ctypes.data != address and (part == -1).all()
    del part
    third = tensor.uint8()
    assert third.ctypes.data == address and third.tobytes() == second.tobytes() == VALUES.tobytes()


def test_a_large_copy_is_an_ordinary_array(tensor):
    array = tensor.numpy()
    assert array.flags.owndata and array.flags.writeable and array.base is None
    for size in (2 * VALUES.size, 4):
        array.resize(size, refcheck=False)
        assert array[:4].tolist() == [0, 1, 2, 3] and not array[VALUES.size :].any()


@pytest.fixture
def torch(monkeypatch):
    monkeypatch.setattr(_torch_memory, "_SECONDS", 20)  # so that a slow machine forgets nothing meanwhile
    yield pytest.importorskip("torch", reason="needs torch")
    _torch_memory._recent.clear()


@pytest.mark.parametrize("hold", ["flatten", "untyped_storage", "storage", "detach", "__dlpack__"])
@pytest.mark.filterwarnings("ignore:TypedStorage is deprecated")
def test_a_torch_tensors_memory_is_reused_only_once_nothing_shows_it(torch, tensor, hold):
    copy = tensor.torch()
    address, held = copy.data_ptr(), getattr(copy, hold)()
    del copy
    other = tensor.torch()
    assert other.data_ptr() != address
    del held
    blocker = torch.empty(VALUES.shape)  # malloc would give it that address, had the memory been freed
    assert tensor.torch().data_ptr() == address != blocker.data_ptr()


@pytest.mark.parametrize(
    "use", [("zero_",), ("share_memory_",), ("numpy",), ("resize_", 3, 4 * MIB)], ids=str
)
def test_a_large_copy_is_an_ordinary_torch_tensor_whatever_became_of_the_last(torch, tensor, use):
    copy = tensor.torch()
    getattr(copy, use[0])(*use[1:])
    del copy
    copy, saved = tensor.torch(), io.BytesIO()
    assert not copy.is_shared() and copy.untyped_storage().nbytes() == VALUES.nbytes
    torch.save(copy, saved)
    assert np.array_equal(torch.load(io.BytesIO(saved.getvalue())), VALUES)
    assert np.array_equal(copy.resize_(4, 4 * MIB)[:2], VALUES)
    tensor.torch().requires_grad_().sum().backward()


def test_an_idle_process_keeps_no_torch_memory(torch, tensor, monkeypatch):
    monkeypatch.setattr(_torch_memory, "_SECONDS", 0.1)
    storage = weakref.ref(tensor.torch().untyped_storage())
    eventually(lambda: storage() is None)


def test_threads_and_a_forked_child_get_copies_of_their_own(tensor):
    def keeps_its_values(value):
        array = tensor.numpy()
        array += value
        return np.array_equal(array, VALUES + value)

    with ThreadPoolExecutor(4) as threads:
        assert all(threads.map(keeps_its_values, range(12)))
    held = tensor.numpy()
    assert in_child(lambda: keeps_its_values(1))
    assert np.array_equal(held, VALUES) and keeps_its_values(2)


@pytest.mark.unsanitized  # its allocator keeps freed memory too
def test_the_memory_that_is_kept_is_bounded(client):
    def mapped_bytes():
        with open("/proc/self/statm") as figures:
            return int(figures.read().split()[0]) * os.sysconf("SC_PAGE_SIZE")

    client.put("k", np.zeros(40 * MIB, np.uint8))
    tensor, before = client.get("k")["tensor"], mapped_bytes()
    copies = [tensor.numpy() for _ in range(20)]
    del copies
    assert mapped_bytes() - before <= (512 + 40) * MIB  # the blocks are mapped with room to align them
