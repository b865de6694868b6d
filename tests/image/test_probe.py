"""What a probe tells of an image, and of what a preset would make of it."""

import asyncio
import io
import json
import os

import numpy as np
import pytest
from PIL import Image

import shmtensor
from image.pictures import encoded, picture, pixels
from support.media import noise_wav, pattern_video

LLAVA = {"image_processor_type": "CLIPImageProcessor", "size": 56, "crop_size": 56}
TILES = {"model_type": "idefics3", "size": {"longest_edge": 100}, "max_image_size": {"longest_edge": 32}}


def turned(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return exif


@pytest.mark.parametrize("form", ["jpeg", "png", "webp", "bmp", "tiff", "ppm", "tga"])
def test_a_still_image_is_described(client, tmp_path, form):
    picture("RGB", 37, 53).save(tmp_path / "file", form)
    expected = {
        "width": 53,
        "height": 37,
        "format": client.image(tmp_path / "file", "qwen2-vl").meta["source_format"],
    }
    assert client.probe(tmp_path / "file") == client.probe((tmp_path / "file").read_bytes()) == expected


@pytest.mark.parametrize("form", ["jpeg", "png", "webp", "tiff"])
@pytest.mark.parametrize("orientation", [3, 6])
def test_the_size_is_that_of_the_upright_image(client, form, orientation):
    file = encoded(picture("RGB", 90, 300), form, exif=turned(orientation))
    result = client.image(file, "qwen2.5-vl")
    _, rows, columns = result["image_grid_thw"].numpy()[0]
    assert (rows > columns) == (orientation == 6)
    expected = {
        "width": result.meta["source_width"],
        "height": result.meta["source_height"],
        "format": form,
        "size": [14 * rows, 14 * columns],
        "tiles": 1,
        "tokens": rows * columns // 4,
    }
    assert client.probe(file, preset="qwen2.5-vl") == expected
    assert client.probe(Image.open(io.BytesIO(file)), "qwen2.5-vl") == expected | {"format": "raw"}


def test_options_and_arrays(client):
    about = client.probe(
        pixels(280, 560).transpose(2, 0, 1), "qwen2.5-vl", max_pixels=8 * 28 * 28, dtype=np.float16
    )
    assert about == {"width": 560, "height": 280, "format": "raw", "size": [56, 112], "tiles": 1, "tokens": 8}


def test_no_pixel_is_decoded(client):
    """Only the first halves of these large files are there."""
    for form in ("jpeg", "png"):
        whole = encoded(Image.fromarray(pixels(1600, 2000)), form, quality=100, compress_level=0)
        half = whole[: len(whole) // 2]
        assert len(half) > 1 << 20
        assert client.probe(half, "qwen3-vl")["size"] == [1600, 1984]
        with pytest.raises(shmtensor.BadMedia):
            client.image(half, "qwen3-vl", dtype="uint8")
    opened = Image.open(io.BytesIO(encoded(picture("RGB"), "jpeg")))
    assert client.probe(opened)["width"] == 53 and opened.tile


def test_a_large_file_that_is_rewritten_gives_its_new_size(client, tmp_path):
    for size in [(1000, 600), (600, 1000)]:
        Image.new("RGB", size).save(tmp_path / "a.bmp")
        os.utime(tmp_path / "a.bmp", (0, 0))
        assert client.probe(tmp_path / "a.bmp")["width"] == size[0]
    content = (tmp_path / "a.bmp").read_bytes()
    assert client.probe(content) == client.probe(content, timeout=0)
    assert (
        client.image(content, LLAVA).key
        == client.image(content, LLAVA).key
        == client.image(tmp_path / "a.bmp", LLAVA).key
    )


def test_tiles_and_the_settings_of_the_whole_processor(client, tmp_path):
    file = encoded(picture("RGB", 50, 100), "png")
    about = client.probe(file, TILES)
    assert client.image(file, TILES)["pixel_values"].shape == (1, 9, 3, 32, 32)
    assert (about["size"], about["tiles"], about["tokens"]) == ([64, 128], 9, 9 * 169)
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(LLAVA))
    assert client.probe(file, tmp_path)["tokens"] is None
    whole = {"processor_class": "LlavaProcessor", "patch_size": 14, "chat_template": "x" * 100_000}
    (tmp_path / "processor_config.json").write_text(json.dumps(whole))
    assert client.probe(file, tmp_path)["tokens"] == 16


@pytest.mark.parametrize("form", ["gif", "png", "webp"])
def test_an_animation_is_a_video_unless_an_image_is_meant(client, form):
    frames = [picture("RGB", 60, 90, seed) for seed in range(4)]
    file = encoded(frames[0], form, save_all=True, append_images=frames[1:], duration=100)
    as_video = client.probe(file, kind="video")
    assert as_video["frames"] == 4 and client.probe(file) == as_video | {"format": form}
    assert client.probe(file, kind="image") == {"width": 90, "height": 60, "format": form}
    assert client.probe(file, "qwen2-vl")["tokens"] == 6


def test_motion_jpeg_is_a_video_and_a_photo_with_a_second_picture_is_not(client):
    assert client.probe(3 * encoded(picture("RGB"), "jpeg"))["frames"] == 3
    photo = encoded(picture("RGB"), "mpo", save_all=True, append_images=[picture("RGB", 9, 9)])
    assert client.probe(photo) == {"width": 53, "height": 37, "format": "jpeg"}


@pytest.mark.parametrize(
    ("preset", "options"),
    [("qwen2.5-vl", {}), ("qwen3-vl", {"indices": [1, 5, 7]}), ({"model_type": "glm4v"}, {"fps": 3})],
    ids=str,
)
def test_a_video_with_a_preset(client, tmp_path, preset, options):
    path = pattern_video(tmp_path / "a.mp4")
    result = client.video(path, preset, output="patches", **options)
    groups, rows, columns = result["video_grid_thw"].numpy()[0]
    side = 16 if preset == "qwen3-vl" else 14
    assert client.probe(path, preset, **options) == client.probe(path) | {
        "size": [side * rows, side * columns],
        "sampled_frames": len(result.meta["frame_indices"]),
        "tokens": groups * rows * columns // 4,
    }


def test_the_async_client(daemon):
    async def probe():
        async with shmtensor.AsyncClient(daemon.socket) as client:
            return await client.probe(encoded(picture("RGB", 56, 84), "png"), "qwen2-vl", min_pixels=1)

    assert asyncio.run(probe())["tokens"] == 6


def test_what_is_refused(client, tmp_path):
    file = encoded(picture("RGB"), "png")
    for options, error, message in [
        ({"max_pixels": 9}, shmtensor.InvalidArgument, "unknown option"),
        ({"preset": "qwen2-vl", "fps": 2}, shmtensor.InvalidArgument, "unknown option"),
        ({"preset": "whisper"}, shmtensor.InvalidArgument, "unknown preset"),
        ({"preset": "resized", "sizes": [[1, 1]]}, shmtensor.InvalidArgument, "nothing to tell"),
        ({"preset": {"model_type": "unheard_of"}}, shmtensor.Unsupported, "not reproduced"),
        ({"kind": "image", "track": 0}, shmtensor.InvalidArgument, "no tracks"),
    ]:
        with pytest.raises(error, match=message):
            client.probe(file, **options)
    with pytest.raises(shmtensor.BadMedia, match="aspect ratio"):
        client.probe(pixels(1, 300), "qwen2-vl")
    with pytest.raises(shmtensor.BadMedia, match="png image is damaged"):
        client.probe(file[:20])
    with pytest.raises(shmtensor.BadMedia, match="not a JPEG"):
        client.probe(pattern_video(tmp_path / "a.mp4"), kind="image")
    with pytest.raises(shmtensor.InvalidArgument, match="only sound"):
        client.probe(noise_wav(tmp_path / "a.wav"), "qwen2.5-omni")
