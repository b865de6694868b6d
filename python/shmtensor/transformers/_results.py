"""Leaves nothing lazy in what a processor returns."""

import types
from typing import Any

import numpy as np
import torch
from PIL import Image

from ._lazy import LazyTensor, plain_tensor
from ._lazy_array import LazyArray
from ._lazy_pil import LazyImage, UnconvertedImage

_ATOMS = {int, float, bool, str, bytes, type(None)}
_NO_CONTAINERS = (torch.Tensor, Image.Image, type, types.ModuleType, types.FunctionType)


def plain(result: Any) -> Any:
    """Containers are changed in place, but for tuples."""
    return _plain(result, {})


def _plain(value: Any, seen: dict[int, tuple[Any, Any]]) -> Any:
    if type(value) in _ATOMS:
        return value
    if id(value) not in seen:
        seen[id(value)] = (value, value)  # against cycles; holding the value keeps its id its own
        seen[id(value)] = (value, _replacement(value, seen))
    return seen[id(value)][1]


def _replacement(value: Any, seen: dict[int, tuple[Any, Any]]) -> Any:
    if isinstance(value, LazyTensor):
        return plain_tensor(value)
    if type(value) is LazyArray:
        return value.plain()
    if isinstance(value, LazyImage | UnconvertedImage):
        return value._new(value.im)
    if isinstance(value, tuple):
        items = [_plain(item, seen) for item in value]
        if all(new is old for new, old in zip(items, value, strict=True)):
            return value
        return value._make(items) if hasattr(value, "_make") else type(value)(items)
    for place, item in _items_of(value):
        if (new := _plain(item, seen)) is not item:
            value[place] = new
    if not isinstance(value, _NO_CONTAINERS):
        for name, item in list(getattr(value, "__dict__", {}).items()):
            if (new := _plain(item, seen)) is not item:
                vars(value)[name] = new
    return value


def _items_of(value: Any) -> list[tuple[Any, Any]]:
    if isinstance(value, dict):
        return list(value.items())
    if isinstance(value, list):
        return list(enumerate(value))
    return list(np.ndenumerate(value)) if isinstance(value, np.ndarray) and value.dtype == object else []
