"""AVIF gives Pillow's pixels, whatever the depth, range and subsampling of its colour."""

import struct
import subprocess

import pytest

import shmtensor
from image.pictures import assert_served_as_pillow, encoded, picture, served
from support.ffmpeg import ffmpeg


@pytest.mark.parametrize("subsampling", ["4:2:0", "4:2:2", "4:4:4", "4:0:0"])
def test_what_pillow_saves(client, subsampling):
    for mode, options in [("RGB", {}), ("RGB", {"range": "limited"}), ("RGBA", {})]:
        content = encoded(picture(mode), "avif", subsampling=subsampling, speed=10, **options)
        meta = assert_served_as_pillow(client, content)
        assert (meta["source_format"], meta["source_alpha"]) == ("avif", mode == "RGBA")


def test_premultiplied_alpha(client):
    assert_served_as_pillow(client, encoded(picture("RGBA"), "avif", alpha_premultiplied=True, speed=10), 1)


@pytest.mark.parametrize(
    ("layout", "matrix"),
    [
        ("yuv420p", "bt709"),
        ("yuv420p10le", "bt709"),
        ("yuv420p10le", "bt2020nc"),
        ("yuv422p10le", "bt470bg"),
        ("yuv444p10le", "bt709"),
        ("yuv420p12le", "bt709"),
        ("yuv444p12le", "bt709"),
        ("gbrp", "rgb"),
        ("gray10le", "bt709"),
        ("yuv420p", "smpte240m"),
    ],
)
def test_what_ffmpeg_saves(client, tmp_path, layout, matrix):
    picture("RGB").save(tmp_path / "a.png")
    ffmpeg(
        "-i",
        tmp_path / "a.png",
        "-pix_fmt",
        layout,
        "-colorspace",
        matrix,
        "-cpu-used",
        "8",
        tmp_path / "a.avif",
    )
    assert_served_as_pillow(client, (tmp_path / "a.avif").read_bytes(), 2)


@pytest.mark.parametrize("bits", ["10", "12"])
def test_deep_colour_with_alpha(client, tmp_path, bits):
    picture("RGBA", 64, 96).save(tmp_path / "a.png")
    ffmpeg("-i", tmp_path / "a.png", "-pix_fmt", "rgba64be", tmp_path / "deep.png")
    command = ["avifenc", "--depth", bits, "--yuv", "420", "--speed", "10", "deep.png", "a.avif"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    assert_served_as_pillow(client, (tmp_path / "a.avif").read_bytes(), 2)


def test_its_brand_need_not_be_the_first(client):
    assert_served_as_pillow(
        client, encoded(picture("RGB"), "avif", speed=10).replace(b"ftypavif", b"ftypmif1")
    )


@pytest.mark.parametrize("side", [15000, 20000])
def test_the_limit_is_checked_from_the_header(client, side):
    content = bytearray(encoded(picture("RGB"), "avif", speed=10))
    struct.pack_into(">II", content, content.index(b"ispe") + 8, side, side)
    with pytest.raises(shmtensor.BadMedia, match="the limits are 210000000 pixels"):
        served(client, content)
