"""What a cached function gives back, and the function itself as an object."""

import collections
import dataclasses
import enum
import inspect
import json
import pickle
import types
from pathlib import Path
from typing import NamedTuple

import ml_dtypes
import numpy as np
import pytest
from PIL import Image

import shmtensor


class Pair(NamedTuple):
    states: np.ndarray
    length: int


@dataclasses.dataclass(frozen=True, slots=True)
class Sample:
    pair: Pair
    label: str


class Split(enum.IntEnum):
    TRAIN = 1


@shmtensor.cached
def doubled(x, times=2):
    """Twice as much."""
    return times * x


def test_a_hit_has_the_same_types_and_values(cached, calls):
    @cached
    def everything():
        calls.note()
        grid = np.arange(24, dtype="f").reshape(2, 3, 4)
        return {
            "arrays": [
                grid,
                grid.transpose(2, 0, 1),
                np.array(3),
                np.ones((0, 2)),
                grid.astype(ml_dtypes.bfloat16),
            ],
            "plain": (None, True, 1 << 70, float("nan"), -0.0, "\ud800é", b"\0\xff", b"", 1j, Path("a"), {1}),
            ("any", 1): [np.float16(0.1), np.bool_(True), np.str_("a"), Split.TRAIN],
            "records": [
                Sample(Pair(grid, 2), "cat"),
                types.SimpleNamespace(a=grid),
                collections.OrderedDict(b=1),
            ],
        }

    computed, found = everything(), everything()
    assert calls.count == 1
    assert repr(found) == repr(computed)
    assert found["arrays"][1].strides == computed["arrays"][1].strides


@pytest.mark.parametrize("mode", ["RGB", "P", "1", "F"])
def test_an_image_comes_back(cached, calls, mode):
    @cached
    def picture():
        calls.note()
        return Image.linear_gradient("L").convert("RGB").resize((9, 7)).convert(mode)

    assert picture() == picture()
    assert calls.count == 1


def test_a_result_is_a_copy_that_the_caller_may_change(cached, client):
    ones = cached(lambda: np.ones(100_000))
    for _ in range(3):
        result = ones()
        assert result.sum() == 100_000
        result[:] = 0
    stats = client.stats()
    assert (stats["objects"], stats["drafts"], stats["aborts"]) == (1, 0, 0)
    assert stats["evictable_bytes"] == stats["sealed_bytes"] > 800_000


def test_a_result_that_could_not_be_given_back_is_refused(cached, client):
    @dataclasses.dataclass
    class Local:
        pass

    for function, reason in [
        (lambda: [object()], "holds a object"),
        (lambda: np.array([None]), "holds a ndarray"),
        (lambda: Local(), "Local, which its module does not have"),
    ]:
        with pytest.raises(shmtensor.InvalidArgument, match=reason):
            cached(function)()
    with pytest.warns(RuntimeWarning, match="up to 1024 tensors"):
        assert len(cached(lambda: [np.ones(1)] * 2000)()) == 2000
    assert client.stats()["drafts"] == 0


def test_what_is_in_the_pool_cannot_name_a_class_that_is_no_record(cached, client):
    seven = cached(lambda: 7)
    seven()
    tree = json.dumps(["record", "subprocess", "Popen", ["dict"], ["list"]]).encode()
    client.put(client.list()[0], {"tree": np.frombuffer(tree, np.uint8)}, overwrite=True)
    assert seven() == 7


def test_it_looks_and_pickles_like_its_function():
    assert (doubled.__name__, doubled.__doc__) == ("doubled", "Twice as much.")
    assert str(inspect.signature(doubled)) == "(x, times=2)"
    assert pickle.loads(pickle.dumps(doubled)) is doubled


def test_bad_arguments_of_the_decorator():
    async def later():
        pass

    for call, reason in [
        (lambda: shmtensor.cached("t5"), "given as version="),
        (lambda: shmtensor.cached(version=object()), "a str or an int"),
        (lambda: shmtensor.cached(client="socket"), "shmtensor.Client"),
        (lambda: shmtensor.cached(later), "coroutine"),
    ]:
        with pytest.raises(shmtensor.InvalidArgument, match=reason):
            call()
