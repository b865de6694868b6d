"""The attributes that code takes from an object, so that the rest of it need not be in a key."""

import types
from collections.abc import Callable, Iterable
from typing import Any

from . import _code
from ._code import Chain

_HOLDERS = ("_modules", "_parameters", "_buffers")  # in which a torch module keeps attributes
_SEEING_ALL = frozenset({"eval", "exec", "locals", "super", "vars"})
_WHOLE: frozenset[Chain] = frozenset({()})
_PLAIN_ACCESS: tuple[object, ...] = (object.__getattribute__, types.SimpleNamespace.__getattribute__)
_ABSENT = object()


class Decorated:
    """What a key needs to know of a cached function."""

    __wrapped__: Callable[..., Any]
    version: object


def receiver_of(callee: Any) -> types.FunctionType | None:
    """The function that gets a call's arguments as they are: libraries' decorators pass them on."""
    while isinstance(callee, Decorated):
        callee = callee.__wrapped__
    layers = _code.layers_of(callee) if type(callee) in (types.FunctionType, property) else []
    own = [layer for layer in layers if not _code.is_library(_code.module_of(layer))]
    return own[0] if own else None


def taken_by(method: Any) -> frozenset[Chain]:
    """What it takes from its first argument."""
    function = receiver_of(method)
    if function is None or function.__code__.co_argcount == 0:
        return _WHOLE
    code = _code.read(function.__code__)
    if not _SEEING_ALL.isdisjoint(code.globals):
        return _WHOLE
    return code.uses.get(function.__code__.co_varnames[0], frozenset())


def parts_of(owner: Any, chains: Iterable[Chain]) -> list[tuple[str, Any, set[Chain]]] | None:
    """Each attribute with what is taken from it in turn, also by the methods that are used.

    None if the code may see more: if it passes the object on, or calls a library's method of it.
    """
    kind = type(owner)
    if kind.__getattribute__ not in _PLAIN_ACCESS:
        return None
    attributes = getattr(owner, "__dict__", None)
    if type(attributes) is not dict or isinstance(owner, types.FunctionType | Decorated):
        return None
    parts: dict[str, tuple[str, Any, set[Chain]]] = {}
    pending = list(chains)
    methods = set()
    while pending:
        if not (chain := pending.pop()):
            return None
        name = chain[0]
        if name not in parts:
            member = next((vars(base)[name] for base in kind.__mro__ if name in vars(base)), _ABSENT)
            if name in attributes and not hasattr(type(member), "__set__"):
                value = attributes[name]
            elif member is _ABSENT:
                holders = [attributes[holder] for holder in _HOLDERS if holder in attributes]
                if (value := next((each[name] for each in holders if name in each), _ABSENT)) is _ABSENT:
                    return None
            elif type(value := member) is not staticmethod and hasattr(type(member), "__get__"):
                methods.add(name)
                pending += taken_by(member)
            parts[name] = (name, value, set())
        parts[name][2].add(() if name in methods else chain[1:])
    return [parts[name] for name in sorted(parts)]
