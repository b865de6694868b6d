"""Files decode to Pillow's pixels, and damaged ones never pass for whole."""

import io
import random
import re
import struct
import subprocess
import zlib

import numpy as np
import pytest
from PIL import Image, ImageFile, PngImagePlugin

from image.pictures import by_pillow, decode, encoded, picture, png_chunk, png_of, served, tiff_of
from support import needs
from support.ffmpeg import ffmpeg
from support.media_dump import BAD_MEDIA, MediaError

pytestmark = pytest.mark.filterwarnings("ignore:Palette images with Transparency")

SAVED = [
    *((mode, "jpeg", {}) for mode in ("RGB", "L", "CMYK")),
    *(("RGB", "jpeg", {"subsampling": n, "progressive": n > 0, "quality": 50 + 20 * n}) for n in range(3)),
    ("RGB", "jpeg", {"keep_rgb": True, "restart_marker_blocks": 2}),
    *((mode, "png", {}) for mode in ("RGB", "RGBA", "L", "LA", "P", "1")),
    ("L", "png", {"transparency": 255}),
    ("RGB", "png", {"transparency": (255, 255, 255)}),
    ("RGB", "png", {"transparency": (0, 0, 0)}),
    *(
        (mode, "webp", {"lossless": lossless, "exact": True})
        for mode in ("RGB", "RGBA")
        for lossless in (False, True)
    ),
    *((mode, "gif", {"interlace": mode == "P"}) for mode in ("P", "L", "RGB", "RGBA")),
    *((mode, "bmp", {}) for mode in ("RGB", "RGBA", "L", "P", "1")),
    *((mode, "tiff", {}) for mode in ("RGB", "RGBA", "L", "LA", "P", "1", "CMYK")),
    *(
        ("RGB", "tiff", {"compression": name})
        for name in ("tiff_lzw", "tiff_adobe_deflate", "packbits", "jpeg")
    ),
    ("YCbCr", "tiff", {"compression": "jpeg"}),
    ("YCbCr", "tiff", {"compression": "tiff_lzw"}),
    ("1", "tiff", {"compression": "group4"}),
    ("RGB", "tiff", {"big_tiff": True}),
]


def assert_as_pillow(path):
    for background in (None, "white"):
        decoded, meta = decode(path, background=background)
        np.testing.assert_array_equal(decoded, by_pillow(path, background))
        assert meta["warnings"] == []
    return meta


@pytest.mark.parametrize(("mode", "form", "options"), SAVED, ids=str)
def test_what_pillow_saves(tmp_path, mode, form, options):
    (tmp_path / "file").write_bytes(encoded(picture(mode), form, **options))
    meta = assert_as_pillow(tmp_path / "file")
    assert (meta["source_format"], meta["source_height"], meta["source_width"]) == (form, 37, 53)


@pytest.mark.parametrize(
    ("name", "layout"),
    [("a.bmp", layout) for layout in ("rgb555le", "rgb565le", "bgra", "pal8", "monob")]
    + [("a.tiff", layout) for layout in ("rgb48le", "rgba64le", "monow", "ya8")]
    + [("a.jpg", "yuvj422p"), ("a.gif", "pal8"), ("a.apng", "rgba"), ("a.webp", "yuva420p")],
)
def test_what_ffmpeg_saves(tmp_path, name, layout):
    picture("RGBA").save(tmp_path / "source.png")
    ffmpeg("-i", tmp_path / "source.png", "-pix_fmt", layout, tmp_path / name)
    assert_as_pillow(tmp_path / name)


@pytest.mark.parametrize(
    "options", ["-t -w 16 -l 16", "-p separate", "-t -w 32 -l 16 -p separate -c zip", "-B -r 5 -c lzw:2"]
)
def test_tiff_in_tiles_and_planes(tmp_path, options):
    picture("RGB").save(tmp_path / "plain.tiff")
    subprocess.run(["tiffcp", *options.split(), tmp_path / "plain.tiff", tmp_path / "a.tiff"], check=True)
    np.testing.assert_array_equal(decode(tmp_path / "a.tiff")[0], np.asarray(picture("RGB")))


