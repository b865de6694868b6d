"""Netpbm, TGA, ICO, JPEG 2000 and JPEG XL, in a confined worker."""

import io
import random
import struct
import subprocess

import numpy as np
import pytest
from PIL import Image

import shmtensor
from image.pictures import assert_served_as_pillow, by_pillow, encoded, picture, pixels, served
from precompute.datasets import precompute
from support.ffmpeg import ffmpeg

SAVED = {
    "ppm": [(mode, {}) for mode in ("1", "L", "RGB")],
    "tga": [
        *(
            (mode, {"rle": rle, "orientation": 2 * rle - 1})
            for mode in ("L", "LA", "RGB", "RGBA")
            for rle in (0, 1)
        ),
        ("1", {}),
        ("P", {"rle": True, "id_section": b"a name"}),
    ],
    "ico": [
        *((mode, {"bitmap_format": "bmp"}) for mode in ("1", "L", "P", "RGB", "RGBA")),
        *((mode, {}) for mode in ("L", "RGB", "RGBA")),
    ],
    "jpeg2000": [
        *((mode, {}) for mode in ("L", "LA", "RGB", "RGBA", "CMYK", "YCbCr")),
        (
            "RGB",
            {
                "no_jp2": True,
                "tile_size": (32, 32),
                "offset": (3, 5),
                "tile_offset": (1, 1),
                "num_resolutions": 2,
            },
        ),
        ("RGB", {"signed": True, "mct": 1, "quality_layers": [20, 5]}),
    ],
}


def run(folder, *command):
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return (folder / command[-1]).read_bytes()


def refusal(client, content, **options):
    with pytest.raises(shmtensor.BadMedia) as error:
        served(client, content, **options)
    assert "worker" not in str(error.value)
    return str(error.value)


@pytest.mark.parametrize("form", SAVED)
def test_what_pillow_saves(client, form):
    for mode, options in SAVED[form]:
        print(mode, options)
        image = picture("RGB").convert(mode) if mode == "P" else picture(mode)
        assert assert_served_as_pillow(client, encoded(image, form, **options))["source_format"] == form


def test_netpbm_as_text_and_with_any_white(client):
    rng = np.random.default_rng(0)
    for kind, white in [(2, 1), (2, 100), (2, 255), (3, 6), (3, 255), (3, 1000), (3, 65535)]:
        values = rng.integers(0, white + 1, 5 * 7 * (3 if kind == 3 else 1))
        header = b"\n# made by hand\n7\t5 #too\r\n%d\n" % white
        assert_served_as_pillow(client, b"P%d" % kind + header + " ".join(map(str, values)).encode())
        binary = values.astype(">u2" if white > 255 else "u1").tobytes()
        assert_served_as_pillow(client, b"P%d" % (kind + 3) + header + binary)
    assert_served_as_pillow(client, b"P1 3 2\n011 # a row\n1 0\n0\n")
    assert "is too large" in refusal(client, b"P2 2 2 9\n1 2 3 10\n")


def test_tga_as_other_programs_save_it(client, tmp_path):
    picture("RGBA").save(tmp_path / "a.png")
    for layout in ("rgb555le", "pal8", "bgra"):
        ffmpeg("-i", tmp_path / "a.png", "-pix_fmt", layout, tmp_path / f"{layout}.tga")
        assert_served_as_pillow(client, (tmp_path / f"{layout}.tga").read_bytes())
    plain = encoded(picture("RGBA"), "tga")[:-26]
    assert_served_as_pillow(client, plain[:17] + b"\x18" + plain[18:])  # from the right
    without_alpha = plain + bytes(495) + struct.pack("<II", len(plain), 0) + b"TRUEVISION-XFILE.\0"
    assert not assert_served_as_pillow(client, without_alpha)["source_alpha"]


def test_an_icon_gives_its_largest_picture_with_its_mask(client):
    icon = encoded(picture("RGBA", 256, 256), "ico", sizes=[(16, 16), (256, 256), (48, 48)])
    assert assert_served_as_pillow(client, icon)["source_width"] == 256
    masked = encoded(picture("RGB", 32, 32), "ico", sizes=[(32, 32)], bitmap_format="bmp")
    assert_served_as_pillow(client, masked[:-128] + random.Random(0).randbytes(128))


def test_jpeg_2000_that_is_lossy_deep_or_subsampled(client, tmp_path):
    assert_served_as_pillow(
        client, encoded(picture("RGB"), "jpeg2000", irreversible=True, quality_layers=[9]), 1
    )
    (tmp_path / "deep.ppm").write_bytes(
        b"P6\n53 37\n4095\n" + (pixels(37, 53) * np.uint16(15)).astype(">u2").tobytes()
    )
    assert_served_as_pillow(client, run(tmp_path, "opj_compress", "-i", "deep.ppm", "-o", "a.jp2"))
    picture("RGB", 36, 52).save(tmp_path / "a.png")
    for form in ("jp2", "j2k"):
        ffmpeg(
            "-i",
            tmp_path / "a.png",
            "-pix_fmt",
            "yuv420p",
            "-c:v",
            "jpeg2000",
            "-format",
            form,
            tmp_path / f"b.{form}",
        )
        assert_served_as_pillow(client, (tmp_path / f"b.{form}").read_bytes(), 1)


