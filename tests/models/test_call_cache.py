"""A repeated call is answered from the pool, and never with what the processor would not give now."""

import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
import transformers
from PIL import Image, ImageDraw
from transformers.video_utils import VideoMetadata

from image.pictures import picture, pixels
from models.sweep import assert_identical
from models.test_wrapped_processors import qwen
from shmtensor.transformers._fallback import Daemon
from shmtensor.transformers._wrapper import wrap_with
from video.clips import make_clip

pytestmark = pytest.mark.filterwarnings("ignore::shmtensor.transformers.FallbackWarning")

GAIN = 2
GENERATOR = random.Random(1)


class Counting(Daemon):
    def __init__(self, client):
        super().__init__(client)
        self.hits = []

    def served(self, was_cached):
        self.hits.append(was_cached)

    def is_hit(self, processor, *arguments, **keywords):
        """Of a new wrapper's call, which it checks against the original's."""
        assert_identical(
            wrap_with(processor, self)(*arguments, **keywords), processor(*arguments, **keywords)
        )
        return self.hits[-1]


@pytest.fixture
def daemon(start_daemon):
    return Counting(start_daemon(capacity="128M").client())


@pytest.fixture
def path(tmp_path):
    picture("RGBA", 70, 90).save(tmp_path / "a.png")
    return str(tmp_path / "a.png")


def amplified(values):
    return values * GAIN


class Own(transformers.CLIPImageProcessor):
    def __init__(self, finish=None, **settings):
        super().__init__(**{"size": 32, "crop_size": 32, **settings})
        self.finish = finish

    def _preprocess(self, images, **keywords):
        result = super()._preprocess(images, **keywords)
        result["pixel_values"] = [amplified(image) for image in result["pixel_values"]]
        return self.finish(self, result) if self.finish else result


def test_a_repeated_call_asks_no_worker_and_gives_a_copy(daemon, path, tmp_path):
    assert not daemon.is_hit(Own(), path)
    requests = [daemon.client.stats()[name] for name in ("cache_hits", "cache_misses")]
    wrap_with(Own(), daemon).preprocess(images=path)["pixel_values"][0].zero_()
    (tmp_path / "b.png").write_bytes((tmp_path / "a.png").read_bytes())
    assert daemon.is_hit(Own(), str(tmp_path / "b.png")) and daemon.hits == [False, True, True]
    assert [daemon.client.stats()[name] for name in ("cache_hits", "cache_misses")] == requests


