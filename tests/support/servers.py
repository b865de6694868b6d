"""What the tests of real servers have in common."""

import collections
import gc
import os
import sys
from pathlib import Path

import tomllib

from support.paths import ROOT


def prepare_plugins(folder: Path, group: str, before=(), after=()):
    """The build folder's package has no entry points, so those of pyproject.toml are written to `folder`."""
    plugins = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["entry-points"]
    lines = [f"{name} = {target}" for name, target in plugins[group].items()]
    info = folder / "shmtensor_tests-0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: shmtensor-tests\nVersion: 0\n")
    (info / "entry_points.txt").write_text("\n".join([f"[{group}]", *before, *lines, *after]))
    # A test that names no daemon must not start this user's own.
    os.environ["SHMTENSOR_SOCKET"] = str(folder / "no-daemon.sock")
    sys.dont_write_bytecode = False  # or each of the server's processes compiles thousands of files
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    gc.set_threshold(100_000)  # the imports make millions of objects, and little garbage


def counts_in(metrics: str, plugin: str):
    """The plug-in's counters in the text of /metrics, by outcome."""
    from prometheus_client.parser import text_string_to_metric_families  # only after the server has set it up

    counts = collections.Counter()
    for family in text_string_to_metric_families(metrics):
        for sample in family.samples:
            if sample.name == "shmtensor_items_total" and sample.labels["plugin"] == plugin:
                counts[sample.labels["outcome"]] += int(sample.value)
    return counts
