"""Wrapped processors with code that is not transformers': the user's own, and that of installed packages."""

import base64
import gc
import importlib
import io
import os
import pickle
import sys
import threading
import types
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from transformers.image_processing_backends import TorchvisionBackend
from transformers.models.glm4v import image_processing_glm4v
from transformers.models.qwen2_vl import image_processing_qwen2_vl

from image.pictures import picture, pixels
from models.sweep import assert_identical, local_decodings
from models.test_call_cache import Counting
from shmtensor.transformers import FallbackWarning
from shmtensor.transformers._fallback import is_genuine
from shmtensor.transformers._wrapper import wrap_with

pytestmark = pytest.mark.filterwarnings("ignore::shmtensor.transformers.FallbackWarning")

VENDOR = """
import numpy as np
LIMIT = 8
def smart_resize(*arguments, **keywords): return 56, 56
def jitter(processor, images): return np.random.default_rng().random()
"""


class Doing(TorchvisionBackend):
    def __init__(self, work=None, **settings):
        super().__init__(work=work, **settings)

    def preprocess(self, images):
        return self.work(self, images)


@pytest.fixture
def daemon(start_daemon):
    return Counting(start_daemon(capacity="64M").client())


@pytest.fixture
def path(tmp_path):
    picture("RGB", 240, 320).save(tmp_path / "a.jpg")
    return str(tmp_path / "a.jpg")


@pytest.fixture
def vendor(tmp_path, monkeypatch):
    (tmp_path / "site-packages").mkdir()
    (tmp_path / "site-packages" / "vendor.py").write_text(VENDOR)
    monkeypatch.syspath_prepend(tmp_path / "site-packages")
    yield importlib.import_module("vendor")
    del sys.modules["vendor"]


def test_a_patch_from_any_package_counts(daemon, path, vendor, monkeypatch):
    processor = transformers.Qwen2VLImageProcessor()
    assert is_genuine(processor)
    monkeypatch.setattr(image_processing_qwen2_vl, "smart_resize", vendor.smart_resize)
    assert not daemon.is_hit(processor, path)
    monkeypatch.setattr(image_processing_qwen2_vl, "smart_resize", image_processing_glm4v.smart_resize)
    assert not is_genuine(processor)


def test_installed_code_is_read_as_ones_own(daemon, vendor):
    image = pixels(8, 8)
    for work in (vendor.jitter, lambda *arguments: vendor.jitter(*arguments)):
        wrapped = wrap_with(Doing(work), Counting(daemon.client))
        with pytest.warns(FallbackWarning, match="calls of Doing are not cached: jitter uses default_rng"):
            assert wrapped(image) != wrapped(image)
    processor = Doing(lambda *_: vendor.LIMIT)
    assert [daemon.is_hit(processor, image) for _ in range(2)] == [False, True]
    vendor.LIMIT = 9
    assert not daemon.is_hit(processor, image)


def test_a_librarys_setting_that_own_code_reads_counts(daemon, monkeypatch):
    processor = Doing(lambda *_: Image.WARN_POSSIBLE_FORMATS)
    assert [daemon.is_hit(processor, pixels(8, 8)) for _ in range(2)] == [False, True]
    monkeypatch.setattr(Image, "WARN_POSSIBLE_FORMATS", True)
    assert not daemon.is_hit(processor, pixels(8, 8))


def test_a_module_that_is_a_value_counts(daemon):
    for gain, hits in [(1, [False, True]), (2, [False, True]), (1, [True, True])]:
        module = types.ModuleType("steps")
        module.gain = gain
        processor = Doing(lambda self, _: self.steps.gain, steps=module)
        assert [daemon.is_hit(processor, pixels(8, 8)) for _ in range(2)] == hits


def shrunk(_, image):
    image.thumbnail((32, 32))
    return np.array(image)


def test_the_callers_image_is_treated_as_the_original_treats_it(daemon, path):
    for load in (Image.open, lambda path: Image.open(path).copy()) * 2:
        ours, theirs = load(path), load(path)
        assert_identical(wrap_with(Doing(shrunk), daemon)(ours), Doing(shrunk)(theirs))
        assert ours.size == theirs.size == (32, 24)


