"""A fingerprint changes with all that may change a result, and with nothing else."""

import os
import subprocess
import sys
import threading
import types

import numpy as np
import pytest

import shmtensor
from shmtensor._fingerprint import Fingerprint, NotKeyable

SOURCE = """
import dataclasses, enum, functools, re
import numpy as np
import helpers

SCALE, UNUSED = 2, 0
TABLE = np.arange(4)
PATTERN = re.compile("a+")

class Mode(enum.Enum):
    FAST = 1

@dataclasses.dataclass
class Settings:
    side: int = 14

def doubled(function):
    @functools.wraps(function)
    def wrapper(*arguments):
        return 2 * function(*arguments)
    return wrapper

@functools.lru_cache
def offset(base=3, *, step=4):
    return base + step

def make(gain):
    return lambda x: x * gain

amplify = make(5)

class Base:
    mean = [0.5]

    @property
    def bias(self):
        return 6

class Processor(Base):
    @doubled
    def run(self, x):
        from late import shift
        if x in {"p", "q", "r"} or PATTERN.match(x):
            return [amplify(item) + offset() for item in TABLE], Mode.FAST, Settings()
        return helpers.clip(x) * SCALE + shift
"""
HELPERS = "LIMIT = 9\ndef clip(x): return min(x, LIMIT)\ndef idle(): return 1"
LATE = "shift = 7"


def digest(value):
    fingerprint = Fingerprint()
    fingerprint.add(value)
    return fingerprint.digest()


def digest_of_program(monkeypatch, old="", new=""):
    for name, source in {"helpers": HELPERS, "late": LATE, "program": SOURCE}.items():
        monkeypatch.setitem(sys.modules, name, types.ModuleType(name))
        exec(source.replace(old, new), vars(sys.modules[name]))
    return digest(sys.modules["program"].Processor)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("= 2, 0", "= 2.0, 0"),
        ("arange(4)", "arange(4.0)"),
        ('"a+"', '"a*"'),
        ("FAST = 1", "FAST = 2"),
        ("= 14", "= 16"),
        ("2 * function", "3 * function"),
        ("base=3", "base=2"),
        ("step=4", "step=2"),
        ("make(5)", "make(6)"),
        ("[0.5]", "[0.4]"),
        ("return 6", "return 7"),
        ('"r"', '"s"'),
        ("+ offset", "- offset"),
        ("LIMIT = 9", "LIMIT = 8"),
        ("min(", "max("),
        ("shift = 7", "shift = 8"),
    ],
)
def test_it_covers_what_code_refers_to(monkeypatch, old, new):
    assert digest_of_program(monkeypatch, old, new) != digest_of_program(monkeypatch)


@pytest.mark.parametrize(
    ("old", "new"), [("= 2, 0", "= 2, 1"), ("return 1", "return 2"), ("class Base", "# Note\n\nclass Base")]
)
def test_it_leaves_out_what_the_code_does_not_use(monkeypatch, old, new):
    assert digest_of_program(monkeypatch, old, new) == digest_of_program(monkeypatch)


def test_it_is_the_same_in_every_process(monkeypatch, tmp_path):
    report = (
        "from shmtensor._fingerprint import *\nf = Fingerprint(); f.add(Processor); print(f.digest().hex())"
    )
    for name, source in {"helpers": HELPERS, "late": LATE, "main": f"{SOURCE}import late\n{report}"}.items():
        (tmp_path / f"{name}.py").write_text(source)
    environment = {**os.environ, "PYTHONPATH": os.path.dirname(shmtensor.__path__[0]), "PYTHONHASHSEED": "5"}
    printed = subprocess.check_output([sys.executable, tmp_path / "main.py"], env=environment, text=True)
    assert printed.strip() == digest_of_program(monkeypatch).hex()


def test_values_that_python_takes_for_equal_differ():
    square = np.arange(4).reshape(2, 2)
    values = [1, 1.0, True, "1", b"1", [1], (1,), {1}, [[1], 2], [[1, 2]], 0.0, -0.0, np.int8(1), np.int16(1)]
    values += [square, square.T, square.ravel(), square.view(np.uint64), {"a": 1}, [("a", 1)]]
    assert len(set(map(digest, values))) == len(values)


def test_a_librarys_version_counts(monkeypatch):
    before = digest(lambda x: np.sin(x))
    monkeypatch.setattr(np, "__version__", "0.1")
    assert digest(lambda x: np.sin(x)) != before


def test_what_cannot_be_keyed():
    circle = []
    circle.append(circle)
    lock = threading.Lock()
    for value in (
        circle,
        lambda: lock,
        lambda: np.random.default_rng().random(),
        lambda make=np.random.default_rng: make().random(),
        lambda: os.environ["SCALE"],
        lambda: open("table").read(),  # noqa: SIM115
    ):
        with pytest.raises(NotKeyable):
            digest(value)