def test_a_tiffs_unnamed_fourth_sample_is_alpha(tmp_path):
    extra_samples, unknown_tag = (struct.pack("<HHI", tag, 3, 1) for tag in (338, 65000))
    (tmp_path / "file").write_bytes(encoded(picture("RGBA"), "tiff").replace(extra_samples, unknown_tag, 1))
    assert 338 not in Image.open(tmp_path / "file").tag_v2
    assert assert_as_pillow(tmp_path / "file")["source_alpha"]


@pytest.mark.parametrize("interlaced", [False, True])
@pytest.mark.parametrize(
    ("colour_type", "bits"),
    [
        (0, 1),
        (0, 2),
        (0, 4),
        (0, 8),
        (2, 8),
        (2, 16),
        (3, 1),
        (3, 4),
        (3, 8),
        (4, 8),
        (4, 16),
        (6, 8),
        (6, 16),
    ],
)
def test_png_with_every_filter(tmp_path, colour_type, bits, interlaced):
    rng = random.Random(colour_type * 100 + bits)
    pixel_bits = bits * {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}[colour_type]
    passes = [
        (0, 0, 8, 8),
        (4, 0, 8, 8),
        (0, 4, 4, 8),
        (2, 0, 4, 4),
        (0, 2, 2, 4),
        (1, 0, 2, 2),
        (0, 1, 1, 2),
    ]
    for width, height in [(1, 1), (3, 2), (45, 38)]:
        rows = b""
        for left, top, across, down in passes if interlaced else [(0, 0, 1, 1)]:
            count = (len(range(left, width, across)) * pixel_bits + 7) // 8
            rows += b"".join(
                bytes([rng.randrange(5)]) + rng.randbytes(count) for _ in range(top, height, down) if count
            )
        palette = (
            png_chunk(b"PLTE", rng.randbytes(3 << bits)) + png_chunk(b"tRNS", b"\0\x80")
            if colour_type == 3
            else b""
        )
        (tmp_path / "a.png").write_bytes(
            png_of(width, height, bits, colour_type, zlib.compress(rows), interlaced, palette)
        )
        assert_as_pillow(tmp_path / "a.png")


def test_every_colour_on_white_at_every_alpha(tmp_path):
    levels, alpha = np.mgrid[:256, :256].astype(np.uint8)
    Image.fromarray(np.dstack([levels, levels, levels, alpha])).save(tmp_path / "a.png")
    assert assert_as_pillow(tmp_path / "a.png")["source_alpha"]


@pytest.mark.parametrize("form", ["gif", "webp", "png", "tiff", "avif"])
def test_an_animation_gives_its_first_frame(tmp_path, form):
    frames = [picture("RGB", seed=seed) for seed in range(3)]
    (tmp_path / "file").write_bytes(encoded(frames[0], form, save_all=True, append_images=frames[1:]))
    assert assert_as_pillow(tmp_path / "file")["source_animated"]


def exif_of(orientation):
    exif = Image.Exif()
    exif[0x112] = orientation
    return exif


@pytest.mark.parametrize("form", ["jpeg", "png", "webp", "tiff", "avif"])
def test_exif_orientation(tmp_path, form):
    for orientation in range(1, 9):
        (tmp_path / "file").write_bytes(encoded(picture("RGB"), form, exif=exif_of(orientation)))
        meta = assert_as_pillow(tmp_path / "file")
        assert (meta["orientation"], meta["source_height"]) == (orientation, 53 if orientation > 4 else 37)


def test_orientation_as_other_programs_store_it(tmp_path):
    xmp = '<rdf:Description tiff:Orientation="6"/>'
    profile, described = PngImagePlugin.PngInfo(), PngImagePlugin.PngInfo()
    profile.add_text("Raw profile type exif", f"\nexif\n 32\n{exif_of(6).tobytes().hex()}\n", zip=True)
    described.add_itxt("XML:com.adobe.xmp", xmp)
    for form, options, orientation in [
        ("png", {"pnginfo": profile}, 6),
        ("png", {"pnginfo": described}, 6),
        ("jpeg", {"xmp": xmp.encode()}, 6),
        ("webp", {"xmp": b"<tiff:Orientation>8</tiff:Orientation>"}, 8),
        ("jpeg", {"xmp": xmp.encode(), "exif": exif_of(1)}, 1),
        ("jpeg", {"exif": exif_of(9)}, 1),
        ("avif", {"xmp": xmp.encode()}, 6),
        ("avif", {"xmp": xmp.encode(), "exif": exif_of(3)}, 3),
    ]:
        (tmp_path / "file").write_bytes(encoded(picture("RGB"), form, **options))
        assert assert_as_pillow(tmp_path / "file")["orientation"] == orientation


