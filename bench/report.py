"""Rows of results: shmtensor beside one peer, or against a bound."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

Samples = list[float]


def duration(seconds: float) -> str:
    scale, unit = next(
        pair
        for pair in ((1, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns"), (1e-12, "ps"))
        if seconds >= pair[0]
    )
    return f"{seconds / scale:.3g} {unit}"


def ratio_text(ratio: float) -> str:
    return f"{ratio:.0f}" if ratio >= 20 else f"{ratio:.1f}" if ratio >= 3 else f"{ratio:.2f}"


@dataclass
class Comparison:
    """Samples are in the order taken. `target` is the least that the peer's time over ours should be."""

    work: str
    ours: Samples
    peer: str
    theirs: Samples
    target: float | None = None
    tail: bool = False

    @property
    def ratio(self) -> float:
        return float(np.median(self.theirs) / np.median(self.ours))

    def cells(self) -> list[str]:
        def figure(samples: Samples) -> str:
            tail = f" (p99 {duration(float(np.percentile(samples, 99)))})" if self.tail else ""
            return duration(float(np.median(samples))) + tail

        parts = min(len(self.ours), len(self.theirs), 5)
        pairs = zip(np.array_split(self.theirs, parts), np.array_split(self.ours, parts), strict=True)
        ratios = [float(np.median(theirs) / np.median(ours)) for theirs, ours in pairs]
        spread = f"{ratio_text(self.ratio)} ({ratio_text(min(ratios))} to {ratio_text(max(ratios))})"
        verdict = (
            ""
            if self.target is None
            else f"{self.target:.3g}: {'met' if self.ratio >= self.target else '**missed**'}"
        )
        return [self.work, figure(self.ours), self.peer, figure(self.theirs), spread, verdict]


@dataclass
class Bound:
    work: str
    value: float
    limit: float
    unit: str

    def cells(self) -> list[str]:
        verdict = f"under {self.limit:g}{self.unit}: {'met' if self.value < self.limit else '**missed**'}"
        return [self.work, f"{self.value:.3g}{self.unit}", "", "", "", verdict]


Rows = Iterator[Comparison | Bound]
HEADING = "| Work | shmtensor | Beside | Its time | Ratio (spread) | Target |\n" + "| --- " * 6 + "|"


def line_of(row: Comparison | Bound) -> str:
    return f"| {' | '.join(row.cells())} |"
