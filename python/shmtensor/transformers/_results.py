"""Leaves nothing lazy in what a processor returns."""

import collections
import contextlib
import functools
import types
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from PIL import Image

from ._fallback import NotReproduced
from ._lazy import LazyTensor, plain_tensor
from ._lazy_array import LazyArray
from ._lazy_pil import LazyImage, UnconvertedImage
from ._unread import ReadPath

_ATOMS = {int, float, bool, str, bytes, type(None)}
_NO_CONTAINERS = (torch.Tensor, Image.Image, type, types.ModuleType, types.FunctionType)


def plain(result: Any) -> Any:
    """Containers are changed in place, but for tuples and frozen sets."""
    return _plain(result, {})


def plain_result(result: Any) -> Any:
    seen: dict[int, tuple[Any, Any]] = {}
    result = _plain(result, seen)
    if any(isinstance(value, Iterator) for value, _ in seen.values()):
        raise NotReproduced("the result holds an iterator, whose items cannot be looked at")
    return result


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
    if isinstance(value, ReadPath):
        return str(value)
    if isinstance(value, tuple | frozenset | set):
        return _with_plain_members(value, seen)
    for place, item in _items_of(value):
        if (new := _plain(item, seen)) is not item:
            value[place] = new
    if isinstance(value, dict) and any(_plain(key, seen) is not key for key in list(value)):
        items = [(_plain(key, seen), item) for key, item in value.items()]
        value.clear()
        value.update(items)
    if not isinstance(value, _NO_CONTAINERS):
        _plain(getattr(value, "__dict__", None), seen)
        kind: type = type(value)
        for slot in _slots_of(kind):
            with contextlib.suppress(AttributeError):  # it is empty
                if (new := _plain(item := slot.__get__(value), seen)) is not item:
                    slot.__set__(value, new)
    return value


def _with_plain_members(value: Any, seen: dict[int, tuple[Any, Any]]) -> Any:
    members = list(value)
    items = [_plain(item, seen) for item in members]
    if all(new is old for new, old in zip(items, members, strict=True)):
        return value
    if isinstance(value, set):
        value.clear()
        value.update(items)
        return value
    return value._make(items) if hasattr(value, "_make") else type(value)(items)


def _items_of(value: Any) -> list[tuple[Any, Any]]:
    if isinstance(value, dict):
        return list(value.items())
    if isinstance(value, list | collections.deque):
        return list(enumerate(value))
    return list(np.ndenumerate(value)) if isinstance(value, np.ndarray) and value.dtype == object else []


@functools.lru_cache
def _slots_of(kind: type) -> list[types.MemberDescriptorType]:
    members = [member for base in kind.__mro__ if "__slots__" in vars(base) for member in vars(base).values()]
    return [member for member in members if isinstance(member, types.MemberDescriptorType)]