@needs.heif
def test_heic(client, tmp_path):
    smooth = picture("RGB").crop((0, 0, 8, 6)).resize((128, 96))
    smooth.save(tmp_path / "a.png")
    subprocess.run(["heif-enc", "-q", "95", "-o", tmp_path / "a.heic", tmp_path / "a.png"], check=True)
    decoded, meta = served(client, tmp_path / "a.heic")
    assert np.abs(decoded.astype(int) - np.asarray(smooth)).mean() < 2 and meta["source_format"] == "heic"


def refusal(path):
    with pytest.raises(MediaError) as error:
        decode(path)
    assert error.value.status == BAD_MEDIA
    return str(error.value)


FORMS = [
    ("jpeg", {}),
    ("jpeg", {"progressive": True}),
    ("png", {}),
    ("webp", {}),
    ("webp", {"lossless": True}),
    ("gif", {}),
    ("bmp", {}),
    ("tiff", {}),
    ("tiff", {"compression": "tiff_lzw"}),
    ("avif", {}),
]


@pytest.mark.parametrize(("form", "options"), FORMS, ids=str)
def test_a_cut_file_is_refused(tmp_path, form, options):
    content, path = encoded(picture("RGB", 90, 120), form, **options), tmp_path / "file"
    for share in (0.002, 0.02, 0.3, 0.6, 0.9):
        path.write_bytes(content[: int(share * len(content))])
        assert refusal(path)


