"""Flattens a tensor, or dicts, lists and tuples of them, for a put, and rebuilds that from an object."""

import json
from collections.abc import Callable, Mapping
from typing import Any

from . import _arguments, _native, _sources
from ._errors import InvalidArgument

_MAX_DEPTH = 60  # under the daemon's limit for JSON, with room for the object around it


def prepare(tensors: Any, meta: _arguments.Meta) -> _native.Content:
    """It notes the current CUDA stream, so it must run on the thread that made the tensors."""
    if tensors is None and meta is None:
        raise InvalidArgument("there is nothing to put: give tensors, or meta")
    sources: list[_sources.Source] = []
    tree = {} if tensors is None else _flatten(tensors, (), sources)
    is_flat = isinstance(tree, dict) and all(isinstance(value, str) for value in tree.values())
    nesting = "" if is_flat else json.dumps({"value": tree}, ensure_ascii=False, separators=(",", ":"))
    streams = [(source.device, source.stream) for source in sources if source.on_device]
    device, stream = streams[0] if streams else (0, 0)
    return _native.Content(sources, nesting, device, stream if len(set(streams)) == 1 else 0)


def _flatten(value: Any, path: tuple[str, ...], sources: list[_sources.Source]) -> Any:
    """Returns the value with each tensor replaced by its name, which is its path."""
    if len(path) > _MAX_DEPTH:
        raise InvalidArgument(f"{'.'.join(path[:3])!r} nests deeper than {_MAX_DEPTH}, or holds itself")
    if value is None:
        return None
    if isinstance(value, dict | Mapping):
        items = _arguments.named(value, path)
        return {
            name: _flatten(item, (*path, name), sources)
            for name, item in items
            if not _is_kv_cache(name, item)
        }
    if isinstance(value, list | tuple):
        return [
            None if _is_kv_cache("", item) else _flatten(item, (*path, str(index)), sources)
            for index, item in enumerate(value)
        ]
    sources.append(_sources.source_of(".".join(path) if path else "tensor", value))
    return sources[-1].name


def _is_kv_cache(name: str, value: object) -> bool:
    if name == "past_key_values" and isinstance(value, list | tuple):
        return True
    return any(
        kind.__name__ == "Cache" and kind.__module__.startswith("transformers.")
        for kind in type(value).__mro__
    )


def rebuild(nesting: str, names: list[str], convert: Callable[[str], Any]) -> Any:
    """What was put, with dicts and lists for its containers, and `convert` of each tensor's name."""
    return _build(json.loads(nesting).get("value") if nesting else {name: name for name in names}, convert)


# Not nested in rebuild(): a closure that calls itself is a cycle, which would keep the lease until collected.
def _build(node: Any, convert: Callable[[str], Any]) -> Any:
    if isinstance(node, dict):
        return {name: _build(item, convert) for name, item in node.items()}
    if isinstance(node, list):
        return [_build(item, convert) for item in node]
    return None if node is None else convert(node)