def test_a_files_name_counts_where_own_code_sees_it(daemon, path):
    os.link(path, other := path.replace("a.jpg", "b.jpg"))
    by_path = Doing(lambda self, path: (path[-5:], self.fetch_images(path).shape))
    by_image = Doing(lambda _, image: image.filename)
    for processor, load in ((by_path, str), (by_image, Image.open)):
        assert [daemon.is_hit(processor, load(name)) for name in (path, other, path)] == [False, False, True]


def test_files_that_own_code_reads_count(daemon, tmp_path):
    file, image = tmp_path / "mean.npy", pixels(8, 8)
    named = Doing(lambda self, _: np.load(self.files[0]), files=[str(file)])
    made = Doing(lambda self, _: np.load(f"{self.folder}/mean.npy"), folder=str(tmp_path))
    for length in (1, 2):
        np.save(file, np.ones(length))
        assert [daemon.is_hit(each, image) for each in (named, named, made, made)] == [
            False,
            True,
            False,
            False,
        ]


def test_own_code_may_take_bytes_and_rows_itself(daemon, path):
    with open(path, "rb") as file:
        content = file.read()
    opening = Doing(lambda _, content: Image.open(io.BytesIO(content)).size)
    assert wrap_with(opening, daemon)(content) == (320, 240)
    boxes = Doing(lambda _, row: row["boxes"] if isinstance(row, dict) else None)
    assert wrap_with(boxes, daemon)({"bytes": content, "boxes": [1]}) == [1]


def test_a_result_that_cannot_be_stored_is_given(daemon):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # torch calls the layout beta
        result = wrap_with(Doing(lambda *_: torch.eye(2).to_sparse_csr()), daemon)(pixels(8, 8))
    assert result.layout == torch.sparse_csr


class Stateful(TorchvisionBackend):
    step, calls = None, 0

    def crop(self, image):
        return image[:, : self.rows]

    def preprocess(self, images):
        type(self).calls += 1
        if self.step is None:
            self.step = self.crop
            del self.fresh
        return self.step(self.fetch_images(images))


def test_what_a_call_assigns_is_the_processors(daemon, path):
    wrapped = wrap_with(processor := Stateful(rows=4, fresh=True), daemon)
    assert wrapped(path).shape[1] == 4 and not hasattr(processor, "fresh")
    wrapped.rows = 8
    assert wrapped(path).shape[1] == 8 and Stateful.calls == 2
    again = pickle.loads(pickle.dumps(processor))
    again.rows = 6
    assert again(path).shape[1] == 6


def test_threads_count_under_the_processors_lock(daemon, path):
    barrier, lock = threading.Barrier(2), threading.Lock()

    def count(self, _):
        barrier.wait(30)
        with lock:
            self.calls += 1

    processor = Doing(count, calls=0)
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(wrap_with(processor, daemon), [path, path]))
    assert processor.calls == 2


def test_no_image_outlives_its_call(daemon):
    image = picture("L", 40, 50)
    wrap_with(transformers.CLIPImageProcessor(), daemon)(image)
    image = weakref.ref(image)
    gc.collect()
    assert image() is None


class Whole:
    def __init__(self):
        self.image_processor = transformers.CLIPImageProcessor()

    def __call__(self, images, in_place):
        image = self.image_processor.fetch_images(images)
        return {"raw": image.unsqueeze_(0) if in_place else image, **self.image_processor(image)}


@pytest.mark.parametrize("in_place", [False, True])
def test_a_whole_processor_may_do_anything_with_what_it_fetches(daemon, path, in_place):
    assert_identical(wrap_with(Whole(), daemon)(path, in_place), Whole()(path, in_place))


def test_bare_base64_is_a_file(daemon, path):
    with open(path, "rb") as file:
        text = base64.b64encode(file.read()).decode()
    processor = transformers.LlavaNextImageProcessor()
    with local_decodings() as decodings:
        wrap_with(processor, daemon)(text)
    assert not decodings and daemon.is_hit(processor, text)


def test_a_url_is_warned_of(daemon):
    with pytest.warns(FallbackWarning, match="on the network"):
        wrap_with(Doing(lambda _, url: len(url)), daemon)("https://images.invalid/a.jpg")
