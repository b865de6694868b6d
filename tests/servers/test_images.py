"""Images through vLLM's renderer, beside stock vLLM's."""

import pytest

from servers import pictures
from servers.pictures import about
from servers.renderers import Renderer, assert_same
from support.daemon import RealDaemon


@pytest.fixture(scope="module")
def daemon():
    running = RealDaemon().start()
    yield running
    running.close()


@pytest.fixture(scope="module")
def stock(qwen):
    return Renderer(qwen)


@pytest.fixture(scope="module")
def ours(qwen, daemon):
    return Renderer(qwen, daemon.socket)


@pytest.mark.parametrize("name", [*pictures.ordinary(), *pictures.awkward()])
def test_files(ours, stock, name):
    chat = about((pictures.ordinary() | pictures.awkward())[name])
    assert_same(ours.served(chat), stock.served(chat))
