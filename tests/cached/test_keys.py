"""A cached call is computed again whenever its result could differ, or else is refused."""

import dataclasses
import functools
import io
import mmap
import os
import random
import secrets
import sys
import threading
import time
import types
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import shmtensor
from support.media import settle

HELPERS = "LIMIT = 9\ndef clip(x): return min(x, LIMIT)\ndef idle(): return 1"
PROGRAM = """
import argparse, helpers, numpy as np
SCALE, UNUSED = 2, 0
TABLE = np.arange(4)
WORDS = {str(number): number for number in range(1000)}
args = argparse.Namespace(gain=3, rank=0)

class Shifter:
    def __init__(self): self.by = 4
    def apply(self, x): return x + self.by + 5

def make(step):
    return lambda x: x + step
advance = make(6)

@cached
def inner(x): return x * 7

@cached
def work(x, power=2):
    calls.note()
    y = advance(Shifter().apply(helpers.clip(x) ** power))
    return y * SCALE * args.gain + np.array(TABLE) + inner(WORDS["501"])
"""


@pytest.fixture
def run_program(monkeypatch, cached, calls):
    def run(old="", new="", decorator=cached):
        assert old in HELPERS + PROGRAM
        for name, source in {"helpers": HELPERS, "program": PROGRAM}.items():
            monkeypatch.setitem(sys.modules, name, types.ModuleType(name))
            vars(sys.modules[name]).update(cached=decorator, calls=calls)
            exec(source.replace(old, new), vars(sys.modules[name]))
        return sys.modules["program"].work(10).tolist()

    return run


@pytest.mark.parametrize("version", [None, "1"])
def test_a_change_in_anything_that_it_uses_gives_the_new_result(run_program, cached, version):
    decorator = functools.partial(cached, version=version)
    first = run_program(decorator=decorator)
    for old, new in [
        ("= 2, 0", "= 3, 0"),
        ("arange(4)", "arange(5)"),
        (": number for", ": number + (number == 501) for"),
        ("gain=3", "gain=4"),
        ("by = 4", "by = 5"),
        ("by + 5", "by + 6"),
        ("make(6)", "make(7)"),
        ("x * 7", "x * 8"),
        ("power=2", "power=3"),
        ("+ np.", "- np."),
        ("LIMIT = 9", "LIMIT = 8"),
        ("min(", "max("),
    ]:
        assert run_program(old, new, decorator) == run_program(old, new, lambda function: function) != first


def test_what_it_does_not_use_does_not_count(run_program, calls):
    for old, new in [("", ""), ("= 2, 0", "= 2, 1"), ("rank=0", "rank=1"), ("return 1", "return 2 # new")]:
        run_program(old, new)
    assert calls.count == 1


def test_the_version_the_name_and_a_librarys_version_count(run_program, cached, calls, monkeypatch):
    for version in (None, "1", 1, "2", "1"):
        run_program(decorator=functools.partial(cached, version=version))
    assert calls.count == 4
    monkeypatch.setattr(np, "__version__", "0.1")
    run_program()
    assert calls.count == 5

    def one():
        calls.note()

    def other():
        calls.note()

    cached(one)(), cached(other)()
    assert calls.count == 7


def test_arguments_count_by_content_however_they_are_passed(cached, calls):
    @cached
    def join(a, b=2, *rest, scale=1, **more):
        calls.note()
        return repr((a, b, rest, scale, more))

    assert len({join(1), join(1, 2), join(b=2, a=1), join(1, scale=1)}) == calls.count == 1
    square = np.arange(4).reshape(2, 2)
    values = [1.0, True, "1", b"1", [1], square, square.T, square.astype("f"), list(range(30_000))]
    assert [join(value) for value in values * 2] == [join.__wrapped__(value) for value in values] * 2
    assert calls.count == 1 + 2 * len(values)
    square[0, 0] = 9
    assert "9" in join(square)
    assert join(1, x=1, y=2) != join(1, y=2, x=1)  # which the function can tell apart
    with pytest.raises(TypeError, match=r"join.*'a'"):
        join()


def test_an_image_counts_by_its_pixels(cached):
    mean = cached(lambda image: np.asarray(image).mean())
    image = Image.new("RGB", (4, 4))
    assert mean(image) == 0
    image.putpixel((0, 0), (16, 16, 16))
    assert mean(image) == 1


@pytest.mark.parametrize("form", [Path, str, np.str_, lambda path: {"files": [str(path)]}])
def test_a_file_counts_by_its_content(cached, calls, tmp_path, form):
    @cached
    def read(source):
        calls.note()
        with open(source["files"][0] if isinstance(source, dict) else source) as file:
            return (
                "" if file.name.endswith((".gz", ".xz")) or Path(file.name).suffix == ".zip" else file.read()
            )

    path = tmp_path / "file"
    for text in ("old", "new", "new", "old"):
        path.write_text(text)
        os.utime(path, ns=(0, 0))
        assert read(form(path)) == text
    assert calls.count == 2


def test_a_file_that_a_global_names_and_the_files_of_a_folder_count(cached, tmp_path):
    (tmp_path / "below").mkdir()
    table, root = tmp_path / "below" / "table.txt", str(tmp_path)
    functions = [
        cached(lambda: table.read_text()),
        cached(lambda: Path(os.path.join(root, "below", "table.txt")).read_text()),
        functools.partial(cached(lambda folder: next(folder.rglob("*.txt")).read_text()), tmp_path),
    ]
    for text in ("old", "new"):
        table.write_text(text)
        assert [function() for function in functions] == [text] * 3


