"""Many families of models through vLLM's renderer, beside stock vLLM's."""

import pytest

from servers import decodings, families, pictures
from servers.renderers import Renderer, assert_same, counts

FILES = [pictures.jpeg(1, (700, 500)), pictures.ordinary()["turned WebP with alpha"]]


@pytest.fixture(scope="module")
def daemon(lasting_daemon):
    return lasting_daemon.start("--capacity", "256M")


def assert_as_stock(model, daemon, files):
    """Gives the formats that Pillow decoded for us."""
    stock, ours = (Renderer(model, socket, max_model_len=None) for socket in (None, daemon.socket))
    with decodings.counted() as formats:
        prompt = ours.of_media("image", files)
    assert_same(prompt, stock.of_media("image", files))
    return formats


@pytest.mark.parametrize("name", families.FAMILIES)
def test_pillow_decodes_nothing(daemon, tmp_path, name):
    before = counts("image")
    assert assert_as_stock(families.save(name, tmp_path), daemon, FILES) == []
    assert "fallback" not in counts("image") - before


def test_a_processor_of_vllms_own_has_the_daemon_resize(daemon, tmp_path):
    model = families.internvl_chat(tmp_path)
    assert assert_as_stock(model, daemon, FILES) == []
    assert_as_stock(
        model, daemon, [pictures.awkward()[name] for name in ("16-bit PNG", "JPEG turned by its XMP")]
    )
