"""Draws how many times faster than its closest peer shmtensor is at each job that has a target."""

from pathlib import Path

import matplotlib.pyplot as plt
from report import Comparison, ratio_text


def draw(rows: list[Comparison], path: Path) -> None:
    closest: dict[str, Comparison] = {}
    for row in rows:
        if row.target is not None and row.ratio < closest.setdefault(row.work, row).ratio:
            closest[row.work] = row
    ratios = [row.ratio for row in closest.values()]
    figure, axes = plt.subplots(figsize=(10, 1 + 0.3 * len(ratios)), layout="constrained")
    colours = ["#2a6fb0" if ratio >= 1 else "#c8553d" for ratio in ratios]
    axes.barh(list(closest), [ratio - 1 for ratio in ratios], left=1, height=0.6, color=colours)
    for y, row in enumerate(closest.values()):
        axes.text(
            max(row.ratio, 1) * 1.06, y, f"{ratio_text(row.ratio)}  {row.peer}", va="center", fontsize=9
        )
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(xscale="log", xlim=(0.4, 6000), ylim=(len(ratios) - 0.4, -0.6))
    axes.set_xlabel("the closest peer's time over shmtensor's (right of the line, shmtensor is faster)")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=80)
