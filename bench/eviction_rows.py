"""The default policy's hits, in memory and on disk, for datasets that do not fit."""

import random
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from report import Bound, Rows

import shmtensor
from shmtensor._turns import Cache

CAPACITY = 256 << 20
MEAN_BYTES = 550_000


def least_hit_rate(times_capacity: float, shuffled: bool, **daemons_options: Any) -> float:
    """Among the second to the fifth epoch, as a share of capacity over dataset."""
    chance, rates = random.Random(0), []
    count = int(times_capacity * CAPACITY / MEAN_BYTES)
    dataset = {str(key): MEAN_BYTES + chance.randrange(-450_000, 450_000) for key in range(count)}
    order = list(dataset)
    with shmtensor.Daemon(**daemons_options) as daemon, shmtensor.Client(daemon) as client:
        cache = Cache(client)
        for _ in range(5):
            if shuffled:
                chance.shuffle(order)
            hits = 0
            for key in order:
                with cache.turn(key) as turn:
                    hits += turn.found is not None
                    if turn.found is None:
                        turn.keep({"x": np.zeros(dataset[key], np.uint8)})
            rates.append(hits / len(order))
    return min(rates[1:]) * sum(dataset.values()) / CAPACITY


def in_memory(times_capacity: float, shuffled: bool, scratch: Path) -> float:
    return least_hit_rate(times_capacity, shuffled, capacity=CAPACITY)


def on_disk(times_capacity: float, shuffled: bool, scratch: Path) -> float:
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        return least_hit_rate(times_capacity, shuffled, capacity="2M", disk=folder, disk_capacity=CAPACITY)


def eviction(scratch: Path) -> Rows:
    for place, hit_rate in [("memory", in_memory), ("disk", on_disk)]:
        for times_capacity in (1.1, 2, 4):
            least = min(hit_rate(times_capacity, shuffled, scratch) for shuffled in (False, True))
            work = f"{times_capacity} times the capacity of the {place}: short of the ideal hit rate"
            yield Bound(work, 100 * (1 - least), 15, "%")
