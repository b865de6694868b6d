"""The KV caches of transformers as plain lists. It is not imported here: its classes are known by name."""

import itertools
from collections.abc import Mapping
from typing import Any, NoReturn

from ._errors import InvalidArgument

_HALVES = ("self_attention_cache", "cross_attention_cache")
_OLD_LISTS = ("key_cache", "value_cache")  # of transformers before 4.54
_SEARCHED_DEPTH = 4


def is_cache(value: object) -> bool:
    return any(
        kind.__name__ == "Cache" and kind.__module__.startswith("transformers.")
        for kind in type(value).__mro__
    )


def layers_of(cache: Any, path: tuple[str, ...]) -> list[list[Any]]:
    """[keys, values] for each layer. An encoder-decoder's has those of its cross-attention after them."""
    parts = vars(cache)
    if _HALVES[0] in parts:
        _refuse_other_state(cache, path, _HALVES)
        halves = (layers_of(parts[name], (*path, name)) for name in _HALVES)
        return [own + cross for own, cross in itertools.zip_longest(*halves, fillvalue=[None, None])]
    if "layers" in parts:
        _refuse_other_state(cache, path, ("layers",))
        return [_pair_of(layer, (*path, str(index))) for index, layer in enumerate(cache.layers)]
    if all(name in parts for name in _OLD_LISTS):
        _refuse_other_state(cache, path, _OLD_LISTS)
        return [list(pair) for pair in zip(cache.key_cache, cache.value_cache, strict=True)]
    _refuse(path, f"a {type(cache).__name__}, which has no keys and values by layer")


def _pair_of(layer: Any, path: tuple[str, ...]) -> list[Any]:
    _refuse_other_state(layer, path, ("keys", "values"))
    pair: list[Any] = [getattr(layer, name, None) for name in ("keys", "values")]
    if pair[0] is None or not hasattr(layer, "max_cache_len"):
        return pair
    tokens = int(layer.get_seq_length())  # the rest of a static layer is room for later ones
    return [tensor[..., :tokens, :] for tensor in pair]


def _refuse_other_state(holder: object, path: tuple[str, ...], stored: tuple[str, ...]) -> None:
    for name, value in vars(holder).items():
        if name not in stored and _holds_state(value, _SEARCHED_DEPTH):
            _refuse((*path, name), f"state of a {type(holder).__name__} other than plain keys and values")


def _holds_state(value: Any, depth: int) -> bool:
    """A scalar is no state: it counts tokens, or is a window's length."""
    if isinstance(shape := getattr(value, "shape", None), tuple):
        return len(shape) > 0 and 0 not in shape
    if depth == 0 or isinstance(value, type):
        return False
    if not isinstance(value, list | tuple):
        value = (value if isinstance(value, Mapping) else getattr(value, "__dict__", {})).values()
    return any(_holds_state(item, depth - 1) for item in value)


def _refuse(path: tuple[str, ...], what: str) -> NoReturn:
    raise InvalidArgument(
        f"{'.'.join(path) or 'the cache'!r} is {what}, and cannot be stored "
        "(run the model with use_cache=False, or put the tensors that you want in a dict)"
    )
