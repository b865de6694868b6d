"""vLLM's renderer alone, which needs no weights: stock, and with VLLM_MEDIA_CONNECTOR=shmtensor."""

import asyncio
import contextlib
import json
import os
from unittest import mock

import torch
from PIL import Image, ImageFile
from vllm.config import VllmConfig
from vllm.engine.arg_utils import EngineArgs
from vllm.renderers import ChatParams
from vllm.renderers.registry import RENDERER_REGISTRY, renderer_from_config

from shmtensor.vllm import media

_STOCK = dict(RENDERER_REGISTRY.renderers)


class Renderer:
    """Stock vLLM's, unless it has a socket. Only the latest one with a socket works."""

    def __init__(self, model, socket=None, **options):
        self.connector = "shmtensor" if socket else "http"
        arguments = EngineArgs(model, **{"max_model_len": 16384, "dtype": "bfloat16"} | options)
        config = VllmConfig(model_config=arguments.create_model_config())
        with (
            mock.patch.dict(RENDERER_REGISTRY.renderers, _STOCK),
            mock.patch.dict(os.environ, SHMTENSOR_VLLM_VIDEO=json.dumps({"socket": socket})),
        ):
            if socket:
                media.register()
            self.inner = renderer_from_config(config)

    def chosen(self):
        return mock.patch("vllm.envs.VLLM_MEDIA_CONNECTOR", self.connector, create=True)

    async def serve(self, chat, **settings):
        """As a server renders a request. Call it while the connector is chosen."""
        _, (prompt,) = await self.inner.render_chat_async(
            [chat], _parameters(settings), prompt_extras=settings
        )
        return prompt

    def served(self, chat, **settings):
        with self.chosen():
            return asyncio.run(self.serve(chat, **settings))

    def offline(self, chat, **settings):
        """As the offline LLM and a pooling model's server do."""
        with self.chosen():
            _, (prompt,) = self.inner.render_chat([chat], _parameters(settings), prompt_extras=settings)
        return prompt


def _parameters(settings):
    return ChatParams(chat_template_kwargs={"tokenize": False}, **settings)


def assert_same(ours, theirs, hashes=True):
    assert ours["prompt_token_ids"] == theirs["prompt_token_ids"]
    assert ours["mm_placeholders"] == theirs["mm_placeholders"]
    assert not hashes or ours["mm_hashes"] == theirs["mm_hashes"]
    torch.testing.assert_close(tensors_of(ours), tensors_of(theirs), rtol=0, atol=0)


def tensors_of(prompt):
    """An item that the engine has cached is None."""
    return {
        modality: [item.get_data() if item else {} for item in items]
        for modality, items in prompt["mm_kwargs"].items()
    }


@contextlib.contextmanager
def counting_decodings():
    """Gives a list, which gets the format of each file that Pillow decodes."""
    formats, prepare = [], ImageFile.ImageFile.load_prepare

    def counted(image):
        formats.append(image.format)
        return prepare(image)

    Image.init()
    with mock.patch.object(ImageFile.ImageFile, "load_prepare", counted):
        yield formats
