"""A call's result as an object in the pool, and back, with its exact types. Nothing is pickled."""

import collections
import dataclasses
import enum
import functools
import importlib
import json
import pathlib
import sys
import types
from typing import Any

import numpy as np

from . import _accelerators, _native
from ._objects import Object

_TREE = "tree"  # the tensor that holds the nesting as JSON, where each node is [tag, ...] or a plain value
_SEQUENCES = {kind.__name__: kind for kind in (list, tuple, set, frozenset)}
_MAPPINGS = {kind.__name__: kind for kind in (dict, collections.OrderedDict)}
# Classes of transformers whose attributes are all of their state, as a dataclass's are.
_RECORD_BASES = frozenset({"BatchEncoding", "BatchFeature", "Cache", "CacheLayerMixin", "VideoMetadata"})


class NotStorable(Exception):
    """The result could not be given back as it is."""


def tensors_of(result: Any, *, on_devices: bool = False) -> dict[str, Any]:
    tensors: dict[str, Any] = {}
    try:
        tree = json.dumps(_encode(result, tensors), separators=(",", ":"))
    except RecursionError:
        raise NotStorable("the result holds itself") from None
    if not on_devices and not all(getattr(tensor, "is_cpu", True) for tensor in tensors.values()):
        raise NotStorable("the result is not on the CPU")
    return {**tensors, _TREE: np.frombuffer(tree.encode(), np.uint8)}


def result_of(stored: Object) -> Any:
    """Its tensors are copies, which the caller may change."""
    return _decode(json.loads(stored[_TREE].numpy(copy=False).tobytes()), stored)


def _encode(value: Any, tensors: dict[str, Any]) -> Any:
    kind = type(value)
    if value is None or kind in (bool, int, float, str):
        return value
    if kind in _SEQUENCES.values():
        return [kind.__name__, *(_encode(item, tensors) for item in value)]
    if kind in _MAPPINGS.values():
        return [kind.__name__, *(_encode(pair, tensors) for pair in value.items())]
    if kind is bytes:
        return ["bytes", _encode(np.frombuffer(value, np.uint8), tensors)]
    if kind is complex:
        return ["complex", value.real, value.imag]
    if kind is pathlib.PosixPath:
        return ["path", str(value)]
    if kind is np.str_:
        return ["text", str(value)]
    if isinstance(value, np.generic) and value.dtype.kind in "biuf" and value.itemsize <= 8:
        return ["scalar", value.dtype.char, value.item()]
    if kind is np.ndarray and value.dtype.name in _native.dtypes and value.dtype.isnative:
        return ["array", *_add(value, value.strides, np.transpose, tensors)]
    if kind is getattr(sys.modules.get("PIL.Image"), "Image", None):
        palette = value.palette and (value.getpalette(value.palette.mode), value.palette.mode)
        return ["image", _encode((value.mode, value.size, value.tobytes(), palette, value.info), tensors)]
    if kind is getattr(sys.modules.get("tokenizers"), "Encoding", None):
        return ["encoding", value.__getstate__().decode()]  # which is JSON
    if (torch := sys.modules.get("torch")) and (node := _encode_torch(torch, value, tensors)):
        return node
    return _encode_record(value, tensors)


def _encode_torch(torch: Any, value: Any, tensors: dict[str, Any]) -> list[Any] | None:
    kind: type = type(value)
    if kind is torch.Size:
        return ["Size", *value]
    if kind is torch.dtype:
        return ["dtype", str(value).removeprefix("torch.")]
    if kind is torch.device:
        return ["device", _accelerators.name_of(value), value.index is not None]
    if not isinstance(value, torch.Tensor):
        return None
    if value.requires_grad:
        raise NotStorable("the result requires a gradient (compute it under torch.no_grad(), or detach it)")
    if _is_record(kind):
        plain = value.as_subclass(torch.Tensor)
        return ["record", kind.__module__, kind.__qualname__, *_encode([vars(value), plain], tensors)[1:]]
    is_dense = value.layout == torch.strided and not (value.is_nested or value.is_quantized or value.is_meta)
    is_known = str(value.dtype).removeprefix("torch.") in _native.dtypes
    if kind is not torch.Tensor or not is_dense or not is_known or vars(value):
        raise NotStorable(
            f"the result holds a {kind.__name__} of {value.dtype} that is no plain, dense tensor"
        )
    return [
        "tensor",
        *_add(value, value.stride(), torch.permute, tensors),
        _accelerators.name_of(value.device),
    ]


