import atexit
import logging
import shutil
import tempfile
from pathlib import Path

import pytest

from servers import environment, hub_models

_folder = Path(tempfile.mkdtemp(prefix="shmt-plugins-"))
atexit.register(shutil.rmtree, _folder)
environment.prepare(_folder)


@pytest.fixture(scope="session")
def llama(tmp_path_factory):
    from servers import tiny_models

    return tiny_models.llama(tmp_path_factory.mktemp("llama"))


@pytest.fixture(scope="session")
def qwen(tmp_path_factory):
    from servers import tiny_models

    return tiny_models.qwen_vl(tmp_path_factory.mktemp("qwen"), min_pixels=3136, max_pixels=20_000)


@pytest.fixture(scope="session")
def qwen_audio(tmp_path_factory):
    from servers import sound_models

    return sound_models.qwen_audio(tmp_path_factory.mktemp("qwen_audio"))


@pytest.fixture(scope="session")
def smolvlm():
    return hub_models.folder_of(hub_models.SMOLVLM)


@pytest.fixture(scope="session")
def whisper():
    return hub_models.folder_of(hub_models.WHISPER)


@pytest.fixture
def warnings():
    """The plug-in's, in this process."""
    lines, handler, logger = [], logging.Handler(logging.WARNING), logging.getLogger("vllm.shmtensor")
    handler.emit = lambda record: lines.append(record.getMessage())
    logger.addHandler(handler)
    yield lines
    logger.removeHandler(handler)
