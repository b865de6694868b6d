"""Every image processor of transformers' image-text-to-text models, wrapped, against the manual's list."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import shmtensor
from models import sweep
from support.daemon import RealDaemon
from support.paths import ROOT, TRANSFORMERS_4

LEAST_SHARE = 0.85


def only_decoded():
    """The classes that the manual says resize by themselves."""
    section = (ROOT / "docs" / "processors.md").read_text().split("### Classes that resize by themselves")[1]
    rows = [line.split("|")[1] for line in section.split("\n#")[0].splitlines() if line.startswith("| `")]
    return {name for row in rows for name in re.findall(r"`(\w+)`", row)}


@pytest.fixture(scope="module")
def daemon():
    started = RealDaemon(capacity="512M").start()
    yield started
    started.close()


@pytest.mark.parametrize("name", sweep.class_names())
def test_the_result_is_equal_and_the_daemon_did_what_the_manual_says(client, tmp_path, name):
    expected = sweep.DECODED if name in only_decoded() else sweep.RESIZED
    assert sweep.outcome(name, client, tmp_path) == expected


def test_the_manual_lists_few_classes():
    names = set(sweep.class_names())
    assert only_decoded() <= names
    for is_pil in (False, True):
        own = {name for name in names if name.endswith("Pil") == is_pil}
        assert len(own) > 40 and len(own - only_decoded()) >= LEAST_SHARE * len(own)


@pytest.mark.skipif(not TRANSFORMERS_4.is_dir(), reason="./dev test --models installs transformers 4")
def test_transformers_4(daemon, tmp_path):
    paths = [TRANSFORMERS_4, Path(shmtensor.__file__).parents[1], ROOT / "tests"]
    output = subprocess.check_output(
        [sys.executable, "-m", "models.sweep", daemon.socket, tmp_path],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, paths)), "OMP_NUM_THREADS": "1"},
    )
    report = json.loads(output.splitlines()[-1])
    outcomes = report["outcomes"]
    assert report["version"].startswith("4.57.") and len(outcomes) >= 50
    assert all(name.startswith(("PerceptionLM", "LlavaNextVideo")) for name in report["refused"]), report[
        "refused"
    ]
    assert {
        name: outcome for name, outcome in outcomes.items() if outcome not in (sweep.RESIZED, sweep.DECODED)
    } == {}
    assert list(outcomes.values()).count(sweep.RESIZED) >= LEAST_SHARE * len(outcomes)
