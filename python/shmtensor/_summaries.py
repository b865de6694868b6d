"""What a library's class or module holds now, and whether somebody has patched it."""

import enum
import functools
import linecache
import operator
import re
import sys
import types
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from . import _code
from ._digest import digest_of

_STAND_INS = (functools.partial, functools.partialmethod, types.MethodType)  # for a function


class Summary(NamedTuple):
    """Reading a class or a module anew at each call would take longer than a hit."""

    values: tuple[Any, ...]
    digest: bytes
    changeable: dict[str, Any]  # settings that can change in place, and what the user has put there
    is_patched: bool


_summaries: dict[Any, Summary] = {}


def summary_of(owner: Any) -> Summary:
    names: Mapping[str, Any] = vars(owner).copy()
    known = _summaries.get(owner)
    if not (
        known and len(known.values) == len(names) and all(map(operator.is_, known.values, names.values()))
    ):
        known = _summaries[owner] = _summarise(owner, names)
    return known


def owners_of(kind: type) -> list[Any]:
    """The class, its bases and their modules, but for the one that uploads, whose state is the process's."""
    bases = [base for base in kind.__mro__[:-1] if base.__module__ != "transformers.utils.hub"]
    modules = dict.fromkeys(base.__module__ for base in bases)
    return [*bases, *(sys.modules[module] for module in modules if module in sys.modules)]


def is_patched(kind: type) -> bool:
    """Whether a library's class, one of its bases or one of their modules is not as it was installed."""
    return any(summary_of(owner).is_patched for owner in owners_of(kind))


def _summarise(owner: Any, names: Mapping[str, Any]) -> Summary:
    is_class, home = isinstance(owner, type), _code.module_of(owner)
    source = _source_of(home)
    used = () if is_class or not source else _globals_used_in(home, names)
    fixed: list[object] = [home, _code.version_of(home), owner.__name__]
    changeable, is_patched = {}, False
    for name, value in sorted(item for item in names.items() if _code.is_member(*item)):
        kind, layers = type(value), _code.layers_of(value)
        origin = _code.module_of(value if issubclass(kind, type | types.ModuleType) else kind)
        origins = [*map(_code.module_of, layers)] or [origin]
        is_foreign = kind in _STAND_INS or not all(_is_expected(each, source) for each in origins)
        if issubclass(kind, types.ModuleType):  # which may have come by way of another
            is_foreign = not _code.is_installed(origin)
        is_setting = is_class and not layers and not callable(value) and _is_data(value)
        if kind in _code.SCALARS:
            # A module's other texts and flags are of its process, such as a cache's folder.
            if is_class or kind in (int, float) or name in used:
                fixed.append((name, value))
            is_patched |= not is_class and _is_another_number(name, value, source)
        elif is_foreign or is_setting or (name in used and _code.is_plain_data(value)):
            changeable[name] = value
            is_patched |= is_foreign and not _is_data(value)
        elif layers:
            fixed.append((name, [_mark_of(layer, home) for layer in layers]))
            is_patched |= _is_another_function(owner, name, layers, source)
        else:
            fixed.append((name, origin, value.__qualname__ if issubclass(kind, type) else kind.__qualname__))
    return Summary(tuple(names.values()), digest_of(ascii(fixed).encode()), changeable, is_patched)


def _source_of(module: str) -> str:
    """Only transformers' own is compared with what it holds."""
    file = getattr(sys.modules.get(module), "__file__", None)
    return "".join(linecache.getlines(file)) if file and module.startswith("transformers.") else ""


def _globals_used_in(module: str, names: Mapping[str, Any]) -> set[str]:
    classes = [
        value for value in names.values() if issubclass(type(value), type) and value.__module__ == module
    ]
    members = [*names.values(), *(member for kind in classes for member in vars(kind).values())]
    layers = [layer for member in members for layer in _code.layers_of(member)]
    return {
        name
        for layer in layers
        if _code.module_of(layer) == module
        for name in _code.read(layer.__code__).globals
    }


def _is_expected(module: str, source: str) -> bool:
    """A known library, or an installed package that the source imports."""
    if _code.is_library(module):
        return module != "unittest.mock"
    package = re.escape(module.partition(".")[0])
    return _code.is_installed(module) and bool(re.search(rf"(from|import) {package}\b", source))


def _is_another_number(name: str, value: Any, source: str) -> bool:
    if type(value) not in (int, float):
        return False
    written = re.findall(rf"\n{re.escape(name)} = (-?\d[\d_]*\.?\d*) *[#\n]", source)
    return len(written) == 1 and float(written[0]) != value


def _is_another_function(owner: Any, name: str, layers: list[types.FunctionType], source: str) -> bool:
    """Whether another of the libraries' functions is where the source defines one."""
    is_at_home = any(_code.module_of(layer) == _code.module_of(owner) for layer in layers)
    if is_at_home or not source:
        return False
    return f"\n{'    ' * isinstance(owner, type)}def {name}(" in source


def _mark_of(function: types.FunctionType, home: str) -> object:
    """Another library's function goes by its name and version, as it does everywhere else."""
    module = _code.module_of(function)
    if module.partition(".")[0] == home.partition(".")[0]:
        return _code.read(function.__code__).digest
    return module, function.__qualname__, _code.version_of(module)


def _is_data(value: object) -> bool:
    return isinstance(value, list | tuple | dict | set | enum.Enum | np.ndarray) or hasattr(
        type(value), "__dataclass_fields__"
    )
