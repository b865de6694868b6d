"""Checks each model exhaustively, and that the check fails when any one safeguard is taken out."""

import re
import subprocess
from pathlib import Path

import pytest

MODELS = sorted(Path(__file__).parent.glob("*.pml"))
FLAWS = [
    pytest.param(model, flaw, id=f"{model.stem}-{flaw}")
    for model in MODELS
    for flaw in sorted(set(re.findall(r"^#ifn?def (\w+)", model.read_text(), re.MULTILINE)))
]


def verify(folder, model, *options):
    subprocess.run(["spin", *options, "-a", model], cwd=folder, check=True, capture_output=True)
    # -E: the processes may come to rest anywhere; the assertions are what is checked.
    subprocess.run(["cc", "-w", "-DSAFETY", "-o", "pan", "pan.c"], cwd=folder, check=True)
    return subprocess.run(["./pan", "-E", "-w20"], cwd=folder, capture_output=True, text=True).stdout


@pytest.mark.parametrize("model", MODELS, ids=lambda model: model.stem)
def test_the_promises_hold(tmp_path, model):
    report = verify(tmp_path, model)
    assert "errors: 0" in report
    assert "max search depth too small" not in report
    assert "Search not completed" not in report


@pytest.mark.parametrize(("model", "flaw"), FLAWS)
def test_each_safeguard_is_needed(tmp_path, model, flaw):
    assert "pan:1: assertion violated" in verify(tmp_path, model, f"-D{flaw}")