def test_another_process_finds_the_result_at_its_first_call(daemon, path):
    assert not daemon.is_hit(transformers.LlavaNextImageProcessorPil(), path)
    program = f"""
import shmtensor, transformers
client = shmtensor.Client({daemon.client.socket!r})
shmtensor.transformers.wrap(transformers.LlavaNextImageProcessorPil(), client)({path!r})
print(client.stats()["cache_hits"], len(client.list("processed/")))"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == ["0", "1"]


def test_a_whole_processor_shares_its_parts_results(daemon, path):
    processor = transformers.CLIPProcessor(Own(), qwen("Qwen3VL").tokenizer)
    assert [daemon.is_hit(processor, images=[path], text=text) for text in "ab"] == [False, True]


def test_the_inputs_content_and_form_count(daemon, path):
    opened, drawn = Image.open(path), Image.open(path)
    ImageDraw.Draw(drawn).line((0, 0, 60, 60), "red")
    palette, other = picture("P", 70, 90), picture("P", 70, 90)
    other.putpalette(other.getpalette()[::-1])
    array = pixels(70, 90)
    forms = [path, [path, path], opened, drawn, palette, other, array, array[::2], torch.from_numpy(array)]
    assert [daemon.is_hit(Own(), form) for form in forms * 2] == [False] * len(forms) + [True] * len(forms)
    array[3, 4] += 100
    picture("RGB", 70, 90).save(path)
    assert not daemon.is_hit(Own(), array) and not daemon.is_hit(Own(), path)


def test_keywords_settings_code_and_versions_count(daemon, path, monkeypatch):
    processor, backends = Own(), sys.modules["transformers.image_processing_backends"]
    assert not daemon.is_hit(processor, path) and not daemon.is_hit(processor, path, resample=2)
    for owner, name, value in [
        (processor, "image_mean", (0.1, 0.2, 0.3)),
        (processor.size, "shortest_edge", 40),
        (sys.modules[__name__], "GAIN", 3),
        (sys.modules[__name__], "amplified", lambda values: values + 1),
        (backends.TorchvisionBackend, "normalize", lambda self, image, *rest, **keywords: image),
        (backends, "get_resize_output_image_size", lambda *arguments, **keywords: (50, 50)),
        (torch, "__version__", "2.99.0"),
    ]:
        monkeypatch.setattr(owner, name, value)
        assert [daemon.is_hit(processor, path) for _ in range(2)] == [False, True], name


def counted(processor, result):
    processor.calls = getattr(processor, "calls", 0) + 1
    return {"number": processor.calls}


@pytest.mark.parametrize(
    "finish",
    [
        lambda _, result: {"number": random.random()},
        lambda _, result: {"number": np.random.rand()},
        lambda _, result: {"number": torch.rand(()).item()},
        lambda _, result: {"number": np.random.default_rng().random()},
        lambda _, result: {"number": GENERATOR.random()},
        counted,
    ],
    ids=["python", "numpy", "torch", "new generator", "own generator", "state"],
)
def test_a_call_that_would_give_something_else_is_not_cached(daemon, path, finish):
    wrapped = wrap_with(Own(finish), daemon)
    assert wrapped(path) != wrapped(path)
    assert not daemon.client.list("processed/")


class OpensPaths(Own):
    def preprocess(self, images, **keywords):
        return {"name": images.rpartition("/")[2], "mode": Image.open(images).mode}


def test_a_processor_with_its_own_way_with_paths_gets_them(daemon, path):
    assert [daemon.is_hit(OpensPaths(), path) for _ in range(2)] == [False, False]


def assorted(_, result):
    planes = result["pixel_values"][0]
    result.update(
        tensors=(planes.permute(1, 2, 0), planes[:, ::2].bfloat16(), planes[:0], planes.sum(), planes > 0),
        arrays=[planes.numpy().T, np.float32(0.1), np.int64(2), np.array(3)],
        plain={1: [None, True, 2**70, float("inf"), "é"], (2, 3): planes.shape},
        metadata=VideoMetadata(5, 2.5, frames_indices=np.arange(2)),
    )
    return result


def test_a_result_keeps_its_types(daemon, path):
    assert [daemon.is_hit(Own(assorted), path) for _ in range(2)] == [False, True]
    hit, original = wrap_with(Own(assorted), daemon)(path), Own(assorted)(path)
    assert hit["tensors"][0].stride() == original["tensors"][0].stride()
    assert hit["arrays"][0].strides == original["arrays"][0].strides
    assert [daemon.is_hit(Own(lambda *_: {"odd": range(3)}), path) for _ in range(2)] == [False, False]


def test_a_full_pool_loses_only_the_caching(start_daemon, path):
    daemon = Counting(start_daemon(capacity="8M").client())
    assert [daemon.is_hit(Own(size=900, crop_size=900), path) for _ in range(2)] == [False, False]


def test_threads_share_one_wrapper(daemon):
    processor, images = Own(), [pixels(40, 50 + index % 4) for index in range(16)]
    with ThreadPoolExecutor(4) as threads:
        results = list(threads.map(wrap_with(processor, daemon), images))
    assert_identical(results, [processor(image) for image in images])
    assert len(daemon.client.list("processed/")) == 4


def test_a_video_is_known_by_its_content(daemon, tmp_path):
    processor = transformers.VivitVideoProcessor(
        size={"shortest_edge": 32}, crop_size={"height": 32, "width": 32}
    )
    for frames in (20, 24):
        path = str(make_clip(tmp_path / f"{frames}.mp4", frames=frames).rename(tmp_path / "clip.mp4"))
        call = {"do_sample_frames": True, "num_frames": 4, "return_metadata": True}
        assert [daemon.is_hit(processor, path, **call) for _ in range(2)] == [False, True]
