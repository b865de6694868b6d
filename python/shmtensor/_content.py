"""Flattens a tensor, or dicts, lists and tuples of them, for a put, and rebuilds that from an object."""

import dataclasses
import json
from collections.abc import Callable, Mapping
from typing import Any

from . import _arguments, _kv_cache, _native, _sources
from ._errors import InvalidArgument

_MAX_DEPTH = 60  # under the daemon's limit for JSON, with room for the object around it
_MAX_TENSORS = 1024
_MAX_NESTING_BYTES = 512 << 10


def prepare(tensors: Any, meta: _arguments.Meta) -> _native.Content:
    """It notes the current CUDA stream, so it must run on the thread that made the tensors."""
    if tensors is None and meta is None:
        raise InvalidArgument("there is nothing to put: give tensors, or meta")
    leaves = _Leaves()
    tree = {} if tensors is None else leaves.flatten(tensors, ())
    sources = [_sources.source_of(name, tensor) for name, tensor in leaves.named]  # this may copy them
    is_flat = isinstance(tree, dict) and all(isinstance(value, str) for value in tree.values())
    nesting = "" if is_flat else json.dumps({"value": tree}, ensure_ascii=False, separators=(",", ":"))
    streams = [(source.device, source.stream) for source in sources if source.on_device]
    device, stream = streams[0] if streams else (0, 0)
    return _native.Content(sources, nesting, device, stream if len(set(streams)) == 1 else 0)


class _Leaves:
    """Collects the tensors in a value. It stops at a limit, since shared parts can make a value huge."""

    def __init__(self) -> None:
        self.named: list[tuple[str, Any]] = []
        self._least_bytes = 0  # of the nesting as JSON

    def flatten(self, value: Any, path: tuple[str, ...]) -> Any:
        """Returns the value with each tensor replaced by its name, which is its path."""
        if len(path) > _MAX_DEPTH:
            raise InvalidArgument(f"{'.'.join(path[:3])!r} nests deeper than {_MAX_DEPTH}, or holds itself")
        if value is None:
            return None
        if isinstance(value, dict | Mapping):
            if type(value) is not dict and dataclasses.is_dataclass(value):
                value = _items_of_output(value)
            items = _arguments.named(value, path)
            self._add_nesting(2 * len(value) + sum(map(len, value)))
            return {name: self.flatten(item, (*path, name)) for name, item in items}
        if isinstance(value, list | tuple):
            self._add_nesting(2 * len(value))
            return [self.flatten(item, (*path, str(index))) for index, item in enumerate(value)]
        if _kv_cache.is_cache(value):
            return self.flatten(_kv_cache.layers_of(value, path), path)
        if len(self.named) == _MAX_TENSORS:
            raise InvalidArgument(
                f"an object has up to {_MAX_TENSORS} tensors, and there are more, from {'.'.join(path)!r} on"
            )
        self.named.append((".".join(path) if path else "tensor", value))
        return self.named[-1][0]

    def _add_nesting(self, least_bytes: int) -> None:
        self._least_bytes += least_bytes
        if self._least_bytes > _MAX_NESTING_BYTES:
            raise InvalidArgument(
                f"the nesting has more bytes as JSON than the limit of {_MAX_NESTING_BYTES}"
            )


def _items_of_output(output: Any) -> dict[str, Any]:
    """A model's output is a mapping, but what is assigned to it later may be an attribute only."""
    attributes = getattr(output, "__dict__", {}).items()
    items = {
        **output,
        **{name: item for name, item in attributes if item is not None and not name.startswith("_")},
    }
    if "past_key_values" in items or not _kv_cache.is_cache(items.get("cache")):
        return items
    # Newer releases of transformers call it "cache". A reader need not know which one the writer has.
    return {"past_key_values" if name == "cache" else name: item for name, item in items.items()}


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
