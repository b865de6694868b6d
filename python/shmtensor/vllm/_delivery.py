"""Brings the calls of a model's image processor, and of its other parts, to the code for their media."""

import copy
import functools
from collections.abc import Callable, Sequence
from typing import Any

from . import _passes
from ._medium import Medium

_METHODS = ("__call__", "preprocess")
_TARGET = "_shmtensor_target"


def hooked_processor(get: Callable[..., Any], media: Sequence[Medium], /, *more: Any, **keywords: Any) -> Any:
    """In place of get_hf_processor. Models call its result in many ways, not all through vLLM's context.

    It gives a copy, because vLLM shares the processor, and in one pass the same copy, because a model may
    set its attributes.
    """
    processor, running = get(*more, **keywords), _passes.current.get()
    if running is None:  # a warm-up, or the fall-back
        return processor
    if id(processor) not in running.processors:
        running.processors[id(processor)] = processor, _with_hooks(processor, media)
    return running.processors[id(processor)][1]


def _with_hooks(processor: Any, media: Sequence[Medium]) -> Any:
    attributes = getattr(processor, "__dict__", {})
    parts = {
        name: _hooked(part, medium)
        for medium in media
        for name in medium.parts
        if hasattr(part := attributes.get(name), "__dict__") and _TARGET not in vars(part)
    }
    return _copy_as(type(processor), processor, parts) if parts else processor


def _hooked(part: Any, medium: Medium) -> Any:
    kind: Any = type(part)
    return _copy_as(_class_with_hooks(kind), part, {_TARGET: (medium, part)})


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
            medium, part = getattr(self, _TARGET)
            # The part gets what has been assigned to its copy, and afterwards the reverse.
            vars(part).update({name: value for name, value in vars(self).items() if name != _TARGET})
            if _passes.current.get() is None:  # the model has kept the copy
                result = getattr(part, method)(*arguments, **keywords)
            else:
                result = medium.call(part, method, arguments, keywords)
            vars(self).update(vars(part))
            return result

        return call

    hooks = {method: hook(method) for method in _METHODS if method in dir(kind)}
    return type(kind.__name__, (kind,), {"__module__": kind.__module__, **hooks})