@pytest.mark.parametrize("form", ["jpeg", "png", "gif", "bmp", "tiff"])
def test_half_a_file_says_how_much_is_missing_and_can_be_used(tmp_path, form):
    image, path = picture("RGB", 400, 120), tmp_path / "file"
    path.write_bytes(content := encoded(image, form, interlace=False))
    whole = decode(path)[0]
    path.write_bytes(content[: len(content) // 2])
    message = refusal(path)
    lost = int(re.search(r"about (\d+) of its 400 rows", message)[1])
    assert 160 < lost < 240 and 'damaged="use"' in message
    used, meta = decode(path, damaged="use")
    assert meta["warnings"][0] in message
    kept = slice(lost, None) if form == "bmp" else slice(400 - lost - 1)
    np.testing.assert_array_equal(used[kept], whole[kept])


@pytest.mark.parametrize(
    ("mode", "options"),
    [
        ("RGB", {}),
        ("L", {}),
        ("CMYK", {}),
        ("RGB", {"restart_marker_blocks": 3}),
        ("RGB", {"progressive": True}),
    ],
    ids=str,
)
def test_a_cut_jpeg_is_as_pillow_opens_it(tmp_path, monkeypatch, mode, options):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    content, path = encoded(picture(mode, 90, 120), "jpeg", **options), tmp_path / "file"
    last_scan = content.rindex(b"\xff\xda")
    # Versions of libjpeg differ in how they smooth a progressive file, and the more so the more it lacks.
    levels = 2 if "progressive" in options else 0
    ends = [last_scan, last_scan + 3] if "progressive" in options else [len(content) // 3, len(content) // 2]
    for end in [*ends, len(content) - 20]:
        path.write_bytes(content[:end])
        assert 'damaged="use"' in refusal(path)
        assert np.abs(decode(path, damaged="use")[0].astype(int) - by_pillow(path)).max() <= levels


@pytest.mark.parametrize(("form", "options"), [("webp", {}), ("tiff", {"compression": "tiff_lzw"})])
def test_a_cut_file_that_cannot_be_used_says_how_much_is_there(tmp_path, form, options):
    (tmp_path / "file").write_bytes(encoded(picture("RGB"), form, **options)[:500])
    assert "it has 500 of its" in refusal(tmp_path / "file")


@pytest.mark.parametrize("options", [{}, {"optimize": True}, {"progressive": True}])
def test_a_jpeg_whose_end_is_still_zeros(tmp_path, options):
    content, path = encoded(picture("RGB", 400, 120), "jpeg", **options), tmp_path / "file"
    for share in (0.2, 0.5, 0.9):
        path.write_bytes(content[: int(share * len(content))].ljust(len(content), b"\0"))
        assert "damaged" in refusal(path)
    for whole in (content, content[:-2]):
        path.write_bytes(whole + bytes(5000))
        np.testing.assert_array_equal(decode(path)[0], by_pillow(io.BytesIO(content)))


def test_irregular_files_that_have_all_their_rows(tmp_path):
    jpeg, png, bmp = (encoded(picture("RGB"), form) for form in ("jpeg", "png", "bmp"))
    progressive, path = encoded(picture("RGB"), "jpeg", progressive=True), tmp_path / "file"
    scan, last_scan = jpeg.index(b"\xff\xda"), progressive.rindex(b"\xff\xda")
    for whole, irregular in [
        (jpeg, jpeg[:-2]),
        (jpeg, jpeg[:-2] + b"junk" * 99 + jpeg[-2:]),
        (jpeg, jpeg[:scan] + b"junk" + jpeg[scan:]),
        (jpeg, jpeg + b"junk"),
        (progressive, progressive[:-2]),
        (progressive, progressive[:last_scan] + b"junk" + progressive[last_scan:]),
        (png, png[:-12]),
        (png, png[:-12] + png_chunk(b"tEXt", b"a\0b")[:-1] + b"?" + png[-12:]),
        (bmp, bmp[:2] + struct.pack("<I", 10**6) + bmp[6:]),
    ]:
        path.write_bytes(irregular)
        decoded, meta = decode(path)
        assert np.array_equal(decoded, by_pillow(io.BytesIO(whole))) and "damaged" not in str(meta)


@pytest.mark.parametrize(("form", "options"), FORMS, ids=str)
def test_changed_bytes_crash_nothing(tmp_path, form, options):
    rng, path = random.Random(form), tmp_path / "file"
    whole = encoded(picture("RGB"), form, **options)
    for _ in range(10):
        content = bytearray(whole)
        for limit in (60, 300, len(content)):
            content[rng.randrange(12, limit)] ^= 1 << rng.randrange(8)
        path.write_bytes(content)
        try:
            decoded, meta = decode(path)
            assert decoded.shape == (meta["source_height"], meta["source_width"], 3)
        except MediaError as error:
            assert error.status == BAD_MEDIA


def test_a_hole_is_refused(tmp_path):
    image, path = picture("RGB", 90, 120), tmp_path / "file"
    for form, options in [("jpeg", {}), ("jpeg", {"restart_marker_rows": 1}), ("png", {})]:
        content = encoded(image, form, **options)
        path.write_bytes(content[:2000] + content[2500:])
        assert "rows" in refusal(path)
    content = encoded(image, "tiff", compression="jpeg")
    path.write_bytes(content[:2000] + b"\xff\xd9" + content[2002:])
    assert "rows" in refusal(path)


def test_limits_are_checked_from_the_header(tmp_path):
    jpeg, bmp, gif = (bytearray(encoded(picture("RGB"), form)) for form in ("jpeg", "bmp", "gif"))
    struct.pack_into(">HH", jpeg, jpeg.index(b"\xff\xc0") + 5, 20000, 20000)
    struct.pack_into("<ii", bmp, 18, 20000, -20000)
    struct.pack_into("<HH", gif, 6, 20000, 20000)
    for content in (jpeg, bmp, gif, png_of(20000, 20000, 8, 2, zlib.compress(b""))):
        (tmp_path / "file").write_bytes(content)
        assert "is 20000x20000; the limits are" in refusal(tmp_path / "file")


def test_what_is_no_image(tmp_path):
    for content, message in [
        (b"", "empty"),
        (b"<svg/>", "is not a JPEG"),
        (tiff_of(np.zeros((4, 4), np.float16)), "of 16 bits in format 3"),
    ]:
        (tmp_path / "file").write_bytes(content)
        assert message in refusal(tmp_path / "file")