def test_of_a_large_folder_the_file_that_an_argument_names_counts(cached, tmp_path):
    for number in range(300):
        (tmp_path / str(number)).write_text("old")

    def read(name):
        return (tmp_path / name).read_text()

    with pytest.raises(shmtensor.InvalidArgument, match="more than 256 files"):
        cached(read)("7")
    assert cached(read, version=1)("7") == "old"
    (tmp_path / "7").write_text("new")
    assert cached(read, version=1)("7") == "new"


def test_a_large_file_is_read_once_on_the_node_and_a_write_through_a_mapping_counts(
    cached, tmp_path, monkeypatch
):
    path = tmp_path / "large"
    path.write_bytes(bytes(2 << 20))
    total = cached(lambda path: int(np.fromfile(path, np.uint8).sum()))
    with path.open("r+b") as file, mmap.mmap(file.fileno(), 0) as mapping:
        mapping[100_000] = 1
        settle(path)
        assert total(path) == 1
        with monkeypatch.context() as as_in_a_new_process:
            as_in_a_new_process.setattr(shmtensor._named_files, "_digests", {})
            as_in_a_new_process.delattr(shmtensor._named_files, "_read")
            assert total(path) == 1
        mapping[100_000] = 2
        assert total(path) == 2


def test_a_file_that_changes_during_the_call_leaves_no_result(cached, client, tmp_path):
    @cached
    def read_another(path):
        path.write_text("other")
        text = path.read_text()
        path.write_text("first")
        os.utime(path, ns=(1, 1))
        return text

    (tmp_path / "file").write_text("first")
    read_another(tmp_path / "file")
    assert client.list() == []


@dataclasses.dataclass
class Rows:
    scale: int
    lock: object = dataclasses.field(default_factory=threading.Lock)
    reads: int = 0

    @property
    def factor(self):
        return 2 * self.scale

    @shmtensor.cached
    def row(self, index):
        return np.full(2, index * self.factor)

    @shmtensor.cached(version="1")
    def shown(self):
        return str(self)[:12]

    @classmethod
    @shmtensor.cached
    def name(cls):
        return cls.__name__

    @shmtensor.cached
    @staticmethod
    def twice(x):
        return 2 * x


def test_a_method_counts_what_it_uses_of_its_object(daemon, client, monkeypatch):
    monkeypatch.setenv("SHMTENSOR_SOCKET", daemon.socket)
    assert [rows.row(5)[0] for rows in (Rows(1), Rows(1, reads=7), Rows(2))] == [10, 10, 20]
    assert len(client.list("cached/")) == 2
    assert [Rows(1).shown(), Rows(2).shown()] == ["Rows(scale=1", "Rows(scale=2"]
    assert (Rows.name(), Rows(1).twice(4)) == ("Rows", 8)
    assert len(client.list("cached/")) == 6


def test_what_cannot_be_keyed_needs_a_version(cached, client, tmp_path, monkeypatch):
    lock, ending, paths = threading.Lock(), ".txt", [str(tmp_path / "a.txt")] * 300
    (tmp_path / "a.txt").write_text("text")
    monkeypatch.setenv("SCALE", "1")
    monkeypatch.chdir(tmp_path)
    for reason, function in {
        "a lock does not tell its state, in 'lock'": lambda name: lock.locked(),
        "uses environ": lambda name: os.environ["SCALE"],
        "uses the clock": lambda name: time.time(),
        "a file whose name it makes": lambda name: Path(f"{name}.txt").read_text(),
        "whose name it makes": lambda name: Path(name + ending).read_text(),
        "a list of 300 items": lambda name: Path(paths[0]).read_text(),
    }.items():
        with pytest.raises(shmtensor.InvalidArgument, match=f"cannot cache .*{reason}.*name a version"):
            cached(function)("a")
        vouched = cached(function, version="1")
        assert vouched("a") == cached(lambda name, inner=vouched: inner(name))("a")
    assert len(client.list()) == 12
    monkeypatch.setenv("SCALE", "2")
    assert cached(lambda name: os.environ["SCALE"], version="1")("a") == "2"
    with pytest.raises(shmtensor.InvalidArgument, match="whose content can change"):
        cached(len)("s3://bucket/clip.mp4")


def test_an_argument_that_cannot_be_keyed_is_refused_even_with_a_version(cached):
    first = cached(lambda source: 1, version="1")
    with open(__file__) as file:
        for source in (file, (x for x in "ab"), types.SimpleNamespace(file=file)):
            with pytest.raises(shmtensor.InvalidArgument, match=r"argument 'source'.*content or its path"):
                first(source)
    assert first(io.BytesIO(b"a")) == 1


@pytest.mark.parametrize("version", [None, "1"])
def test_random_numbers_are_never_frozen(cached, client, version):
    generator, plain = np.random.default_rng(0), random.Random(0)
    for function, arguments in [
        (lambda: random.random(), ()),
        (lambda: np.random.rand(), ()),
        (lambda: generator.random(), ()),
        (lambda: plain.random(), ()),
        (lambda given: given.random(), (generator,)),
        (lambda seed: np.random.default_rng(seed).random(), (None,)),
        (lambda: random.Random().random(), ()),
        (lambda: secrets.token_hex(), ()),
    ]:
        draw = cached(function, version=version)
        with pytest.warns(RuntimeWarning, match="is computed and not cached"):
            assert len({draw(*arguments) for _ in range(3)}) == 3
    assert client.list() == []


def test_a_generator_with_a_given_seed_is_not_random(cached, calls):
    @cached
    def noise(seed):
        calls.note()
        return np.random.default_rng(seed).random(), random.Random(seed).random()

    assert noise(1) == noise(1) != noise(2)
    assert calls.count == 2


def test_a_call_that_changes_its_argument_always_runs(cached):
    @cached
    def double(values):
        values *= 2

    with pytest.warns(RuntimeWarning, match="an argument, .* changes during the call"):
        for _ in range(2):
            double(values := np.ones(1))
            assert values == 2
