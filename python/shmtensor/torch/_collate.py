"""torch's default_collate, stacking straight into the pool. torch itself walks the samples."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.utils.data._utils import collate as stock

from .._client import Client
from .._handles import Route
from . import _storages
from ._share import is_plain, route_of

_OF_NUMBERS = (stock.collate_int_fn, stock.collate_float_fn, stock.collate_numpy_scalar_fn)


def collate(batch: Sequence[Any], client: Client | None = None) -> Any:
    """What default_collate gives or raises, with tensors that multiprocessing sends as handles."""
    route = route_of(client, from_collate=True)
    ours = {function: functools.partial(_from_numbers, route, function) for function in _OF_NUMBERS}
    ours[stock.collate_tensor_fn] = functools.partial(_stack, route)
    # Anew each time, since users add their own types to that map.
    functions = {
        kind: ours.get(function, function) for kind, function in stock.default_collate_fn_map.items()
    }
    return stock.collate(batch, collate_fn_map=functions)


def _from_numbers(route: Route, function: Callable[..., Any], batch: Sequence[Any], **options: Any) -> Any:
    tensor = function(batch, **options)
    if is_plain(tensor):
        _storages.mark(tensor.untyped_storage(), route)
    return tensor


def _stack(route: Route, batch: Sequence[Any], **options: Any) -> Any:
    first = batch[0]
    is_uniform = is_plain(first) and all(getattr(tensor, "dtype", None) is first.dtype for tensor in batch)
    if is_uniform and (storage := _storages.allocate(len(batch) * first.nbytes, route)) is not None:
        with contextlib.suppress(RuntimeError, TypeError):  # torch then has its own result or error
            out = first.new_empty(0).set_(storage, 0, (len(batch), *first.shape))
            stacked = torch.stack(batch, 0, out=out)
            _storages.filled(storage)
            return stacked
    return stock.collate_tensor_fn(batch, **options)
