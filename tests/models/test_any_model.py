"""client.image() and client.video() take a model that the daemon has no recipe for."""

import asyncio
import io
import json

import numpy as np
import pytest
import torch
import transformers
from PIL import Image

import shmtensor
from image.pictures import picture, pixels
from video.clips import make_clip

REMOTE_CODE = """
import pathlib, transformers
pathlib.Path({mark!r}).touch()

class Remote(transformers.CLIPImageProcessor):
    def _preprocess(self, images, **keywords):
        return {{"pixel_values": super()._preprocess(images, **keywords)["pixel_values"] * {gain}}}
"""


@pytest.fixture
def client(start_daemon):
    return start_daemon(capacity="256M").client()


@pytest.fixture
def processor(tmp_path):
    processor = transformers.LlavaNextImageProcessor(
        size=32, crop_size=32, image_grid_pinpoints=[[64, 64], [32, 96]]
    )
    processor.save_pretrained(tmp_path / "model")
    picture("RGB", 70, 90).save(tmp_path / "a.jpg")
    return processor


def assert_holds(obj, reference):
    assert set(obj) == set(reference)
    for name in obj:
        torch.testing.assert_close(obj[name].torch(), reference[name], rtol=0, atol=0)


def test_every_form_of_source_and_of_preset(client, processor, tmp_path):
    path, model = tmp_path / "a.jpg", tmp_path / "model"
    reference = processor(Image.open(path), return_tensors="pt")
    with path.open("rb") as file:
        sources = [path, path.read_bytes(), file, io.BytesIO(path.read_bytes()), Image.open(path)]
        for source in [*sources, np.asarray(Image.open(path))]:
            assert_holds(client.image(source, str(model)), reference)
    assert len(client.list("processed/")) == 2  # of the file, and of its pixels
    result = client.image(path, processor.to_dict())
    assert_holds(result, reference)
    assert result.meta.items() >= {"processor": "LlavaNextImageProcessor", "source_width": 90}.items()

    (model / "preprocessor_config.json").write_text(json.dumps({**processor.to_dict(), "resample": 2}))
    assert_holds(client.image(path, model), processor(Image.open(path), resample=2, return_tensors="pt"))


def test_a_setting_that_a_recipe_lacks_and_the_whole_processors_keywords(client):
    processor, image = transformers.GotOcr2ImageProcessor(size=32, resample=0), pixels(40, 90)
    settings = {**processor.to_dict(), "processor_class": "InternVLProcessor"}
    assert_holds(client.image(image, settings), processor(image, crop_to_patches=True, return_tensors="pt"))


def test_options(client, processor, tmp_path):
    model, clear = tmp_path / "model", picture("RGBA", 70, 90)
    clear.save(tmp_path / "a.png")
    on_white = Image.alpha_composite(Image.new("RGBA", clear.size, "white"), clear).convert("RGB")
    assert_holds(client.image(tmp_path / "a.png", model), processor(on_white, return_tensors="pt"))
    reference = processor(clear.convert("RGB"), resample=2, return_tensors="pt")
    reference["pixel_values"] = reference["pixel_values"].bfloat16()
    assert_holds(
        client.image(tmp_path / "a.png", model, background=None, resample=2, dtype="bfloat16"), reference
    )
    raw = processor(on_white, do_rescale=False, do_normalize=False, return_tensors="pt")
    assert_holds(
        client.image(on_white, model, dtype="uint8"), {**raw, "pixel_values": raw["pixel_values"].byte()}
    )

    cut = (tmp_path / "a.jpg").read_bytes()[:-900]
    assert client.image(cut, model, damaged="use").meta["warnings"]
    for source, options, error, text in [
        (cut, {}, shmtensor.BadMedia, "rows"),
        (b"no image", {}, shmtensor.BadMedia, "image"),
        (tmp_path / "absent.jpg", {}, shmtensor.NotFound, "absent.jpg"),
        (clear, {"max_pixel": 5}, shmtensor.InvalidArgument, "max_pixel"),
        (clear, {"output": "frames"}, shmtensor.Unsupported, "its own tensors"),
    ]:
        with pytest.raises(error, match=text):
            client.image(source, model, **options)
    with pytest.raises(shmtensor.Unsupported, match=r"resample 0\.0 is not reproduced"):
        client.image(clear, "qwen2.5-vl", resample=0)  # which is no model to be loaded


def test_keys_placements_and_prefetches(client, processor, tmp_path):
    path, model = tmp_path / "a.jpg", tmp_path / "model"
    reference = processor(Image.open(path), return_tensors="pt")
    client.prefetch("image", path, model)

    async def ask():
        async with shmtensor.AsyncClient(client.socket) as other:
            return await other.image(path, model, key="mine", placement="named", timeout=60)

    named = asyncio.run(ask())
    assert (named.key, named.placement) == ("mine", "named")
    assert_holds(named, reference)
    with pytest.raises(shmtensor.AlreadyExists):
        client.image(path, model, key="mine")
    (key,) = client.list("processed/")
    evictable = client.stats()["evictable_bytes"]
    assert client.image(path, model, keep=True).key == key
    assert client.stats()["evictable_bytes"] < evictable


def test_remote_code_runs_only_if_it_is_trusted(client, tmp_path, monkeypatch):
    monkeypatch.setattr(transformers.dynamic_module_utils, "HF_MODULES_CACHE", str(tmp_path / "modules"))
    monkeypatch.syspath_prepend(tmp_path / "modules")
    model, mark, image = tmp_path / "model", tmp_path / "ran", pixels(40, 50)
    model.mkdir()
    settings = {"image_processor_type": "Remote", "auto_map": {"AutoImageProcessor": "remote.Remote"}}
    (model / "preprocessor_config.json").write_text(json.dumps(settings))
    (model / "remote.py").write_text(REMOTE_CODE.format(mark=str(mark), gain=2))
    with pytest.raises(shmtensor.Unsupported, match="trust_remote_code=True"):
        client.image(image, model)
    assert not mark.exists()
    plain = transformers.CLIPImageProcessor()(image, return_tensors="pt")["pixel_values"]
    for gain in (2, 30):
        (model / "remote.py").write_text(REMOTE_CODE.format(mark=str(mark), gain=gain))
        assert_holds(client.image(image, model, trust_remote_code=True), {"pixel_values": plain * gain})


def test_videos(client, tmp_path):
    processor = transformers.VivitVideoProcessor(size={"shortest_edge": 32}, crop_size=32)
    processor.save_pretrained(tmp_path / "model")
    path, model = make_clip(tmp_path / "a.mp4"), tmp_path / "model"
    every = processor(str(path), return_tensors="pt")["pixel_values"]
    reference = processor(str(path), do_sample_frames=True, fps=2, return_tensors="pt")
    for source in (path, path.read_bytes()):
        assert_holds(client.video(source, model, fps=2), reference)
    chosen = client.video(path, model, indices=[7, 3])
    assert_holds(chosen, {"pixel_values": every[:, [7, 3]]})
    assert chosen.meta.items() >= {"frame_indices": [7, 3], "source_frames": 60, "source_fps": 30}.items()
    frames = [pixels(40, 50, seed=seed) for seed in range(3)]
    assert_holds(client.video(frames, model), processor([frames], return_tensors="pt"))
    with pytest.raises(shmtensor.Unsupported, match="start"):
        client.video(path, model, start=1)
