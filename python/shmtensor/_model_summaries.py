"""What tells one model or tokenizer from another, kept for as long as it is not seen to change."""

import contextlib
import enum
import json
import sys
import weakref
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from . import _accelerators, _code
from ._digest import digest_of

_SAMPLED_VALUES = 256
_MOST_COMPARED = 256  # items of one setting; a longer one is a table, which is read once
_HOOKS = ("_forward_hooks", "_forward_pre_hooks")
_PARTS = ("_modules", "_parameters", "_buffers")
# Notes that calls leave, and that change no result.
_IGNORED = ("cache", "deprecation_warnings", "_is_hf_initialized", "_output_capturing_hooks_installed")


class Summary:
    """Of the attributes of some objects. Comparing those with copies is far quicker than reading them."""

    def __init__(self, owners: list[Any], tensors: list[Any], more: object = None) -> None:
        self._owners = [weakref.ref(owner) for owner in owners]
        self._copies = [{name: _copy(name, value) for name, value in vars(owner).items()} for owner in owners]
        self._tensors = [tensor for tensor in tensors if _has_version(tensor)]
        self._stamps = _stamps_of(self._tensors)
        classes = dict.fromkeys(map(type, owners))
        self.other_classes = [kind for kind in classes if not _code.is_library(kind.__module__)]
        self.requires_grad = any(tensor.requires_grad for tensor in tensors)
        self.devices = list(dict.fromkeys(tensor.device for tensor in tensors))
        self.more = more
        self._loose: list[tuple[int, str]] = []
        settings = [self._settings(place, owner) for place, owner in enumerate(owners)]
        self.digest = digest_of(ascii((settings, [*map(sample_of, tensors)], more)).encode())

    def is_current(self) -> bool:
        try:
            attributes = [owner().__dict__ for owner in self._owners]
            return attributes == self._copies and _stamps_of(self._tensors) == self._stamps
        except (AttributeError, RuntimeError, TypeError, ValueError):  # a part has gone, or is another tensor
            return False

    def loose_values(self) -> list[Any]:
        """Functions and other objects among the attributes, which may be the user's own."""
        values = [vars(self._owners[place]())[name] for place, name in self._loose]
        return [item for value in values for item in (value.values() if isinstance(value, dict) else [value])]

    def _settings(self, place: int, owner: Any) -> object:
        found: list[object] = [_name_of(type(owner))]
        for name, value in sorted(vars(owner).items()):
            if name in _PARTS:
                found.append(list(value.keys()))
            elif name not in _IGNORED and (name not in _HOOKS or value):
                loose: list[Any] = []
                described = _describe(value, loose)
                self._loose += [(place, name)] if loose else []
                found += [] if name in _HOOKS else [(name, described)]
        return found


_summaries: weakref.WeakKeyDictionary[Any, Summary] = weakref.WeakKeyDictionary()


def is_model(value: object) -> bool:
    module = getattr(sys.modules.get("torch.nn"), "Module", None)
    if module is None or not isinstance(value, module):
        return False
    return value in _summaries or next(value.parameters(), None) is not None


def is_tokenizer(value: object) -> bool:
    base = getattr(sys.modules.get("transformers.tokenization_utils_base"), "PreTrainedTokenizerBase", ())
    return isinstance(value, base)


def of_model(model: Any) -> Summary:
    def summarise() -> Summary:
        modules = list(model.modules())
        attributes = [value for module in modules for value in vars(module).values()]
        configs = {id(value): value for value in attributes if _is_config(value)}
        return Summary([*modules, *configs.values()], [*model.parameters(), *model.buffers()])

    return _kept(model, summarise)


