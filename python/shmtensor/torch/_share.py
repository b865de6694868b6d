"""Copying a batch into the pool."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar, cast

import torch

from .._client import Client
from .._handles import Route
from . import _storages
from ._nesting import Replacer

_T = TypeVar("_T")
_P = ParamSpec("_P")


def share(batch: _T, client: Client | None = None) -> _T:
    """The same nesting, with copies of its tensors that multiprocessing sends as handles to the pool.

    The receiver gets ordinary tensors of its own. Those that are sparse, quantised, nested, on a device or
    require a gradient stay as they are, and go torch's own way.
    """
    route = route_of(client, from_collate=False)

    def copy(tensor: torch.Tensor) -> torch.Tensor:
        shared = _shared(tensor, route)
        if shared is None:  # still a copy, and the pool may have room by the time that it is sent
            shared = tensor.resolve_conj().resolve_neg().clone()
            _storages.mark(shared.untyped_storage(), route)
        return shared

    return cast(_T, Replacer(copy)(batch))


def sharing(collate_fn: Callable[_P, _T], client: Client | None = None) -> Callable[_P, _T]:
    """A collate function that shares what `collate_fn` returns. It can be pickled if that can."""
    if not callable(collate_fn):
        raise TypeError(f"collate_fn must be callable, not {type(collate_fn).__name__}")
    route_of(client, from_collate=True)  # so that a wrong client is refused here, and not in a worker
    return _Sharing(collate_fn, client)


class _Sharing:
    def __init__(self, collate_fn: Callable[..., Any], client: Client | None) -> None:
        self.__wrapped__ = collate_fn
        self._client = client

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        route = route_of(self._client, from_collate=True)
        replacer = Replacer(lambda tensor: tensor if (shared := _shared(tensor, route)) is None else shared)
        return replacer(self.__wrapped__(*arguments, **keywords))

    def __getattr__(self, name: str) -> Any:
        """Trainers read their collator's attributes, such as its tokenizer."""
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.__wrapped__, name)


def route_of(client: Client | None, *, from_collate: bool) -> Route:
    if not isinstance(client, Client | None):
        raise TypeError(f"client must be a shmtensor.Client or None, not {type(client).__name__}")
    return Route(client, to_loader=from_collate and torch.utils.data.get_worker_info() is not None)


def is_plain(tensor: torch.Tensor) -> bool:
    """Whether its values are no more than bytes in host memory."""
    return bool(
        type(tensor).__torch_dispatch__ is torch.Tensor.__torch_dispatch__
        and tensor.is_cpu
        and tensor.layout == torch.strided
        and not (tensor.requires_grad or tensor.is_quantized or tensor.is_nested)
    )


def _shared(tensor: torch.Tensor, route: Route) -> torch.Tensor | None:
    """None if the pool cannot take it."""
    if not is_plain(tensor) or isinstance(tensor, torch.nn.Parameter):
        return tensor
    source = tensor if type(tensor) is torch.Tensor else tensor.as_subclass(torch.Tensor)
    own = source.untyped_storage()
    if _storages.is_marked(own) and own.nbytes() == source.nbytes:
        return tensor
    # An expanded mask stays small.
    is_expanded = own.nbytes() < source.nbytes and not (source.is_conj() or source.is_neg())
    if (storage := _storages.allocate(own.nbytes() if is_expanded else source.nbytes, route)) is None:
        return None
    shared = source.new_empty(0)
    if is_expanded:
        shared.set_(storage.copy_(own), source.storage_offset(), source.shape, source.stride())
    else:
        # Dense, so that every byte is written; in the order of the original, such as channels last.
        dense = source if source.is_contiguous() else torch.empty_like(source, device="meta")
        shared.set_(storage, 0, source.shape, dense.stride()).copy_(source)
    _storages.filled(storage)
    if source is not tensor:
        shared = shared.as_subclass(type(tensor))
    vars(shared).update(vars(tensor))
    return shared
