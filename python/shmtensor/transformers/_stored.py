"""A processor's result as an object in the pool, and back, with its exact types. Nothing is pickled."""

import json
import sys
from typing import Any

import numpy as np
from transformers.feature_extraction_utils import BatchFeature
from transformers.video_utils import VideoMetadata

from .._objects import Object

_TREE = "tree"  # the tensor that holds the nesting as JSON, where each node is [tag, ...] or a plain value
_RECORDS = (BatchFeature, VideoMetadata)  # whose attributes are all of their state
_SEQUENCES = {"list": list, "tuple": tuple}


class NotStorable(Exception):
    """The result could not be given back as it is."""


def tensors_of(result: Any) -> dict[str, Any]:
    tensors: dict[str, Any] = {}
    tree = json.dumps(_encode(result, tensors), separators=(",", ":"))
    return {**tensors, _TREE: np.frombuffer(tree.encode(), np.uint8)}


def result_of(stored: Object) -> Any:
    """Its tensors are copies, which the caller may change."""
    return _decode(json.loads(stored[_TREE].numpy().tobytes()), stored)


def _encode(value: Any, tensors: dict[str, Any]) -> Any:
    kind, torch = type(value), sys.modules.get("torch")
    if value is None or kind in (bool, int, float, str):
        return value
    if kind in (list, tuple) or (torch and kind is torch.Size):
        return [kind.__name__, *(_encode(item, tensors) for item in value)]
    if kind is dict:
        return ["dict", *(_encode(pair, tensors) for pair in value.items())]
    if isinstance(value, _RECORDS) and _record_named(kind.__module__, kind.__qualname__) is kind:
        return ["record", kind.__module__, kind.__qualname__, _encode(vars(value), tensors)]
    if isinstance(value, np.generic) and value.dtype.kind in "biuf" and value.itemsize <= 8:
        return ["scalar", value.dtype.char, value.item()]
    if kind is np.ndarray and value.dtype.kind in "biufc" and value.dtype.isnative:
        return ["array", *_add(value, value.strides, np.transpose, tensors)]
    is_dense = torch and kind is torch.Tensor and value.layout == torch.strided and not value.is_nested
    if torch and is_dense and value.is_cpu and not (value.requires_grad or value.is_quantized or vars(value)):
        return ["tensor", *_add(value, value.stride(), torch.permute, tensors)]
    raise NotStorable(f"the result holds a {kind.__name__}")


def _add(
    value: Any, strides: tuple[int, ...], permute: Any, tensors: dict[str, Any]
) -> tuple[str, list[int]]:
    """Gives the name, and the axes that undo its storing in the order of its memory."""
    long_axes = [axis for axis, length in enumerate(value.shape) if length > 1 and strides[axis] > 0]
    by_stride = iter(sorted(long_axes, key=lambda axis: -strides[axis]))
    order = [next(by_stride) if axis in long_axes else axis for axis in range(value.ndim)]
    name = str(len(tensors))
    tensors[name] = permute(value, order)
    return name, [order.index(axis) for axis in range(value.ndim)]


def _decode(node: Any, stored: Object) -> Any:
    if not isinstance(node, list):
        return node
    tag, *parts = node
    if tag in ("array", "tensor"):
        name, axes = parts
        copy = stored[name].numpy() if tag == "array" else stored[name].torch()
        if axes == sorted(axes):
            return copy
        return np.transpose(copy, axes) if isinstance(copy, np.ndarray) else copy.permute(axes)
    if tag == "scalar":
        return np.dtype(parts[0]).type(parts[1])
    if tag == "record":
        kind = _record_named(parts[0], parts[1])
        if kind is None:
            raise NotStorable(f"this process has no class {parts[1]}")
        record: Any = object.__new__(kind)
        vars(record).update(_decode(parts[2], stored))
        return record
    items = [_decode(part, stored) for part in parts]
    if tag == "Size":
        return sys.modules["torch"].Size(items)
    return dict(items) if tag == "dict" else _SEQUENCES[tag](items)


def _record_named(module: str, name: str) -> type | None:
    """It imports nothing, so what is in the pool cannot choose code to be run."""
    kind = vars(sys.modules[module]).get(name) if module in sys.modules else None
    return kind if isinstance(kind, type) and issubclass(kind, _RECORDS) else None
