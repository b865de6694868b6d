"""A DataLoader's batches as handles, beside torch's own transport, in CPU time of all its processes."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from measure import cpu_seconds, in_turns
from report import Comparison, Rows, Samples
from torch.utils.data import DataLoader, default_collate

import shmtensor

WORKERS = 2
BATCH_SIZE = 16
PAGE = 1024  # of float32
OWN = "torch's own"


class Images:
    """Samples that cost nothing to make."""

    def __init__(self, floats: int, batches: int) -> None:
        self.floats, self.batches = floats, batches
        self.images: list[torch.Tensor] = []

    def __len__(self) -> int:
        return self.batches * BATCH_SIZE

    def __getitem__(self, index: int) -> dict[str, Any]:
        self.images = self.images or [torch.full((self.floats,), float(n)) for n in range(BATCH_SIZE)]
        return {"image": self.images[index % BATCH_SIZE], "label": index}


def stacked(samples: list[dict[str, Any]]) -> dict[str, torch.Tensor]:
    return {
        "image": torch.stack([sample["image"] for sample in samples]),
        "label": torch.tensor([sample["label"] for sample in samples]),
    }


def epochs(images: Images, collate: Callable[..., Any], start: str, daemon: int) -> Callable[[], Samples]:
    """Gives the time for each batch of an epoch, in which the receiver reads from every page."""
    loader = DataLoader(
        images,
        BATCH_SIZE,
        num_workers=WORKERS,
        collate_fn=collate,
        multiprocessing_context=start,
        persistent_workers=True,
    )

    def read() -> None:
        for number, batch in enumerate(loader):
            assert batch["label"][0] == number * BATCH_SIZE
            assert batch["image"][:, ::PAGE].mean(1).tolist() == list(range(BATCH_SIZE))

    def cpu() -> float:
        others = [daemon, *(worker.pid for worker in loader._iterator._workers)]
        return time.process_time() + sum(map(cpu_seconds, others))

    def measure() -> Samples:
        before = cpu()
        read()
        return [(cpu() - before) / images.batches]

    read()
    return measure


def batches(scratch: Path) -> Rows:
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # idle threads would spin, on both sides of the comparison
    with shmtensor.Daemon("1G") as daemon, shmtensor.Client(daemon) as client:
        ways = {
            "collate": (partial(shmtensor.torch.collate, client=client), default_collate, 3),
            "sharing": (shmtensor.torch.sharing(stacked, client), stacked, 1 / 0.6),
        }
        for size, nbytes, count, start in [
            ("64 MiB", 64 << 20, 16, "fork"),
            ("64 MiB", 64 << 20, 16, "spawn"),
            ("1 MiB", 1 << 20, 100, "fork"),
            ("64 KiB", 64 << 10, 200, "fork"),
            ("1 KiB", 1 << 10, 200, "fork"),
        ]:
            images = Images(nbytes // BATCH_SIZE // 4, count)
            for name, (ours, theirs, target) in ways.items():
                contenders = {name: ours, OWN: theirs}
                times = in_turns(
                    5, {way: epochs(images, fn, start, daemon.pid) for way, fn in contenders.items()}
                )
                work = f"a batch of {size} by `{name}`, {WORKERS} workers by {start}, CPU time"
                yield Comparison(work, times[name], OWN, times[OWN], target if nbytes == 64 << 20 else 1)
    torch.set_num_threads(threads)