def of_tokenizer(tokenizer: Any) -> Summary:
    """Each call sets the padding and the truncation of its back end, so those do not count."""
    backend = vars(tokenizer).get("_tokenizer")
    steps = ("normalizer", "pre_tokenizer", "post_processor", "decoder")
    added = backend.get_added_tokens_decoder() if hasattr(backend, "to_str") else None
    now = (len(tokenizer), repr(added), [repr(getattr(backend, step, None)) for step in steps])

    def summarise() -> Summary:
        if hasattr(backend, "to_str"):
            content = json.loads(backend.to_str()) | {"padding": None, "truncation": None}
        else:
            content = sorted(tokenizer.get_vocab().items())
        summary = Summary([tokenizer], [], digest_of(json.dumps(content).encode()))
        summary.more = now
        return summary

    return _kept(tokenizer, summarise, now)


def _kept(owner: Any, summarise: Callable[[], Summary], more: object = None) -> Summary:
    summary = _summaries.get(owner)
    if summary is None or summary.more != more or not summary.is_current():
        summary = _summaries[owner] = summarise()
    return summary


def sample_of(tensor: Any) -> object:
    """Of a tensor or an array: its form, and values from all over it if they can be read here."""
    count, values = int(np.prod(tensor.shape)), None
    places = np.linspace(0, count - 1, min(count, _SAMPLED_VALUES)).astype(np.int64)
    index = np.unravel_index(places, tensor.shape) if count and tensor.ndim else ()
    if isinstance(tensor, np.ndarray):
        values = tensor[index].tolist()
    elif not hasattr(tensor, "device_mesh"):  # where indexing would wait for the other ranks
        with contextlib.suppress(RuntimeError, TypeError):  # it is offloaded, sparse or packed
            values = tensor.detach()[index].tolist()
    return str(tensor.dtype), tuple(tensor.shape), values


def _name_of(kind: type) -> object:
    is_known = _code.is_library(kind.__module__)
    return kind.__qualname__, is_known and (kind.__module__, _code.version_of(kind.__module__))


def _has_version(tensor: Any) -> bool:
    try:
        _stamps_of([tensor])
    except RuntimeError:  # it was made in inference mode, or wraps other tensors
        return False
    return True


def _stamps_of(tensors: list[Any]) -> list[tuple[int, int, bool]]:
    return [(tensor._version, tensor.data_ptr(), tensor.requires_grad) for tensor in tensors]


def _is_config(value: object) -> bool:
    kinds = type(value).__mro__
    return any(kind.__module__ == "transformers.configuration_utils" for kind in kinds)


class _Same:
    """Equals one object without keeping it, since it may lead back to the model and keep that for good."""

    def __init__(self, value: object) -> None:
        self._id = id(value)

    def __eq__(self, other: object) -> bool:
        return id(other) == self._id


def _copy(name: str, value: Any) -> Any:
    if type(value) in _code.SCALARS or _is_config(value):
        return value
    if isinstance(value, dict) and (name in _PARTS or len(value) <= _MOST_COMPARED):
        if not value and name.endswith(("_hooks", "_kwargs", "_called")) and name not in _HOOKS:
            return value  # of which each module has ten
        return {key: item if name in _PARTS else _copy("", item) for key, item in value.items()}
    if type(value) in (list, tuple) and len(value) <= _MOST_COMPARED:
        return type(value)(_copy("", item) for item in value)
    return set(value) if type(value) is set else _Same(value)


def _describe(value: Any, loose: list[Any], depth: int = 8) -> object:
    def each(items: Iterable[Any]) -> list[object]:
        return [_describe(item, loose, depth - 1) for item in items] if depth else []

    if type(value) in _code.SCALARS:  # where it was loaded from differs between nodes
        return None if isinstance(value, str) and value.startswith("/") else value
    if isinstance(value, dict):
        return each(value.items())
    if isinstance(value, list | tuple):
        return each(value)
    if isinstance(value, set | frozenset):
        return sorted(map(ascii, each(value)))
    kind = type(value)
    if kind.__name__ == "device":
        return _accelerators.name_of(value)
    if isinstance(value, enum.Enum) or kind.__name__ in ("AddedToken", "dtype"):
        return repr(value)
    if _is_config(value):
        return each(sorted(vars(value).items()))
    loose.append(value)
    return kind.__qualname__
