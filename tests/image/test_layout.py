"""A worker hands over uint8, and the tensors are the same wherever they are laid out."""

import numpy as np
import pytest
import safetensors.numpy
from PIL import Image

from image.pictures import pixels
from support.media_dump import compute
from support.processes import eventually

# Each result has several pieces, and the first has enough for two threads.
TILES = {"model_type": "idefics3", "size": {"longest_edge": 900}, "max_image_size": {"longest_edge": 300}}
RECIPES = [("qwen2-vl", {"size": [840, 980]}), ("qwen3-vl", {"dtype": "float16"}), (TILES, {})]


def assert_same(result, expected):
    assert list(result) == list(expected)
    for name, tensor in expected.items():
        assert result[name].dtype == tensor.dtype and np.array_equal(result[name], tensor), name


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("layout") / "a.bmp"
    Image.fromarray(pixels(500, 700)).save(path)
    return path


@pytest.mark.parametrize(("preset", "options"), RECIPES)
def test_every_placement(client, path, preset, options):
    expected = compute("image", path, preset, **options)[0]
    for placement in ("pool", "named"):
        with client.image(path, preset, placement=placement, **options) as result:
            assert_same(result.numpy(), expected)


def test_patches_are_the_frames_rearranged(client):
    frames = np.stack([pixels(56, 84, seed=seed) for seed in range(4)])
    blocks = frames.reshape(2, 2, 2, 2, 14, 3, 2, 14, 3).transpose(0, 2, 5, 3, 6, 8, 1, 4, 7)
    video = client.video(frames, "qwen2-vl", size="source", output="patches", dtype="uint8")
    assert np.array_equal(video["pixel_values_videos"].numpy(), blocks.reshape(-1, 1176))
    still = client.image(frames[0], "qwen2-vl", dtype="uint8")["pixel_values"].numpy()
    assert np.array_equal(still, blocks[0][..., [0, 0], :, :].reshape(-1, 1176))


def test_a_result_on_disk_is_finished(start_daemon, tmp_path):
    frames = np.stack([pixels(224, 336, seed=seed) for seed in range(3)])
    flags, options = ("--disk", tmp_path / "disk", "--disk-capacity", "1G"), {"output": "patches"}
    expected = start_daemon(*flags).client().video(frames, "qwen2-vl", **options).numpy()
    eventually(lambda: list(tmp_path.glob("disk/*/*.safetensors")))
    stored = safetensors.numpy.load_file(*tmp_path.glob("disk/*/*.safetensors"))
    assert_same({name: stored[name] for name in expected}, expected)
    other = start_daemon(*flags).client()
    assert_same(other.video(frames, "qwen2-vl", **options).numpy(), expected)
    assert other.stats()["disk_hits"] == 1
