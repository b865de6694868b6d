"""Checks lease.pml exhaustively, and that the check fails when any one safeguard is taken out."""

import subprocess
from pathlib import Path

import pytest

MODEL = Path(__file__).with_name("lease.pml")


def verify(folder, *options):
    subprocess.run(["spin", *options, "-a", MODEL], cwd=folder, check=True, capture_output=True)
    # -E: the processes may come to rest anywhere; the assertions are what is checked.
    subprocess.run(["cc", "-w", "-DSAFETY", "-o", "pan", "pan.c"], cwd=folder, check=True)
    return subprocess.run(["./pan", "-E", "-w20"], cwd=folder, capture_output=True, text=True).stdout


def test_no_reader_sees_other_bytes(tmp_path):
    report = verify(tmp_path)
    assert "errors: 0" in report
    assert "max search depth too small" not in report
    assert "Search not completed" not in report


@pytest.mark.parametrize(
    "flaw",
    [
        "NO_READER_FENCE",
        "NO_DAEMON_FENCE",
        "NO_RECHECK",
        "NO_WRITER_LEASE",
        "CHILD_TABLE_FIRST",
        "FORGET_ENDED",
    ],
)
def test_each_safeguard_is_needed(tmp_path, flaw):
    assert "pan:1: assertion violated" in verify(tmp_path, f"-D{flaw}")
