"""Hooks into vLLM's renderers, which turn a prompt and its media into the engine's input."""

import functools
import importlib
from collections.abc import Callable, Sequence
from typing import Any

from vllm.renderers.registry import RENDERER_REGISTRY

from .._serving import metrics
from . import _passes, _private
from ._delivery import hooked_processor
from ._medium import Medium
from ._processing import Processing, keep_in_order

_PREFIX = "hooked_"
_originals: dict[str, tuple[str, str]] = {}  # a module and a class, by renderer mode
_media: list[Medium] = []


def register(media: Sequence[Medium]) -> None:
    _media[:] = media
    for mode, place in RENDERER_REGISTRY.renderers.items():
        if place[0] != __name__:
            _originals[mode] = place
            RENDERER_REGISTRY.renderers[mode] = (__name__, _PREFIX + mode)


def __getattr__(name: str) -> type:
    """The registry finds the classes here. Only the one that it asks for is imported."""
    if not name.startswith(_PREFIX):
        raise AttributeError(name)
    module, class_name = _originals[name.removeprefix(_PREFIX)]
    original = getattr(importlib.import_module(module), class_name)

    def initialise(self: Any, *arguments: Any, **keywords: Any) -> None:
        original.__init__(self, *arguments, **keywords)
        _attach(self, list(_media))

    # vLLM's fingerprint of a renderer has its name and its module.
    return type(class_name, (original,), {"__init__": initialise, "__module__": module})


def _attach(renderer: Any, media: Sequence[Medium]) -> None:
    processor = renderer.mm_processor
    if processor is None:
        return
    media[0].link.start()  # which all share. Only now is vLLM's log set up, and only this process needs it.
    modalities = processor.info.supported_mm_limits
    metrics.show(*(medium.modality for medium in media if medium.modality in modalities))
    if "vision_chunk" in modalities:  # which is cut up, and hashed by its pixels, before it is processed
        return
    _private.hook_processing(renderer, functools.partial(Processing, media))
    if renderer.mm_processor_cache is not None:
        renderer.render_cmpl_async = keep_in_order(renderer.render_cmpl_async, "prompts")
        renderer.render_chat_async = keep_in_order(renderer.render_chat_async, "conversations")
    _private.before_caching(processor, _passes.note_change_of_cache)
    processor.info.parse_mm_data = functools.partial(_parse, processor.info.parse_mm_data, media)
    processor.info.get_hf_processor = functools.partial(
        hooked_processor, processor.info.get_hf_processor, media
    )
    for medium in media:
        medium.defers = True
        if medium.modality in modalities:
            medium.attach(processor.info)


def _parse(original: Callable[..., Any], media: Sequence[Medium], mm_data: Any, **keywords: Any) -> Any:
    parse = functools.partial(original, **keywords)
    if _passes.current.get() is not None:
        for medium in media:
            parse = functools.partial(medium.parse, parse)
    return parse(mm_data)
