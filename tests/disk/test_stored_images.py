"""An image's result from when alpha was dropped by default hits wherever a request gives the same bytes."""

import json
import struct

import numpy as np
import pytest
from PIL import Image

from compat.disk_names import decoder_versions, result_path
from compat.stored import ON_DISK
from disk.disks import counts, join, split, video, written
from image.pictures import encoded, picture
from support.paths import BIN

_, REQUEST, RECIPE = ON_DISK["image"]
DAMAGE = "the image is damaged, and may be flawed: Corrupt JPEG data: bad Huffman code"
DEEP_GREY = {"source_format": "png", "source_colors": "grey", "source_bits": 16}


@pytest.mark.parametrize(
    ("was_white", "meta", "hits_for"),
    [
        (False, {"source_alpha": False}, ["white", None]),
        (False, {"source_alpha": True}, [None]),
        (True, {"source_alpha": True}, ["white"]),
        (False, {"source_alpha": False, "warnings": [DAMAGE]}, []),
        (False, DEEP_GREY, []),
        (False, DEEP_GREY | {"source_bits_used": 10}, ["white", None]),
        (False, DEEP_GREY | {"source_colors": "rgb"}, ["white", None]),
        (False, {"source_format": "avif"}, []),
        (False, {"source_format": "heic"}, ["white", None]),
    ],
)
def test_a_stored_result(start_on_disk, folder, clip, tmp_path, was_white, meta, hits_for):
    client, path = start_on_disk().client(), tmp_path / "a.png"
    picture("RGBA").save(path)
    video(client, clip)
    # A video's tensors stand in for the result, so that a hit shows.
    header, data = split(written(folder)[0])
    recipe = RECIPE.replace("background=0", f"background={was_white:d}")
    stored = result_path(folder, path, recipe, decoder_versions(BIN / "shmtensor-worker"))
    header["__metadata__"] |= {"name": stored.name, "meta": json.dumps(meta, separators=(",", ":"))}
    stored.parent.mkdir(exist_ok=True)
    stored.write_bytes(join(header, data))
    for background in (None, "white"):
        with client.image(path, **REQUEST, background=background) as result:
            assert ("frame_tensor" in result) == (background in hits_for)
    assert counts(client) == (len(hits_for), 3 - len(hits_for), 0)


def test_dropping_alpha_finds_a_result_in_memory_only_if_that_is_opaque(client, tmp_path):
    for mode in ("RGB", "RGBA"):
        picture(mode).save(path := tmp_path / f"{mode}.png")
        white, dropped = (client.image(path, "qwen2.5-vl", background=each) for each in ("white", None))
        assert (white.key == dropped.key) == (mode == "RGB")


def test_a_list_keeps_its_key_unless_its_images_are_now_decoded_differently(client):
    deep = Image.fromarray(np.arange(600, dtype=np.uint16).reshape(20, 30))
    for image, form, is_kept in [
        (picture("L"), "png", True),
        (deep, "png", False),
        (deep, "tiff", False),
        (picture("RGB"), "avif", False),
    ]:
        content = encoded(image, form)
        as_it_was_sent = b"SHMTLST1" + struct.pack("<3Q", 2, len(content), len(content)) + 2 * content
        keys = [
            client.video(source, "frame-cache", background=None).key
            for source in (as_it_was_sent, [content] * 2)
        ]
        assert (keys[0] == keys[1]) == is_kept
