"""A large JPEG on two threads gives what it gives on one: pixels, warnings and errors."""

import io
import random

import numpy as np
import pytest
from PIL import Image

from image.pictures import by_pillow, decode, encoded, picture
from support.media_dump import MediaError

SIZE = 1001, 1063  # just large enough, and with partial blocks


def outcome(path, cores, **options):
    try:
        pixels, meta = decode(path, cores=cores, **options)
    except MediaError as error:
        return str(error)
    return pixels.tobytes(), meta


@pytest.mark.parametrize(
    ("mode", "options"),
    [
        *(("RGB", {"subsampling": number}) for number in range(3)),
        ("RGB", {"restart_marker_blocks": 7, "optimize": True}),
        ("RGB", {"progressive": True}),
        ("L", {"subsampling": 2}),
        ("CMYK", {}),
    ],
    ids=str,
)
def test_the_pixels_are_pillows(tmp_path, mode, options):
    picture(mode, *SIZE).save(path := tmp_path / "a.jpg", **options)
    assert np.array_equal(decode(path, cores=2)[0], by_pillow(path))


@pytest.mark.parametrize("options", [{}, {"restart_marker_rows": 2}], ids=str)
def test_damage_is_judged_alike(tmp_path, options):
    whole, path, rng = encoded(picture("RGB", *SIZE), "jpeg", **options), tmp_path / "a", random.Random(0)
    middle, scan = len(whole) // 2, whole.index(b"\xff\xda")
    contents = [
        whole[:middle],
        whole[:-2],
        whole[: scan + 14],
        whole[:middle] + bytes(middle),
        whole[:-2] + b"junk" * 99 + whole[-2:],
        whole[:-2] + whole[scan:],
        whole[:middle] + b"\xff\xc4\x00\x03" + whole[middle:],
        whole[:middle] + rng.randbytes(300) + whole[middle + 900 :],
        whole.replace(b"\xff\xdb", b"\xff\xfe"),
    ]
    for number, content in enumerate(contents):
        path.write_bytes(content)
        assert outcome(path, 2, damaged="use") == outcome(path, 1, damaged="use"), number


def test_a_confined_worker_uses_its_threads(start_daemon):
    client, file = start_daemon("--workers", "2").client(), encoded(picture("RGB", *SIZE), "jpeg")
    results = [
        client.image(source, "qwen2-vl", max_pixels=99_999) for source in (file, Image.open(io.BytesIO(file)))
    ]
    assert np.array_equal(*(result["pixel_values"].numpy() for result in results))
