"""Reuses the memory of large torch copies, because faulting new pages in takes longer than the copy.

torch cannot resize a tensor whose memory is somebody else's, and does not say when its own is freed. So the
storages of recent copies are remembered here, and one is used again once nothing else refers to it.
"""

from __future__ import annotations

import atexit
import contextlib
import os
import sys
import threading
import time
from typing import TYPE_CHECKING, NamedTuple

from . import _native

if TYPE_CHECKING:
    import torch

_LEAST_BYTES = 32 << 20  # malloc reuses smaller blocks by itself
_MOST_BYTES = 512 << 20  # of all that are remembered, in use or not
_SECONDS = 2.0  # for which a copy is remembered


class _Copy(NamedTuple):
    storage: torch.UntypedStorage
    address: int
    nbytes: int
    end: float

    def is_free(self) -> bool:
        """Not if its user has resized it, moved it to shared memory, or made it unresizable."""
        return (
            sys.modules["torch"]._C._storage_Use_Count(self.storage._cdata) == 1
            and sys.getrefcount(self.storage) == 2  # this tuple's reference, and the argument
            and (self.storage.data_ptr(), self.storage.nbytes()) == (self.address, self.nbytes)
            and self.storage.resizable()
        )


class _RecentCopies:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._copies: list[_Copy] = []  # oldest first
        self._lock = threading.Lock()
        self._is_expiring = False

    def take(self, nbytes: int) -> torch.UntypedStorage | None:
        with self._lock:
            for index, copy in enumerate(self._copies):
                if copy.nbytes == nbytes and copy.is_free():
                    return self._copies.pop(index).storage
        return None

    def add(self, storage: torch.UntypedStorage) -> None:
        with self._lock:
            self._copies.append(
                _Copy(storage, storage.data_ptr(), storage.nbytes(), time.monotonic() + _SECONDS)
            )
            while sum(copy.nbytes for copy in self._copies) > _MOST_BYTES:
                del self._copies[0]
            if not self._is_expiring:
                with contextlib.suppress(RuntimeError):  # Python starts no thread while it exits
                    threading.Thread(target=self._expire, name="shmtensor-copies", daemon=True).start()
                    self._is_expiring = True

    def clear(self) -> None:
        with self._lock:
            self._copies.clear()

    def _expire(self) -> None:
        while True:
            time.sleep(_SECONDS / 4)
            with self._lock:
                self._copies = [copy for copy in self._copies if copy.end > time.monotonic()]
                if not self._copies:
                    self._is_expiring = False
                    return


_recent = _RecentCopies()
os.register_at_fork(after_in_child=_recent.reset)
atexit.register(_recent.clear)  # a thread that frees a storage while Python exits would abort the process


def back(empty: torch.Tensor) -> None:
    """Gives a new tensor on the CPU the memory that is fastest to fill."""
    nbytes = empty.numel() * empty.element_size()
    if nbytes >= _LEAST_BYTES and (storage := _recent.take(nbytes)) is not None:
        empty.set_(storage, 0, empty.shape)
    else:
        _native.expect_writes(empty.data_ptr(), nbytes)
    if _LEAST_BYTES <= nbytes <= _MOST_BYTES:
        _recent.add(empty.untyped_storage())
