"""The inner names that a plug-in borrows from another program: whether they are there, and hooks on them."""

import dis
import functools
import inspect
import logging
import pkgutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import ModuleType
from typing import Any


@dataclass(frozen=True)
class Borrowed:
    """What one part of a plug-in needs.

    A name is "module:function" or "module:Class.attribute", where the class's methods may be the ones that
    set the attribute. "module:Class.method(a, b)" also needs parameters of those names, in that order.
    """

    logger: logging.Logger
    consequence: str
    names: tuple[str, ...]

    @functools.cached_property
    def missing(self) -> list[str]:
        return [name for name in self.names if not exists(name)]

    @functools.cached_property
    def is_there(self) -> bool:
        """Warns, once, if it is not."""
        self.warn_if_missing()
        return not self.missing

    def warn_if_missing(self) -> None:
        if self.missing:
            self.logger.warning(
                "shmtensor: %s: this untested release has no %s", self.consequence, ", ".join(self.missing)
            )


def exists(name: str) -> bool:
    path, _, parameters = name.partition("(")
    try:
        found = pkgutil.resolve_name(path)
    except (ImportError, AttributeError):
        return not parameters and _is_set_on_instances(path)
    if not parameters:
        return True
    wanted = parameters.removesuffix(")").split(", ")
    return callable(found) and [n for n in inspect.signature(found).parameters if n in wanted] == wanted


def _is_set_on_instances(path: str) -> bool:
    owner_path, _, attribute = path.rpartition(".")
    try:
        owner = pkgutil.resolve_name(owner_path)
    except (ImportError, AttributeError, ValueError):
        return False
    return inspect.isclass(owner) and attribute in _attributes_set_by(owner)


def _attributes_set_by(owner: type[Any]) -> Iterator[str]:
    for base in owner.__mro__:
        yield from inspect.get_annotations(base)
        for method in filter(inspect.isfunction, vars(base).values()):
            steps = dis.get_instructions(inspect.unwrap(method))
            yield from (step.argval for step in steps if step.opname == "STORE_ATTR")


def around(owner: type[Any] | ModuleType, name: str) -> Callable[[Callable[..., Any]], None]:
    """Decorates a function that replaces a method. It gets the original first, and then its arguments."""

    def replace(wrapper: Callable[..., Any]) -> None:
        original = getattr(owner, name)

        @functools.wraps(original)
        def method(*arguments: Any, **keywords: Any) -> Any:
            return wrapper(original, *arguments, **keywords)

        is_static = isinstance(inspect.getattr_static(owner, name), staticmethod)
        setattr(owner, name, staticmethod(method) if is_static else method)

    return replace
