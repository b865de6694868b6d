"""Putting our modules in the place of another package's."""

import contextlib
import importlib.metadata
import importlib.util
import pathlib
import re
import sys
import warnings
from collections.abc import Iterator
from types import FunctionType, ModuleType
from typing import Any

from ..transformers._fallback import FallbackWarning


def second_instance(module: ModuleType, name: str) -> ModuleType:
    """The same code with globals of its own. `name` must be as deep in the package, for its imports."""
    spec = importlib.util.spec_from_file_location(name, module.__file__)
    assert spec and spec.loader
    twin = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(twin)
    return twin


def install(package: str, release: str, modules: dict[str, ModuleType]) -> None:
    """`modules` are ours, by their path below the package."""
    try:
        found = importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        found = release
        sys.meta_path.append(_Release(package, release))
    if found != release:
        # Releases differ in their arguments, settings and sizes, and a framework relies on its own.
        message = (
            f"shmtensor leaves {package} {found} in place, as it follows {release} (install that release)"
        )
        warnings.warn(message, FallbackWarning, stacklevel=3)
        return
    ours = {package + path: module for path, module in modules.items()}
    imported = [
        (sys.modules[name], new) for name, new in ours.items() if sys.modules.get(name) not in (None, new)
    ]
    sys.modules.update(ours)
    if imported:
        _take_over(package, imported)


def _take_over(package: str, pairs: list[tuple[ModuleType, ModuleType]]) -> None:
    """From the original's modules, which others may have changed, and imported from."""
    successors: dict[int, Any] = {id(old): new for old, new in pairs}
    for old, new in pairs:
        for name, value in vars(old).items():
            if _is_own_function(value, package) and hasattr(new, name):
                successors[id(value)] = getattr(new, name)

    def carried(value: Any) -> Any:
        """A function that was put around one of the original's is then around ours."""
        for cell in value.__closure__ or () if isinstance(value, FunctionType) else ():
            with contextlib.suppress(KeyError, ValueError):  # a cell can be empty
                cell.cell_contents = successors[id(cell.cell_contents)]
        return successors.get(id(value), value)

    for old, new in pairs:
        for name, value in list(vars(old).items()):
            if name == "VIDEO_READER_BACKENDS":
                value.update({reader: carried(function) for reader, function in value.items()})
            if _is_taken_over(name, value, new, package):
                setattr(new, name, carried(value))
    for module in list(sys.modules.values()) + [old for old, _ in pairs]:
        # Not vars(), which makes a lazy module load.
        names = object.__getattribute__(module, "__dict__") if isinstance(module, ModuleType) else {}
        names.update(
            {name: successors[id(value)] for name, value in list(names.items()) if id(value) in successors}
        )
    for old, new in pairs:
        _forward_changes(old, new)


def _is_own_function(value: Any, package: str) -> bool:
    """By its globals, since functools.wraps gives a wrapper the module of what it wraps."""
    function = value.__wrapped__ if hasattr(value, "cache_clear") else value
    return isinstance(function, FunctionType) and function.__globals__["__name__"].split(".")[0] == package


def _is_taken_over(name: str, value: Any, new: ModuleType, package: str) -> bool:
    """Settings, marks such as "already patched", and functions that somebody has replaced."""
    if name.startswith("__") or _is_own_function(value, package):
        return False
    if isinstance(value, int | float | str | dict | None):
        return True
    return callable(value) and _is_own_function(getattr(new, name, None), "shmtensor")


def _forward_changes(old: ModuleType, new: ModuleType) -> None:
    """For those who still hold the old module."""

    class Replaced(ModuleType):
        def __setattr__(self, name: str, value: Any) -> None:
            super().__setattr__(name, value)
            setattr(new, name, value)

    old.__class__ = Replaced


class _Release(importlib.metadata.Distribution):
    """Answers a framework that asks for the version of a package which is not installed."""

    def __init__(self, package: str, release: str) -> None:
        self._package, self._text = package, f"Metadata-Version: 2.1\nName: {package}\nVersion: {release}\n"

    def read_text(self, filename: str) -> str | None:
        return self._text if filename == "METADATA" else None

    def locate_file(self, path: Any) -> Any:
        return pathlib.Path(path)

    def find_spec(self, *arguments: Any) -> None:
        return None

    def find_distributions(self, context: Any = None) -> Iterator["_Release"]:
        if re.sub("[-.]", "_", getattr(context, "name", None) or "").lower() == self._package:
            yield self
