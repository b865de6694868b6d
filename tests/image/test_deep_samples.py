"""Samples of over 8 bits are Pillow's where none is over 255, and else scaled by the bits in use."""

import io
import subprocess
import zlib

import numpy as np
import pytest
from PIL import Image

import shmtensor
from image.pictures import (
    assert_served_as_pillow,
    encoded,
    pixels,
    png_chunk,
    png_of,
    served,
    tiff_of,
)
from precompute.datasets import precompute
from support.ffmpeg import ffmpeg


def ramp(greatest, dtype=np.uint16):
    return np.linspace(0, greatest, 24 * 32).reshape(24, 32).astype(dtype)


def as_rgb(grey):
    return np.dstack([grey] * 3)


def grey_png(values, chunks=b""):
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in values)
    return png_of(values.shape[1], len(values), 16, 0, zlib.compress(rows), chunks=chunks)


def grey_pgm(values, white):
    return b"P5\n32 24\n%d\n" % white + values.astype(">u2").tobytes()


@pytest.mark.parametrize(
    ("greatest", "bits"), [(90, 8), (255, 8), (256, 9), (1023, 10), (3000, 12), (65535, 16)]
)
def test_every_form_of_deep_grey(client, tmp_path, greatest, bits):
    values = ramp(greatest)
    image, wanted = Image.fromarray(values), as_rgb(values >> bits - 8)
    image.save(tmp_path / "a.png")
    ffmpeg("-i", tmp_path / "a.png", "-flags", "+ildct", tmp_path / "interlaced.png")
    subprocess.run(
        ["cjxl", "-d", "0", "-e", "1", "a.png", "a.jxl"], cwd=tmp_path, check=True, capture_output=True
    )
    files = [encoded(image, form) for form in ("png", "tiff", "ppm", "jpeg2000")]
    files += [(tmp_path / "interlaced.png").read_bytes(), tiff_of(values, order=">")]
    files += [tiff_of(values.astype(dtype)) for dtype in ("u4", "i4", "f4")]
    files += [
        encoded(Image.fromarray(values.astype("f4")), form, compression="tiff_lzw")
        for form in ("tiff", "ppm")
    ]
    for number, content in enumerate([*files, tmp_path / "a.jxl", tiff_of(values.astype("f8"))]):
        decoded, meta = served(client, content)
        assert np.array_equal(decoded, wanted), number
        assert (meta["source_colors"], meta["source_bits_used"]) == ("grey", bits)
    for content in files if bits == 8 else []:
        assert_served_as_pillow(client, content)
    images = [Image.fromarray(values.astype(dtype)) for dtype in ("<u2", ">u2", "i4", "f4")]
    for source in [*images, values, values.astype(">u2"), values[None].astype(np.int64), as_rgb(values)]:
        assert np.array_equal(served(client, source)[0], wanted)


def test_the_bits_that_a_file_declares(client, tmp_path):
    dark = ramp(1000)
    twelve_bits = np.packbits(np.unpackbits(dark.astype(">u2")[..., None].view("u1"), axis=2)[..., 4:])
    (tmp_path / "a.pgm").write_bytes(grey_pgm(dark, 4095))
    (tmp_path / "a.png").write_bytes(grey_png(dark << 4))
    for command in (
        ["opj_compress", "-n", "2", "-i", "a.pgm", "-o", "a.jp2"],
        ["cjxl", "-d", "0", "--override_bitdepth=12", "a.png", "a.jxl"],
    ):
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    for number, source in enumerate(
        [
            grey_png(dark, png_chunk(b"sBIT", b"\x0c")),
            grey_png(dark << 4, png_chunk(b"sBIT", b"\x0c")),
            tiff_of(dark, tags={281: 4095}),
            tiff_of(twelve_bits.reshape(24, -1), bits=12),
            *(tmp_path / name for name in ("a.pgm", "a.jp2", "a.jxl")),
        ]
    ):
        assert np.array_equal(served(client, source)[0], as_rgb(dark >> 4)), number


def test_values_that_are_no_levels(client):
    values = ramp(200.9, np.float32)
    values[0, :4] = -7.5, np.nan, np.inf, -np.inf
    wanted = np.nan_to_num(values).clip(0, 255).astype(np.uint8)
    for source in (tiff_of(values), tiff_of(values, order=">"), Image.fromarray(values)):
        assert np.array_equal(served(client, source)[0], as_rgb(wanted))
    assert_served_as_pillow(client, tiff_of(ramp(300, np.int16) - 100))
    assert np.array_equal(
        served(client, tiff_of(ramp(2000, np.int16) - 1000))[0], as_rgb((ramp(2000).clip(1000) - 1000) >> 2)
    )


def test_deep_grey_in_which_0_is_white(client):
    assert np.array_equal(
        served(client, tiff_of(ramp(1023), photometric=0))[0], as_rgb(255 - (ramp(1023) >> 2))
    )
    assert_served_as_pillow(client, tiff_of(ramp(255), photometric=0))


def test_float_files_within_0_and_1(client):
    colours = pixels(24, 32, 4)
    fractions = tiff_of((colours / 255).astype(np.float32), tags={338: 2})
    assert np.array_equal(served(client, fractions)[0], served(client, colours)[0])
    with_highlight = (colours[..., :3] / 255).astype(np.float32)
    with_highlight[0, 0], colours[0, 0] = 1.02, 255
    assert np.array_equal(served(client, tiff_of(with_highlight))[0], colours[..., :3])
    decoded, meta = served(client, grey := tiff_of(ramp(1, np.float32)))
    assert np.array_equal(decoded, Image.open(io.BytesIO(grey)).convert("RGB"))
    assert "nearly black" in meta["warnings"][0]


def test_a_tiffs_samples_have_a_limit(client):
    with pytest.raises(shmtensor.BadMedia, match=r"samples take 4\.\d GiB; the limit is 4\.0 GiB"):
        served(client, tiff_of(np.zeros((2, 2, 3)), tags={256: 14000, 257: 14000}))


def test_the_arrays_of_a_video_are_scaled_alike(client):
    frames = np.stack([ramp(200), ramp(1023)])[..., None]
    result = client.video(frames, "frame-cache", size="source", channels_last=True)
    assert np.array_equal(result["frame_tensor"].numpy()[..., :1], frames >> 2)


def test_a_precomputed_result_of_the_high_bytes_is_made_again(tmp_path):
    (root := tmp_path / "scans").mkdir()
    Image.fromarray(ramp(1023)).save(root / "deep.png")
    Image.fromarray(ramp(255, np.uint8)).save(root / "plain.png")
    options = ["image", root, "--save-dir", out := tmp_path / "out", "--preset", "qwen2-vl"]
    precompute(*options)
    deep, plain = sorted(out.glob("*.safetensors"))
    right, before = deep.read_bytes(), plain.stat().st_ino
    deep.write_bytes(right.replace(b"source_bits_used", b"source_bits_xxxx"))
    precompute(*options)
    assert deep.read_bytes() == right and plain.stat().st_ino == before
