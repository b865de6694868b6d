"""What choosing one of our connectors changes in vLLM's configuration, and in its front end."""

import functools
from typing import Any

from .._serving.borrowed import around
from .._serving.link import logger
from . import _handles, _private

ENCODER_CACHE = "ShmtensorEncoderCache"


@functools.cache
def watch() -> None:
    """This runs also where no connector is chosen, so a missing name is for the connectors to warn of."""
    if not _private.CONFIG.missing:
        from vllm.config import VllmConfig

        around(VllmConfig, "__post_init__")(_finish)


def has_encoder_cache(config: Any) -> bool:
    return getattr(config.ec_transfer_config, "ec_connector", None) == ENCODER_CACHE


def _finish(original: Any, config: Any, *arguments: Any) -> None:
    media = getattr(config.model_config, "multimodal_config", None)
    were_embeddings_enabled = getattr(media, "enable_mm_embeds", False)
    original(config, *arguments)
    if media is not None and _only_ours_consume(config):
        # vLLM takes a consumer for a stage behind its own encoder, and lets every client send embeddings.
        if media.enable_mm_embeds and not were_embeddings_enabled:
            _correct_vllms_log()
        media.enable_mm_embeds, media.allow_missing_mm_embeddings = were_embeddings_enabled, False
    if _handles.has_hidden_states(config):
        _handles.hook()


@functools.cache
def _correct_vllms_log() -> None:
    logger.info("shmtensor: clients cannot send embeddings after all. To allow them, give --enable-mm-embeds")


def _only_ours_consume(config: Any) -> bool:
    consumers = set()
    if getattr(config.ec_transfer_config, "is_ec_consumer", False):
        consumers.add(config.ec_transfer_config.ec_connector)
    if getattr(config.kv_transfer_config, "is_kv_consumer", False):
        consumers.add(config.kv_transfer_config.kv_connector)
    return bool(consumers) and consumers <= {_handles.HIDDEN_STATES, ENCODER_CACHE}
