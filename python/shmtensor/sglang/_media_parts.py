"""Sends the calls of a model's image processor and video processor through the daemon."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch
from transformers.image_processing_backends import PilBackend
from transformers.image_processing_utils import BaseImageProcessor

from ..transformers._fallback import harmless_patches
from ..transformers._image_inputs import leaves
from ..transformers._inputs import each
from ..transformers._parts import kind_of
from ..transformers._wrapper import wrap_with
from ._media_images import Upload
from ._media_link import MediaLink, count

if TYPE_CHECKING:
    from .._serving.metrics import Outcome

_PARTS = ("image_processor", "video_processor")
_TYPES = {torch.bfloat16: "bfloat16", torch.float16: "float16"}


def can_be_wrapped(part: Any) -> bool:
    """Whether it is built on transformers' own."""
    return kind_of(part) in ("images", "videos") and hasattr(part, "backend")


def trust_patches() -> None:
    """One of SGLang's drops keywords that remote code refuses. The other acts on grey or GPU tensors."""
    for patch, name in (
        (BaseImageProcessor.__call__, "safe_call"),
        (PilBackend.process_image, "patched_process_image"),
    ):
        if (patch.__module__, patch.__name__) == ("sglang.srt.utils.hf_transformers_patches", name):
            harmless_patches.append(patch)


class Parts:
    def __init__(self, link: MediaLink) -> None:
        self._link = link
        self._with_recipe: set[type] = set()

    def resolve(self, resolve: Callable[..., Any], owner: Any, processor: Any = None) -> tuple[Any, Any]:
        """Around _resolve_processor. The hooks are on a copy, as SGLang shares and pickles the processor."""
        processor, tokenizer = resolve(owner, processor)
        dtype = _TYPES.get(owner._pixel_values_dtype)  # to which SGLang rounds the result at once
        hooked = {}
        for name in _PARTS:
            part: Any = getattr(processor, "__dict__", {}).get(name)
            if can_be_wrapped(part) and not hasattr(part, "_shmtensor_has_hooks"):
                kind: Any = type(part)
                hooked[name] = _as(_with_hooks(kind, self._call, dtype), part)
        if hooked:
            processor = copy.copy(processor)
            vars(processor).update(hooked)
        return processor, tokenizer

    def _call(self, part: Any, method: str, dtype: str | None, /, *arguments: Any, **keywords: Any) -> Any:
        def on(part: Any, change: Callable[[Any], Any]) -> Any:
            changed = {name: each(change, value) for name, value in keywords.items()}
            return getattr(part, method)(*each(change, arguments), **changed)

        media = list(leaves([arguments, keywords.get(kind_of(part) or "")]))
        uploads = list(filter(_is_unread, media))
        is_on_cpu = str(keywords.get("device") or "cpu") == "cpu" and all(
            item.is_cpu for item in media if isinstance(item, torch.Tensor)
        )
        outcomes: set[Outcome] = set()
        failure = None
        if is_on_cpu and (uploads or (kind_of(part) == "videos" and any(map(_is_frames, media)))):
            try:
                daemon = self._link.daemon(outcomes)
                daemon.pixel_dtype, daemon.with_recipe = dtype, self._with_recipe
                result = on(wrap_with(part, daemon), lambda item: item)
            except Exception as error:
                failure = error.with_traceback(None)
            else:
                return _counted(result, uploads, outcomes)
        result = on(part, lambda item: item.as_stock() if _is_unread(item) else item)
        if failure is not None:  # it is ours only if SGLang's own way does not fail too
            self._link.gave_up(failure, outcomes)
        return _counted(result, uploads, {"fallback"})


def _is_unread(item: Any) -> bool:
    return isinstance(item, Upload) and item.is_unread


def _is_frames(item: Any) -> bool:
    return type(item) is torch.Tensor and item.dtype == torch.uint8


def _counted(result: Any, uploads: list[Upload], outcomes: set[Outcome]) -> Any:
    for _ in uploads:
        count("image", outcomes)
    return result


def _as(kind: type, part: Any) -> Any:
    """An object of that class with the very same attributes."""
    twin: Any = object.__new__(kind)
    twin.__dict__ = vars(part)
    return twin


@functools.cache
def _with_hooks(kind: type, call: Callable[..., Any], dtype: str | None) -> type:
    def hook(method: str) -> Callable[..., Any]:
        @functools.wraps(getattr(kind, method))
        def hooked(self: Any, /, *arguments: Any, **keywords: Any) -> Any:
            return call(_as(kind, self), method, dtype, *arguments, **keywords)

        return hooked

    hooks = {method: hook(method) for method in ("__call__", "preprocess")}
    return type(
        kind.__name__, (kind,), {"__module__": kind.__module__, "_shmtensor_has_hooks": True, **hooks}
    )
