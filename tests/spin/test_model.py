"""Checks each model exhaustively, and that the check fails when any one safeguard is taken out."""

import re
import subprocess
from pathlib import Path

import pytest

from support.paths import ROOT

MODELS = sorted(Path(__file__).parent.glob("*.pml"))
FLAWS = [
    pytest.param(model, flaw, id=f"{model.stem}-{flaw}")
    for model in MODELS
    for flaw in sorted(set(re.findall(r"^#ifn?def (\w+)", model.read_text(), re.MULTILINE)))
]


def transitions_header():
    """The daemon's own table, for the models to assert."""
    table = (ROOT / "daemon/registry/transitions.hpp").read_text()
    rows = re.findall(r"{State::k(\w+), State::k(\w+)}", table)
    states = sorted({state for row in rows for state in row})
    allowed = " || ".join(f"((from) == {before} && (to) == {after})" for before, after in rows)
    lines = [f"{state} {number}" for number, state in enumerate(states)]
    return "".join(f"#define {line}\n" for line in [*lines, f"IS_TRANSITION(from, to) ({allowed})"])


def verify(folder, model, *options):
    (folder / "transitions.h").write_text(transitions_header())
    subprocess.run(
        ["spin", f"-E-I{folder}", *options, "-a", model], cwd=folder, check=True, capture_output=True
    )
    # -E: the processes may come to rest anywhere; the assertions are what is checked.
    subprocess.run(["cc", "-w", "-DSAFETY", "-o", "pan", "pan.c"], cwd=folder, check=True)
    return subprocess.run(
        ["./pan", "-E", "-w20", "-m100000"], cwd=folder, capture_output=True, text=True
    ).stdout


@pytest.mark.parametrize("model", MODELS, ids=lambda model: model.stem)
def test_the_promises_hold(tmp_path, model):
    report = verify(tmp_path, model)
    assert "errors: 0" in report
    assert "max search depth too small" not in report
    assert "Search not completed" not in report


@pytest.mark.parametrize(("model", "flaw"), FLAWS)
def test_each_safeguard_is_needed(tmp_path, model, flaw):
    assert "pan:1: assertion violated" in verify(tmp_path, model, f"-D{flaw}")
