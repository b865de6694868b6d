"""Finds a cached result or takes the turn to compute it. Whatever fails here loses only the caching."""

import contextlib
import math
import threading
import time
from collections.abc import Iterator
from typing import Any

from . import _client, _content, _native
from ._errors import Aborted, Full, PermissionDenied, Timeout, Unavailable, Unsupported
from ._objects import Object

KEY_PREFIX = "cached/"
# A call within another waits no longer, since the two may be what the other computation is waiting for.
NESTED_PATIENCE = 10.0
_PAUSE = 30.0  # after the daemon was not there, which takes up to a client's daemon_timeout to learn


class _Computing(threading.local):
    keys: tuple[str, ...] = ()


_computing = _Computing()


class Turn:
    def __init__(self, cache: "Cache", key: str) -> None:
        self.found: Object | None = None
        self._cache, self._key = cache, key
        self._native: _native.Client | None = None  # if the daemon answers
        self._claim: _native.Draft | None = None

    def keep(self, tensors: dict[str, Any]) -> None:
        if self._native is not None:
            with self._cache.unless_refused():
                self._native.cache_put(self._key, _content.prepare(tensors, None))


class Cache:
    def __init__(self, client: _client.Client | None) -> None:
        self.client = client
        self.trouble = ""  # the latest
        self._paused_until = 0.0

    @contextlib.contextmanager
    def turn(self, name: str, waits: bool = True) -> Iterator[Turn]:
        """Unless it has found the result, equal calls wait until it is left."""
        key, outer = KEY_PREFIX + name, _computing.keys
        turn = Turn(self, key)
        patience = 0.0 if key in outer or not waits else NESTED_PATIENCE if outer else math.inf
        try:
            if time.monotonic() >= self._paused_until:
                with self.unless_refused():
                    self._look(turn, patience)
            _computing.keys = (*outer, key)
            yield turn
        finally:
            _computing.keys = outer
            # Not left to the collector: a traceback may keep these.
            if turn.found is not None:
                turn.found.release()
            if turn._claim is not None:
                turn._claim.abort()
                turn._claim = None

    def _look(self, turn: Turn, patience: float) -> None:
        native = (self.client or _client.shared_client())._native
        with contextlib.suppress(Timeout, Aborted, Full):
            found = native.cache_get(turn._key, patience)
            if isinstance(found, _native.Draft):
                turn._claim = found
            else:
                turn.found = Object(found)
        turn._native = native

    @contextlib.contextmanager
    def unless_refused(self) -> Iterator[None]:
        try:
            yield
        except Aborted:  # somebody has removed the draft
            pass
        except (Full, PermissionDenied, Unavailable, Unsupported) as error:
            self.trouble = str(error)
            if isinstance(error, Unavailable | Unsupported):
                self._paused_until = time.monotonic() + _PAUSE
