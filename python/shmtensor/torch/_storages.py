"""Storages that multiprocessing sends through the pool.

The reducer is the storage's, so torch itself still rebuilds views, subclasses and the rest around it. A
storage always arrives with the values that it had when it was pickled, and no later write of either side
reaches the other.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import weakref
from multiprocessing.reduction import ForkingPickler
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch.multiprocessing import reductions

from .. import _handles
from .._errors import Unavailable
from .._handles import Reservation, Route

_IN_THE_PICKLE = 256  # up to these bytes, the values are hardly longer than a handle
_MAPPED = 256 << 10  # under these, a copy costs less than a mapping


class _Mark:
    """On a storage that is to go through the pool. Its first sending uses up any reservation."""

    def __init__(self, route: Route, reservation: Reservation | None = None, address: int = 0) -> None:
        self.route = route
        self.address = address
        self._unsent = [] if reservation is None else [reservation]

    def take_reservation(self) -> Reservation | None:
        with contextlib.suppress(IndexError):
            return self._unsent.pop()  # one step, so that one of several threads gets it
        return None


_written_in_place: set[weakref.ref[_Mark]] = set()


def mark(storage: torch.UntypedStorage, route: Route) -> torch.UntypedStorage:
    storage._shmtensor = _Mark(route)
    return storage


def is_marked(storage: torch.UntypedStorage) -> bool:
    return hasattr(storage, "_shmtensor")


def allocate(nbytes: int, route: Route) -> torch.UntypedStorage | None:
    """None if the pool cannot give it. Write all of it, and then call filled()."""
    if nbytes < _MAPPED:
        return mark(torch.UntypedStorage(nbytes, device="cpu"), route)
    if (reservation := route.reserve(nbytes)) is None:
        return None
    storage = _storage_over(reservation.memory)
    storage._shmtensor = _Mark(route, reservation, storage.data_ptr())
    return storage


def filled(storage: torch.UntypedStorage) -> None:
    """Only from now on may a fork cut the storage off from the pool."""
    if storage._shmtensor.address:
        _written_in_place.add(weakref.ref(storage._shmtensor, _written_in_place.discard))


def _storage_over(buffer: object) -> torch.UntypedStorage:
    return torch.frombuffer(buffer, dtype=torch.uint8).untyped_storage()


def _keep_writes_from_child() -> None:
    """A child would see what its parent goes on to write to the pool."""
    while _written_in_place:
        with contextlib.suppress(KeyError):
            found = _written_in_place.pop()()
            if found is not None and (reservation := found.take_reservation()) is not None:
                reservation.draft.abort()


def _reduce(storage: torch.UntypedStorage) -> Any:
    found: _Mark | None = getattr(storage, "_shmtensor", None)
    if found is None or storage.is_shared():  # share_memory_() asks for torch's kind of sharing
        return reductions.reduce_storage(storage)
    address, nbytes = storage.data_ptr(), storage.nbytes()
    if nbytes <= _IN_THE_PICKLE:
        return _from_bytes, (ctypes.string_at(address, nbytes),)
    handle = None
    if (reservation := found.take_reservation()) is not None and address == found.address:
        handle = found.route.send(reservation)
    if handle is None:
        interface = {"version": 3, "shape": (nbytes,), "typestr": "|u1", "data": (address, True)}
        handle = found.route.send_copy(np.asarray(SimpleNamespace(__array_interface__=interface)))
    if handle is None:
        # A copy, or torch would move the sender's tensor to memory that the receiver writes.
        return reductions.reduce_storage(torch.UntypedStorage._new_shared(nbytes).copy_(storage))
    return _from_handle, handle


def _from_bytes(values: bytes) -> torch.UntypedStorage:
    storage = torch.UntypedStorage(len(values), device="cpu")
    ctypes.memmove(storage.data_ptr(), values, len(values))
    return mark(storage, Route(None))


def _from_handle(socket: bytes, key: str) -> torch.UntypedStorage:
    view, route = _handles.receive(socket, key)
    if view.nbytes >= _MAPPED:
        with contextlib.suppress(Unavailable):  # the process is at its limit of mappings
            return mark(_storage_over(view.overlay()), route)
    storage = torch.UntypedStorage(view.nbytes, device="cpu")
    view.copy_into(storage.data_ptr(), view.nbytes, False, 0)
    return mark(storage, route)


ForkingPickler.register(torch.UntypedStorage, _reduce)
os.register_at_fork(before=_keep_writes_from_child)
