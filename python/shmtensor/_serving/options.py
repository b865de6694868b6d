"""The options that the plug-in's parts share. A wrong one stops the server at its start."""

from __future__ import annotations

import math
import re
import reprlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from .._errors import InvalidArgument

COMMON = ("socket", "ttl", "timeout", "placement")


@dataclass(frozen=True)
class Options:
    socket: str | None = None
    ttl: float | None = None
    timeout: float | None = None
    placement: str = "pool"
    node: str | None = None

    def updated(self, given: Mapping[str, Any], known: tuple[str, ...] = ()) -> Options:
        known = known or COMMON
        for name, value in given.items():
            if name not in known:
                raise InvalidArgument(
                    f"shmtensor has no option {reprlib.repr(name)} here, only {', '.join(known)}"
                )
            if name in _RULES and not _RULES[name][1](value):
                raise InvalidArgument(
                    f"shmtensor's option {name} must be {_RULES[name][0]}, and is {reprlib.repr(value)}"
                )
        return replace(self, **{name: value for name, value in given.items() if name in _RULES})


def _is_seconds(value: Any) -> bool:
    return type(value) in (int, float) and 0 <= value < math.inf


_RULES: dict[str, tuple[str, Any]] = {
    "socket": ("a path", lambda value: value is None or isinstance(value, str)),
    "ttl": ("seconds above 0, or null", lambda value: value is None or (_is_seconds(value) and value > 0)),
    "node": (
        '"HOST:PORT", or null',
        lambda value: value is None or (isinstance(value, str) and re.fullmatch(r"\S+:[0-9]+", value)),
    ),
    "timeout": ("seconds", _is_seconds),
    "placement": (
        '"pool", "named", "cuda" or "cuda:N"',
        lambda value: isinstance(value, str) and re.fullmatch(r"pool|named|cuda(:[0-9]+)?", value),
    ),
}
