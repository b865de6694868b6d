"""Copies of containers, with other tensors in the place of theirs."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
from collections import UserDict, UserList, deque
from collections.abc import Callable, Iterable
from types import SimpleNamespace
from typing import Any

import torch

_ATOMS = frozenset({type(None), bool, int, float, str, bytes})
_HEAP_TYPE = 1 << 9  # in __flags__, of a class that was made at run time
_HOOKS = ("__copy__", "__reduce__", "__reduce_ex__", "__getstate__", "__setstate__")


class Replacer:
    """What holds no tensor to replace stays the same object, as does what cannot be copied safely."""

    def __init__(self, replace: Callable[[torch.Tensor], torch.Tensor]) -> None:
        self._replace = replace
        self._seen: dict[int, tuple[Any, Any]] = {}  # with the original, so that its id is not used again

    def __call__(self, value: Any) -> Any:
        if type(value) in _ATOMS:
            return value
        if id(value) not in self._seen:
            self._seen[id(value)] = value, value  # for a container that holds itself
            self._seen[id(value)] = value, self._rebuild(value)
        return self._seen[id(value)][1]

    def _rebuild(self, value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            return self._replace(value)
        if isinstance(value, dict | UserDict):
            return self._with_items(value, value.items())
        if isinstance(value, list | UserList | deque):
            return self._with_items(value, enumerate(value))
        if isinstance(value, tuple):
            return self._tuple(value)
        if dataclasses.is_dataclass(type(value)):
            names = [field.name for field in dataclasses.fields(value) if hasattr(value, field.name)]
            return self._with_attributes(value, {name: getattr(value, name) for name in names})
        return self._with_attributes(value, vars(value)) if _is_plain_object(value) else value

    def _changes(self, items: Iterable[tuple[Any, Any]]) -> dict[Any, Any]:
        return {key: new for key, old in items if type(old) not in _ATOMS and (new := self(old)) is not old}

    def _with_items(self, value: Any, items: Iterable[tuple[Any, Any]]) -> Any:
        if changes := self._changes(items):
            with contextlib.suppress(TypeError):  # a frozen one
                twin = copy.copy(value)
                for key, item in changes.items():
                    twin[key] = item
                return twin
        return value

    def _with_attributes(self, value: Any, attributes: dict[str, Any]) -> Any:
        if changes := self._changes(attributes.items()):
            value = copy.copy(value)
            for name, item in changes.items():
                object.__setattr__(value, name, item)  # it may be frozen
        return value

    def _tuple(self, value: tuple[Any, ...]) -> Any:
        kind = type(value)
        # Another subclass's constructor may mean anything. n_fields marks the likes of torch.max's result.
        make = kind if kind is tuple or hasattr(kind, "n_fields") else getattr(kind, "_make", None)
        if make is None or not (changes := self._changes(enumerate(value))):
            return value
        twin = make([changes.get(index, item) for index, item in enumerate(value)])
        if hasattr(value, "__dict__"):
            vars(twin).update(vars(value))
        return twin


def _is_plain_object(value: Any) -> bool:
    """Whether its attributes are all that it is, as far as copy and pickle know."""
    kind = type(value)
    if kind is SimpleNamespace:
        return True
    is_in_python = all(base.__flags__ & _HEAP_TYPE for base in kind.__mro__[:-1])
    has_hooks = any(getattr(kind, name, None) is not getattr(object, name, None) for name in _HOOKS)
    return is_in_python and not has_hooks and kind.__dictoffset__ != 0
