"""Brings the calls of a model's image processor, and of its other parts, to the code for their media."""

import copy
import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

from vllm.multimodal.processing import InputProcessingContext

from . import _passes
from ._medium import Medium

_METHODS = ("__call__", "preprocess")


def delivering(context: Any, media: Sequence[Medium]) -> Any:
    """A context in place of vLLM's, which is frozen."""

    class Context(InputProcessingContext):
        def call_hf_processor(self, hf_processor: Any, *arguments: Any, **keywords: Any) -> Any:
            if _passes.current.get() is not None:  # else it is a warm-up, or the fall-back
                hf_processor = _with_hooks(hf_processor, media)
            return super().call_hf_processor(hf_processor, *arguments, **keywords)

    return Context(**{field.name: getattr(context, field.name) for field in dataclasses.fields(context)})


def _with_hooks(processor: Any, media: Sequence[Medium]) -> Any:
    """A copy, because vLLM shares the processor."""
    attributes = getattr(processor, "__dict__", {})
    parts = {
        name: _hooked(attributes[name], medium)
        for medium in media
        for name in medium.parts
        if attributes.get(name) is not None
    }
    return _copy_as(type(processor), processor, parts) if parts else processor


def _hooked(part: Any, medium: Medium) -> Any:
    return _copy_as(_class_with_hooks(type(part)), part, {"_shmtensor_call": (medium, part)})


def _copy_as(kind: type, original: Any, attributes: dict[str, Any]) -> Any:
    twin = copy.copy(original)
    twin.__class__ = kind
    vars(twin).update(attributes)
    return twin


@functools.cache
def _class_with_hooks(kind: type) -> type:
    def hook(method: str) -> Callable[..., Any]:
        @functools.wraps(getattr(kind, method))
        def call(self: Any, *arguments: Any, **keywords: Any) -> Any:
            medium, part = self._shmtensor_call
            return medium.call(part, method, arguments, keywords)

        return call

    hooks = {method: hook(method) for method in _METHODS if method in dir(kind)}
    return type(kind.__name__, (kind,), {"__module__": kind.__module__, **hooks})
