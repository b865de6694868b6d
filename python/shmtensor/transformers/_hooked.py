"""Calls a processor's copy with hooks, so that what the call assigns is assigned to the processor itself."""

import contextlib
import copy
import functools
from collections.abc import Callable
from typing import Any

from ._fallback import is_genuine
from ._parts import kind_of, unwrapped
from ._results import plain

_LASTING = "_shmtensor_"  # hooks that hold no media, and that the copy's class needs


def run(original: Any, hooked: Any, work: Callable[[Any], Any]) -> Any:
    """`work` gets what it is to call."""
    if hooked is original:
        return work(original)
    if not is_genuine(original):
        return _run_sharing(original, hooked, work)
    before = vars(hooked).copy()
    result = work(hooked)
    for name in before.keys() - vars(hooked).keys():
        vars(original).pop(name, None)
    assigned = _assigned(hooked, before)
    vars(original).update(assigned | _replaced(assigned))
    return result


def _assigned(processor: Any, before: dict[str, Any]) -> dict[str, Any]:
    after = vars(processor).copy()
    return {name: value for name, value in after.items() if name not in before or before[name] is not value}


def _replaced(attributes: dict[str, Any]) -> dict[str, Any]:
    """The plain values of those that are wrapped or lazy."""
    kept = {name: unwrapped(value) if kind_of(value) else plain(value) for name, value in attributes.items()}
    return {name: value for name, value in kept.items() if value is not attributes[name]}


def _run_sharing(original: Any, hooked: Any, work: Callable[[Any], Any]) -> Any:
    """Other code may count under a lock, or keep its own methods, so it gets the very same attributes."""
    before = vars(original).copy()
    hooks = {
        name: value
        for name, value in vars(hooked).items()
        if (callable(value) or name.startswith(_LASTING)) and value is not before.get(name)
    }
    base: Any = type(hooked)
    kind = _sharing_class(base, frozenset(hooks))
    sharing: Any = object.__new__(kind)
    object.__setattr__(sharing, "__dict__", vars(original))
    object.__setattr__(sharing, "_shmtensor_call", (original, hooks))
    try:
        result = work(sharing)
    finally:
        for name in [name for name in hooks if not name.startswith(_LASTING)]:
            del hooks[name]
        for name in vars(kind).keys() - kind._shmtensor_members:  # assigned through type(self)
            with contextlib.suppress(AttributeError, KeyError):  # another thread has moved it
                setattr(type(original), name, vars(kind)[name])
                delattr(kind, name)
    vars(original).update(_replaced(_assigned(original, before)))
    return original if result is sharing else result


class _Sharing:
    __slots__ = ()
    _shmtensor_call: tuple[Any, dict[str, Any]]  # the original and the hooks

    def __init_subclass__(cls) -> None:
        """The processor's own might register the class."""

    def __new__(cls, *arguments: Any, **keywords: Any) -> Any:
        return cls.__bases__[1](*arguments, **keywords)

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return type(self._shmtensor_call[0])

    def __copy__(self) -> Any:
        return copy.copy(self._shmtensor_call[0])

    def __reduce_ex__(self, protocol: Any) -> Any:
        return unwrapped, (self._shmtensor_call[0],)


def _hook(name: str) -> property:
    def read(self: _Sharing) -> Any:
        original, hooks = self._shmtensor_call
        return hooks[name] if name in hooks else getattr(original, name)

    def write(self: _Sharing, value: Any) -> None:
        original, hooks = self._shmtensor_call
        hooks.pop(name, None)
        setattr(original, name, value)

    return property(read, write)


@functools.lru_cache
def _sharing_class(kind: Any, hooks: frozenset[str]) -> Any:
    members: dict[str, Any] = {name: _hook(name) for name in hooks}
    members |= {"__slots__": ("_shmtensor_call",), "__module__": kind.__module__, "__doc__": kind.__doc__}
    made = type(kind)(kind.__name__, (_Sharing, kind), {**members, "__qualname__": kind.__qualname__})
    made._shmtensor_members = {*vars(made), "_shmtensor_members", "__annotations__"}
    return made
