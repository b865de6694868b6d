"""BLAKE3, and the results that are found by it."""

import random
from pathlib import Path

import blake3
import numpy as np
import pytest
from PIL import Image

from image.pictures import encoded, pixels
from shmtensor import _native, _pil


def test_the_digest_is_blake3():
    content, rng = np.random.default_rng(0).bytes(3 << 20), random.Random(0)
    edges = [unit * count for unit in (64, 1024, 16384) for count in (*range(1, 35), 63, 64, 65, 128)]
    sizes = [0, *(edge + step for edge in edges for step in (-1, 0, 1)), *rng.sample(range(3 << 20), 20)]
    for size in sizes:
        part = memoryview(content)[1 : 1 + size]
        assert _native.digest(part) == blake3.blake3(part).digest(), size
    for wrong in (4096, "text", np.zeros((4, 4))[:, ::2]):
        with pytest.raises((TypeError, ValueError, BufferError)):
            _native.digest(wrong)


@pytest.mark.parametrize("mode", ["RGB", "RGBA"])
def test_a_pil_image_becomes_the_same_array(mode):
    for height, width in [(1, 1), (700, 333), (3, 100_000)]:
        values = pixels(height, width, len(mode))
        assert np.array_equal(_pil.array_of(Image.fromarray(values)), values)


def bytes_written():
    return int(Path("/proc/self/io").read_text().split()[3])


@pytest.mark.parametrize("form", [np.asarray, Image.fromarray, lambda a: encoded(Image.fromarray(a), "bmp")])
def test_a_hit_on_a_large_source_copies_nothing(daemon, client, form):
    values = pixels(300, 400)
    key, source, other_client = client.image(form(values), "qwen2-vl").key, form(values), daemon.client()
    before = bytes_written()
    assert other_client.image(source, "qwen2-vl").key == key
    assert bytes_written() - before < values.nbytes / 10

    others = [client.image(source, "qwen3-vl"), client.image(form(values.reshape(400, 300, 3)), "qwen2-vl")]
    values[-1, -1, -1] ^= 1
    others.append(client.image(form(values), "qwen2-vl"))
    assert len({key, *(result.key for result in others)}) == 4
    client.remove(others[-1].key)
    assert client.image(form(values), "qwen2-vl").key == others[-1].key
    assert (client.stats()["cache_hits"], client.stats()["cache_misses"]) == (1, 5)


def test_bytes_have_the_key_of_their_file(client, tmp_path):
    Image.fromarray(pixels(300, 400)).save(path := tmp_path / "a.bmp")
    assert (
        len({client.image(each, "qwen2-vl").key for each in (path.read_bytes(), path, path.read_bytes())})
        == 1
    )
