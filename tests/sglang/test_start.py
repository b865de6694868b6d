"""The variable, and the names that the hidden states borrow from SGLang."""

import dataclasses
import inspect
import os
import subprocess
import sys

import pytest
from sglang.srt.managers.req import Req

from shmtensor._serving.options import Options
from shmtensor.sglang import _private, hidden_states


def load_plugins(value):
    code = "import sglang.srt.plugins as p; p.load_plugins(); print(bool(p.HookRegistry._hooks))"
    env = os.environ | {"SHMTENSOR_SGLANG": value}
    return subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True)


def test_zero_turns_the_plug_in_off():
    assert load_plugins("0").stdout == "False\n"


@pytest.mark.parametrize(
    "value, words", [("yes", "a JSON object"), ('{"tll": 1}', "no option 'tll'"), ('{"ttl": -1}', "above 0")]
)
def test_a_wrong_value_stops_the_server(value, words):
    ended = load_plugins(value)
    assert ended.returncode == 1 and "SHMTENSOR_SGLANG: " in ended.stderr and words in ended.stderr


def test_this_release_has_all_names():
    assert dataclasses.replace(_private.HIDDEN_STATES).missing == []


@pytest.mark.parametrize("cause", ["_compute_max_prefix_len", "Python front end"])
def test_it_steps_aside_with_one_warning(monkeypatch, caplog, cause):
    if cause == "Python front end":
        monkeypatch.setenv("SGLANG_RUST_SERVER", "1")
    else:
        monkeypatch.delattr(Req, cause)
    monkeypatch.setattr(os, "environ", os.environ.copy())
    before = inspect.getattr_static(Req, "__init__")
    for _process in range(3):
        monkeypatch.setattr(_private, "HIDDEN_STATES", dataclasses.replace(_private.HIDDEN_STATES))
        hidden_states.register(Options())
    assert inspect.getattr_static(Req, "__init__") is before
    assert [cause in line for line in caplog.messages if "shmtensor: " in line] == [True]