def _encode_record(value: Any, tensors: dict[str, Any]) -> list[Any]:
    kind = value if isinstance(value, type) else type(value)
    name = ["__main__" if kind.__module__ == "__mp_main__" else kind.__module__, kind.__qualname__]
    if not _is_record(kind):
        raise NotStorable(f"the result holds a {kind.__name__}, which is no tensor, plain value or container")
    if _record_named(*name) is not kind:
        raise NotStorable(
            f"the result holds a {kind.__qualname__}, which its module does not have by that name"
        )
    if value is kind:
        return ["class", *name]
    if isinstance(value, enum.Enum):
        return ["member", *name, _encode(value.value, tensors)]
    state = dict(getattr(value, "__dict__", {}))
    if dataclasses.is_dataclass(kind):  # which may have slots
        fields = [field.name for field in dataclasses.fields(kind)]
        state |= {field: getattr(value, field) for field in fields if hasattr(value, field)}
    if isinstance(value, dict):  # a model's output has its tensors as attributes and as items
        items: Any = [
            (key,) if key in state and state[key] is item else (key, item) for key, item in value.items()
        ]
    else:
        items = list(value) if isinstance(value, tuple) else []
    return ["record", *name, _encode(state, tensors), _encode(items, tensors)]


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
        name, axes, *device = parts
        copy = stored[name].torch(device=device[0]) if device else stored[name].numpy()
        if axes == sorted(axes):
            return copy
        return np.transpose(copy, axes) if isinstance(copy, np.ndarray) else copy.permute(axes)
    items = [_decode(part, stored) for part in parts]
    if make := _SEQUENCES.get(tag) or _MAPPINGS.get(tag):
        return make(items)
    if tag in ("class", "member", "record"):
        return _decode_record(tag, *items)
    if tag in ("Size", "dtype", "device"):
        return _decode_torch(tag, items)
    if tag == "scalar":
        return np.dtype(items[0]).type(items[1])
    return _MAKERS[tag](*items)


def _image_of(parts: Any) -> Any:
    mode, size, pixels, palette, info = parts
    image = importlib.import_module("PIL.Image").frombytes(mode, size, pixels)
    if palette:
        image.putpalette(*palette)
    image.info = info
    return image


def _encoding_of(state: str) -> Any:
    encoding = importlib.import_module("tokenizers").Encoding()
    encoding.__setstate__(state.encode())
    return encoding


_MAKERS: dict[str, Any] = {"bytes": bytes, "complex": complex, "path": pathlib.Path, "text": np.str_}
_MAKERS |= {"image": _image_of, "encoding": _encoding_of}


def _decode_torch(tag: str, items: list[Any]) -> Any:
    import torch

    if tag == "Size":
        return torch.Size(items)
    if tag == "dtype":
        return vars(torch)[items[0]]
    device = torch.device(items[0])
    has_lost_index = items[1] and device.index is None
    return torch.device(device.type, _accelerators.current_index(device.type)) if has_lost_index else device


def _decode_record(tag: str, module: str, name: str, *parts: Any) -> Any:
    kind = _record_named(module, name)
    if kind is None or (tag == "member") != (issubclass(kind, enum.Enum) and tag != "class"):
        raise NotStorable(f"this process has no class {name}")
    if tag != "record":
        return kind if tag == "class" else kind(parts[0])
    state, items = parts
    if hasattr(kind, "as_subclass"):
        tensor = items.as_subclass(kind)
        vars(tensor).update(state)
        return tensor
    if issubclass(kind, tuple):
        return tuple.__new__(kind, items) if hasattr(kind, "_fields") else kind(items)
    base = next(base for base in kind.__mro__ if base in (*_MAPPINGS.values(), types.SimpleNamespace, object))
    record = base.__new__(kind)
    for attribute, value in state.items():
        if type(getattr(kind, attribute, None)) is types.MemberDescriptorType:
            object.__setattr__(record, attribute, value)
        else:
            vars(record)[attribute] = value
    for key, *item in items:
        base.__setitem__(record, key, item[0] if item else state[key])
    return record


@functools.lru_cache
def _is_record(kind: type) -> bool:
    if issubclass(kind, tuple):  # a named one, or what torch.max gives
        return hasattr(kind, "_fields") or kind.__module__ == "torch.return_types"
    if kind is types.SimpleNamespace or issubclass(kind, enum.Enum):
        return True
    if kind.__module__.startswith("torchvision.tv_tensors.") and hasattr(kind, "as_subclass"):
        return True
    return (dataclasses.is_dataclass(kind) and not issubclass(kind, list | set)) or any(
        base.__name__ in _RECORD_BASES and base.__module__.startswith("transformers.")
        for base in kind.__mro__
    )


def _record_named(module: str, name: str) -> Any:
    """It imports nothing, so what is in the pool cannot choose code to be run."""
    found: Any = sys.modules.get(module)
    for part in name.split("."):
        found = getattr(found, "__dict__", {}).get(part)
    return found if isinstance(found, type) and _is_record(found) else None
