"""vLLM's renderer alone, which needs no weights: stock, and with VLLM_MEDIA_CONNECTOR=shmtensor."""

import asyncio
import collections
import contextlib
import json
import os
from unittest import mock

import torch
from prometheus_client import REGISTRY
from vllm.config import VllmConfig
from vllm.engine.arg_utils import EngineArgs
from vllm.multimodal.media import MEDIA_CONNECTOR_REGISTRY
from vllm.renderers import ChatParams
from vllm.renderers.registry import RENDERER_REGISTRY, renderer_from_config

from servers.chats import data_url
from shmtensor.vllm import media

_STOCK = dict(RENDERER_REGISTRY.renderers)


@contextlib.contextmanager
def plugged_in(socket):
    """Renderers that are made meanwhile have our hooks, or without a socket none."""
    with (
        mock.patch.dict(RENDERER_REGISTRY.renderers, _STOCK),
        mock.patch.dict(os.environ, SHMTENSOR_VLLM_VIDEO=json.dumps({"socket": socket})),
    ):
        if socket:
            media.register()
        yield


def choosing(connector):
    return mock.patch("vllm.envs.VLLM_MEDIA_CONNECTOR", connector)


class Renderer:
    """Stock vLLM's, unless it has a socket. Only the latest one with a socket works."""

    def __init__(self, model, socket=None, **options):
        self.connector = "shmtensor" if socket else "http"
        arguments = EngineArgs(model, **{"max_model_len": 16384, "dtype": "bfloat16"} | options)
        config = VllmConfig(model_config=arguments.create_model_config())
        with plugged_in(socket):
            self.inner = renderer_from_config(config)

    def chosen(self):
        return choosing(self.connector)

    async def serve(self, chat, **settings):
        """As a server renders a request. Call it while the connector is chosen."""
        _, (prompt,) = await self.inner.render_chat_async(
            [chat], parameters(settings), prompt_extras=settings
        )
        return prompt

    def served(self, chat, **settings):
        with self.chosen():
            return asyncio.run(self.serve(chat, **settings))

    def offline(self, chat, **settings):
        """As the offline LLM and a pooling model's server do."""
        with self.chosen():
            _, (prompt,) = self.inner.render_chat([chat], parameters(settings), prompt_extras=settings)
        return prompt

    def of_media(self, modality, files, **flags):
        """With vLLM's own text for so many files, for a model that has no chat template."""
        processor = self.inner.mm_processor
        files = files[: processor.info.allowed_mm_limits[modality]]
        fetch = getattr(MEDIA_CONNECTOR_REGISTRY.load(self.connector, {modality: flags}), f"fetch_{modality}")
        text = processor.dummy_inputs.get_dummy_text({modality: len(files)})
        prompt = {
            "prompt_token_ids": self.inner.tokenizer.encode(text, add_special_tokens=False),
            "multi_modal_data": {modality: [fetch(data_url(f"{modality}/any", file)) for file in files]},
        }
        return asyncio.run(self.inner.process_for_engine_async(prompt, 0))


def parameters(settings):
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


def counts(plugin):
    """The counters of this process, by outcome."""
    values = {
        outcome: REGISTRY.get_sample_value("shmtensor_items_total", {"plugin": plugin, "outcome": outcome})
        for outcome in ("hit", "miss", "fallback")
    }
    return collections.Counter({outcome: int(value or 0) for outcome, value in values.items()})
