"""What the tests of shmtensor.torch have in common."""

import multiprocessing
import pickle
from multiprocessing.reduction import ForkingPickler

import torch

FORK = multiprocessing.get_context("fork")
LARGE = 1 << 17  # floats, which are mapped in place
SIZES = [3, 1000, LARGE]  # in the pickle, copied through the pool, and mapped


def ramp(count=LARGE, start=0):
    return torch.arange(start, start + count, dtype=torch.float32)


def sent(value):
    return bytes(ForkingPickler.dumps(value))


def passed(value):
    """As another process would get it."""
    return pickle.loads(sent(value))


def held_bytes(client):
    stats = client.stats()
    return stats["sealed_bytes"] + stats["draft_bytes"] + stats["ended_bytes"]


def assert_same(ours, theirs):
    assert type(ours) is type(theirs)
    if isinstance(theirs, torch.Tensor):
        assert (ours.dtype, ours.shape, ours.requires_grad) == (
            theirs.dtype,
            theirs.shape,
            theirs.requires_grad,
        )
        assert ours.tolist() == theirs.tolist() if ours.numel() < 100 else torch.equal(ours, theirs)
    elif hasattr(theirs, "keys"):
        assert_same(list(ours.items()), list(theirs.items()))
    elif isinstance(theirs, list | tuple):
        for one, other in zip(ours, theirs, strict=True):
            assert_same(one, other)
    elif hasattr(theirs, "__dict__"):
        assert_same(vars(ours), vars(theirs))
    else:
        assert ours == theirs


class Ramps:
    def __init__(self, count):
        self.count = count

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        return {"ramp": ramp(start=index), "row": ramp(100, index), "index": index}


def check_ramps(batch):
    assert torch.equal(batch["ramp"], ramp() + batch["index"][:, None])
    assert torch.equal(batch["row"], ramp(100) + batch["index"][:, None])
    return batch["index"].tolist()
