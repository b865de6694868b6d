"""Bytes on their way to one other process: an object under a random key, which the receiver removes."""

from __future__ import annotations

import contextlib
import functools
import logging
import os
import time
from collections import defaultdict, deque
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

from . import _native, _unread
from ._client import Client, shared_client
from ._errors import Error, Full, NotFound, PermissionDenied, Unavailable

_T = TypeVar("_T")
Handle: TypeAlias = tuple[bytes, str]  # a socket and a key

_NAME = "bytes"
_UINT8 = _native.dtypes["uint8"]
_DAEMON_TIMEOUT = 10.0
_PAUSE = 30.0  # for which a daemon that did not answer is left alone, since each try can take its timeout

_paused_until: dict[object, float] = {}
_logged: set[type[Error]] = set()
_to_remove: defaultdict[bytes, deque[str]] = defaultdict(deque)


class Route:
    """The way to a daemon. Its calls give None where the pool cannot be used."""

    def __init__(self, client: Client | None, *, to_loader: bool = False) -> None:
        """`to_loader` says that the receiver reads nothing once this process has ended."""
        self._native = None if client is None else client._native  # which outlasts the client's close()
        self._name = os.environ.get("SHMTENSOR_SOCKET") if self._native is None else self._native.socket
        self._to_loader = to_loader

    def attempt(self, work: Callable[[_native.Client], _T]) -> _T | None:
        if time.monotonic() < _paused_until.get(self._name, 0):
            return None
        try:
            self._native = self._native or shared_client()._native
            return work(self._native)
        except Error as error:
            if not isinstance(error, Full | NotFound):
                _paused_until[self._name] = time.monotonic() + _PAUSE
            if type(error) not in _logged:
                _logged.add(type(error))
                logging.getLogger("shmtensor").warning(
                    "shmtensor: tensors go through torch's own shared memory for now: %s", str(error)
                )
            return None

    def reserve(self, nbytes: int) -> Reservation | None:
        """The memory has the bytes of earlier objects, so write all of it."""
        return self.attempt(lambda native: Reservation(native, nbytes))

    def send(self, reservation: Reservation) -> Handle | None:
        """Whatever comes of it, later writes to the reservation's memory stay in this process."""

        def seal(native: _native.Client) -> Handle:
            reservation.draft.seal()
            return self._post(native, reservation.key)

        try:
            return self.attempt(seal)
        finally:
            reservation.draft.abort()

    def send_copy(self, array: Any) -> Handle | None:
        def put(native: _native.Client) -> Handle:
            key = _new_key()
            native.put(key, {_NAME: array}, "", _unread.GRACE, None, False, "pool", False)
            return self._post(native, key)

        return self.attempt(put)

    def _post(self, native: _native.Client, key: str) -> Handle:
        native.tie(key)
        _unread.note(native, key, self._to_loader)
        return _absolute(native.socket), key


class Reservation:
    """Memory in the pool, which goes with its last user unless it is sent."""

    def __init__(self, native: _native.Client, nbytes: int) -> None:
        self.key = _new_key()
        specs = [(_NAME, _UINT8, (nbytes,))]
        self.draft = native.create(self.key, specs, "", _unread.GRACE, None, False, "pool", False, False)
        self.memory = self.draft.tensor(_NAME)


def receive(socket: bytes, key: str) -> tuple[_native.Tensor, Route]:
    """The bytes, and the way to send them on."""
    client = _client_of(socket)
    try:
        # No take, which would fail while the daemon is away.
        view = client._native.get(key, None).tensor(_NAME)
    except NotFound:
        raise NotFound(
            f"the shared tensor {key!r} has gone: its handle was read before, its sender was killed over "
            f"{_unread.GRACE:g} s ago, or the daemon's objects were deleted"
        ) from None
    route = Route(client)
    _to_remove[socket].append(key)
    route.attempt(functools.partial(_remove_all, _to_remove[socket]))
    return view, route


def _remove_all(keys: deque[str], native: _native.Client) -> None:
    for key in list(keys):
        # Another user's object goes with its sender.
        with contextlib.suppress(NotFound, PermissionDenied):
            native.remove(key)
        with contextlib.suppress(ValueError):  # another thread came first
            keys.remove(key)


@functools.lru_cache(maxsize=2)
def _client_of(socket: bytes) -> Client:
    """It waits for a daemon that is restarting, as a client that was connected would."""
    deadline = time.monotonic() + _DAEMON_TIMEOUT
    while True:
        try:
            return Client(os.fsdecode(socket))
        except Unavailable:
            if time.monotonic() > deadline:
                raise
        time.sleep(0.05)


@functools.lru_cache(maxsize=16)  # one object for a socket, which a pickle then holds once
def _absolute(socket: bytes) -> bytes:
    return os.path.abspath(socket)


def _new_key() -> str:
    return f"handle/{os.urandom(12).hex()}"