def test_a_jpeg_2000_that_is_cut_between_tiles(client):
    content = encoded(picture("RGB", 64, 64), "jpeg2000", no_jp2=True, tile_size=(32, 32))
    last_tile = content.rindex(b"\xff\x90\0\x0a")
    for extra in (0, 2, 12):
        assert "damaged" in refusal(client, content[: last_tile + extra])
    assert_served_as_pillow(
        client, content[: last_tile + 6] + bytes(4) + content[last_tile + 10 :]
    )  # no length


def test_a_jpeg_2000_that_announces_more_tiles_than_it_has_room_for(client):
    content = bytearray(encoded(picture("RGB", 250, 250), "jpeg2000", no_jp2=True, quality_layers=[200]))
    content[24:32] = (1).to_bytes(4, "big") * 2
    assert "number of tiles" in refusal(client, bytes(content))


def test_jpeg_xl(client, tmp_path):
    for mode in ("L", "LA", "RGB", "RGBA"):
        picture(mode).save(tmp_path / "a.png")
        content = run(
            tmp_path, "cjxl", "-d", "0", "-e", "2", f"--container={len(mode) % 2}", "a.png", "a.jxl"
        )
        decoded, meta = served(client, content)
        assert np.array_equal(decoded, by_pillow(tmp_path / "a.png")) and meta["source_format"] == "jxl"
    smooth, exif = picture("RGB").crop((0, 0, 8, 6)).resize((128, 96)), Image.Exif()
    exif[0x112] = 6
    smooth.save(tmp_path / "a.png")
    smooth.save(tmp_path / "a.jpg", exif=exif, quality=95)
    for name in ("a.png", "a.jpg"):
        decoded, meta = served(client, run(tmp_path, "cjxl", "-e", "3", name, "a.jxl"))
        assert np.abs(decoded.astype(int) - by_pillow(tmp_path / name)).mean() < 2
    assert meta["orientation"] == 6
    smooth.save(tmp_path / "a.gif", save_all=True, append_images=[smooth.rotate(180)], duration=100)
    decoded, meta = served(client, run(tmp_path, "cjxl", "-e", "2", "a.gif", "a.jxl"))
    assert np.array_equal(decoded, by_pillow(tmp_path / "a.gif")) and meta["source_animated"]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    image, folder = picture("RGB", 64, 64), tmp_path_factory.mktemp("formats")
    image.save(folder / "a.png")
    return {
        "a.ppm": encoded(image, "ppm"),
        "text.pnm": b"P3 64 64 255\n" + " ".join(map(str, image.tobytes())).encode(),
        "a.pfm": encoded(image.convert("F"), "ppm"),
        "a.tga": encoded(image, "tga"),
        "runs.tga": encoded(image, "tga", rle=True),
        "png.ico": encoded(image, "ico", sizes=[(64, 64)]),
        "bmp.ico": encoded(image, "ico", sizes=[(64, 64)], bitmap_format="bmp"),
        "a.jp2": encoded(image, "jpeg2000"),
        "a.j2k": encoded(image, "jpeg2000", no_jp2=True),
        "a.jxl": run(folder, "cjxl", "-e", "3", "a.png", "a.jxl"),
    }


def test_a_cut_file_is_refused(client, files):
    for name, content in files.items():
        for share in (0.002, 0.02, 0.3, 0.6, 0.9):
            assert refusal(client, content[: int(share * len(content))]), name


def test_half_a_file_says_how_much_is_missing_and_can_be_used(client, files):
    for name in ("a.ppm", "text.pnm", "a.pfm", "a.tga", "runs.tga"):
        half = files[name][: len(files[name]) // 2]
        used, meta = served(client, half, damaged="use")
        assert meta["warnings"][0] in refusal(client, half) and "of its 64 rows" in meta["warnings"][0]
        kept = slice(25) if name in ("a.ppm", "text.pnm") else slice(-25, None)
        assert np.array_equal(used[kept], by_pillow(io.BytesIO(files[name]))[kept])


def test_changed_bytes_crash_nothing(client, files):
    rng = random.Random(0)
    for whole in files.values():
        for _ in range(12):
            content = bytearray(whole)
            for limit in (24, 120, len(content)):
                content[rng.randrange(limit)] ^= 1 << rng.randrange(8)
            try:
                decoded, meta = served(client, content)
                assert decoded.shape == (meta["source_height"], meta["source_width"], 3)
            except shmtensor.BadMedia as error:
                assert "worker" not in str(error)


def test_limits_are_checked_from_the_header(client, files):
    tga, ico, j2k = (bytearray(files[name]) for name in ("a.tga", "bmp.ico", "a.j2k"))
    struct.pack_into("<HH", tga, 12, 20000, 20000)
    struct.pack_into("<II", ico, 26, 20000, 40000)
    struct.pack_into(">II", j2k, 8, 20000, 20000)
    # From the lowest bit: a height of 18 bits, a square, and the default for all else.
    jxl = b"\xff\x0a" + (2 << 1 | 19999 << 3 | 1 << 21 | 3 << 24).to_bytes(32, "little")
    for content in (b"P6 20000 20000 255\n", tga, ico, j2k, jxl):
        assert "is 20000x20000; the limits are" in refusal(client, content)


def test_precompute_knows_their_endings(files, tmp_path):
    (root := tmp_path / "images").mkdir()
    for name, content in files.items():
        (root / name).write_bytes(content)
    precompute("image", root, "--save-dir", tmp_path / "out", "--preset", "qwen2-vl")
    assert len(list((tmp_path / "out").glob("*.safetensors"))) == len(files)
