"""Draws each job beside its closest peer: the one against which shmtensor does worst."""

from pathlib import Path

import matplotlib.pyplot as plt
from report import Comparison, ratio_text


def draw(rows: list[Comparison], path: Path) -> None:
    closest: dict[str, Comparison] = {}
    for row in rows:
        if row.ratio < closest.setdefault(row.work, row).ratio:
            closest[row.work] = row
    ratios = [row.ratio for row in closest.values()]
    figure, axes = plt.subplots(figsize=(12, 1 + 0.3 * len(ratios)), layout="constrained")
    colours = ["#2a6fb0" if ratio >= 1 else "#c8553d" for ratio in ratios]
    axes.barh(list(closest), [ratio - 1 for ratio in ratios], left=1, height=0.6, color=colours)
    # The ratios and peers are an axis of their own, so that no length of bar or text can cut one off.
    peers = axes.secondary_yaxis("right")
    peers.set_yticks(range(len(ratios)), [f"{ratio_text(row.ratio)}  {row.peer}" for row in closest.values()])
    peers.tick_params(length=0)
    peers.spines["right"].set_visible(False)
    axes.grid(axis="y", color="#e4e4e4")
    axes.set_axisbelow(True)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(xscale="log", xlim=(min(*ratios, 1) / 2, max(*ratios, 1) * 2), ylim=(len(ratios) - 0.4, -0.6))
    axes.set_xlabel("the closest peer's time over shmtensor's (right of the line, shmtensor is faster)")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter("")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=80)
