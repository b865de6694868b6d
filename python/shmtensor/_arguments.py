"""Turns the public keyword arguments into what the native calls take."""

import json
import operator
import re
import reprlib
from collections.abc import Iterable, Mapping
from types import EllipsisType
from typing import Any, TypeAlias

import numpy as np

from . import _dtypes
from ._errors import InvalidArgument

PLACEMENTS = ("pool", "named", "cuda")
DEFAULT_TTL = 600.0
_MOST_LISTED_INDICES = 1 << 16  # more than a recipe can hold, so that a longer range is still refused
_MAX_META_BYTES = 1 << 20
_MAX_OPTIONS_BYTES = 16 << 20  # with a model's settings, of which not all is sent

Meta: TypeAlias = Mapping[str, Any] | None
# Seconds; None for no end; or `...`, the default, for as long as the writing process lives.
Ttl: TypeAlias = float | EllipsisType | None


def _plain(value: object) -> object:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise TypeError(f"it holds a {type(value).__name__}")


_ENCODER = json.JSONEncoder(allow_nan=False, ensure_ascii=False, separators=(",", ":"), default=_plain)


def _check_size(value: dict[str, Any], limit: int) -> None:
    """Counts a lower bound of the JSON's size, so that a huge value is refused before it is encoded."""
    pending: list[Any] = [value]
    room = limit
    while pending:
        item = pending.pop()
        if isinstance(item, str):
            room -= len(item)
        elif isinstance(item, np.ndarray):
            room -= 2 * item.size
        elif isinstance(item, (dict, list, tuple)) and (room := room - 2 * len(item)) >= 0:
            pending += [*item, *item.values()] if isinstance(item, dict) else item
        if room < 0:
            raise ValueError(f"it holds itself or is too large; the limit is {limit} bytes")


def _to_json(what: str, value: Mapping[str, Any], limit: int) -> str:
    try:
        _check_size(plain := dict(value.items()), limit)
        text = _ENCODER.encode(plain)
        text.encode()
    except (AttributeError, RecursionError, TypeError, ValueError) as error:
        raise InvalidArgument(f"{what} must be a dict that JSON can hold: {error}") from None
    return text


def meta_text(meta: Meta) -> str:
    return "" if meta is None else _to_json("meta", meta, _MAX_META_BYTES)


def bytes_of(size: str | int) -> int:
    """From a number, or a text such as "256M"."""
    parts = re.fullmatch(r"(\d+\.?\d*) *(?:([kmgt])i?)?b?", str(size).strip().lower())
    count = (
        int(float(parts[1]) * 1024 ** " kmgt".index(parts[2] or " ")) if parts and len(parts[1]) < 20 else 0
    )
    if not 0 < count < 1 << 63:
        raise InvalidArgument(f'{reprlib.repr(size)} is not a size, such as "256M"')
    return count


def named(tensors: Mapping[str, Any], path: tuple[str, ...] = ()) -> Iterable[tuple[str, Any]]:
    if not isinstance(tensors, dict | Mapping) or not all(isinstance(name, str) for name in tensors):
        where = f"in {'.'.join(path)!r}, " if path else ""
        raise InvalidArgument(where + 'tensors go in a dict by name, such as {"hidden": ...}')
    try:
        "".join(tensors).encode()
    except UnicodeEncodeError as error:
        raise InvalidArgument(f"a tensor's name is not text: {error}") from None
    return tensors.items()


def shape_of(shape: Iterable[int]) -> tuple[int, ...]:
    try:
        dimensions = tuple(map(operator.index, shape))
    except TypeError:
        raise InvalidArgument(f"{reprlib.repr(shape)} is not a shape, such as (700, 3584)") from None
    if any(abs(dimension) >> 63 for dimension in dimensions):
        raise InvalidArgument(f"the shape {dimensions} is too large")
    return dimensions


def specs_of(tensors: Mapping[str, Any]) -> list[tuple[str, int, tuple[int, ...]]]:
    return [_spec_of(name, spec) for name, spec in named(tensors)]


def _spec_of(name: str, spec: Any) -> tuple[str, int, tuple[int, ...]]:
    if not isinstance(spec, tuple | list) or len(spec) != 2:
        raise InvalidArgument(f'{name!r} needs a shape and a type, such as ((700, 3584), "bfloat16")')
    shape = shape_of(spec[0])
    return name, _dtypes.number_of(spec[1]), shape


def _listed(indices: Any) -> Any:
    if isinstance(indices, range | list | tuple):
        return list(indices[:_MOST_LISTED_INDICES])
    if getattr(indices, "ndim", 0) == 1:
        indices = indices[:_MOST_LISTED_INDICES]
    return indices.tolist() if hasattr(indices, "tolist") else indices


def recipe_of(options: dict[str, Any]) -> str:
    """It may change `options`."""
    if (indices := options.get("indices")) is not None:
        options["indices"] = _listed(indices)
    if options.get("dtype") is not None:
        options["dtype"] = _dtypes.NAMES[_dtypes.number_of(options["dtype"])]
    return _to_json("the options", options, _MAX_OPTIONS_BYTES)
