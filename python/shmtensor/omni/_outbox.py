"""What a stage has put and nobody has taken yet. Only the sender removes payloads, so it keeps the list."""

import contextlib
import itertools
import math
import threading
import time
from collections import OrderedDict
from dataclasses import dataclass, field
from typing import Any

from .._client import Client
from .._errors import InvalidArgument, NotFound, Unavailable
from .._serving.link import Link, Warnings
from .._serving.options import Options
from . import _keys

# A payload starts with this ttl. Few are still there at the next sweep, which ties those to this process.
_UNTIED_SECONDS = 30
_SECONDS_BETWEEN_TRIES = 0.1
_MOST_UNWANTED = 65_536


@dataclass
class _Series:
    """The chunks of one request, or one payload that is no chunk and has no token."""

    token: str | None
    unread: dict[str, None] = field(default_factory=dict)  # keys, oldest first
    untied: list[str] = field(default_factory=list)
    withdrawn: set[str] = field(default_factory=set)  # and not removed yet
    last_taken: str | None = None  # a taker on another node may have died with a claim on it
    active_at: float = field(default_factory=time.monotonic)
    puts_in_progress: int = 0
    first: str | None = None  # the chunk that names the token


class Outbox:
    def __init__(self, link: Link, options: Options) -> None:
        self._link, self._timeout = link, options.timeout or 0
        self._ttl = options.ttl or math.inf
        self._expiries = Warnings("a payload for the next stage was dropped")
        self._lock = threading.Lock()
        self._open: dict[str, _Series] = {}
        self._unwanted: OrderedDict[str, None] = OrderedDict()  # series whose receivers have left
        self._is_away = False
        self._is_closed = False

    def put(self, key: str, chunk: _keys.Chunk | None, tensors: dict[str, Any]) -> None:
        """It waits for a daemon that is restarting; but not again, until a put has succeeded."""
        deadline = time.monotonic() + self._timeout
        while True:
            try:
                self._put(self._link.client(patient=True), _keys.payload_key(key), chunk, tensors)
                self._is_away = False
                return
            except Unavailable as error:
                if self._is_away or time.monotonic() >= deadline:
                    self._is_away = True
                    raise
                self._link.report(error)
            time.sleep(_SECONDS_BETWEEN_TRIES)

    def _put(self, client: Client, key: str, chunk: _keys.Chunk | None, tensors: dict[str, Any]) -> None:
        name = key if chunk is None else chunk.series
        with self._lock:
            if chunk is not None and chunk.number == 0:  # the id may be an earlier request's too
                self._unwanted.pop(name, None)
                self._end(client, name)
            if self._is_closed:
                raise InvalidArgument("the connector has been closed")
            if name in self._unwanted:
                return
            series = self._open.get(name) or self._begin(client, name, has_token=chunk is not None)
            series.puts_in_progress += 1
            is_first = series.first in (None, key)
        is_put = False
        try:
            meta = {_keys.TOKEN: series.token} if series.token and is_first else None
            client.put(key, tensors, meta=meta, ttl=_UNTIED_SECONDS, timeout=self._timeout, overwrite=True)
            is_put = True
        finally:
            with self._lock:
                series.puts_in_progress -= 1
                series.active_at = time.monotonic()
                if is_put and self._open.get(name) is series:
                    series.unread[key], series.first = None, series.first or key
                    series.untied.append(key)
                    series.withdrawn.discard(key)
                elif is_put and self._is_closed:
                    client.remove(key, missing_ok=True)

    def _begin(self, client: Client, name: str, *, has_token: bool) -> _Series:
        token = _keys.new_token() if has_token else None
        if token is not None:
            client.put(token, meta={}, ttl=_UNTIED_SECONDS, timeout=self._timeout)
            client._native.tie(token)  # before a receiver can know it, and tie it to itself
        series = self._open[name] = _Series(token)
        return series

    def withdraw(self, key: str) -> None:
        """If the daemon is away, a later sweep removes it."""
        stored = _keys.payload_key(key)
        with self._lock:
            name = stored if stored in self._open else key.rpartition("_")[0]
            if (series := self._open.get(name)) is not None:
                series.withdrawn.add(stored)
                self._remove_withdrawn(self._link.client(), name, series)

    def _remove_withdrawn(self, client: Client, name: str, series: _Series) -> None:
        for key in filter(series.unread.__contains__, series.withdrawn):  # not those whose put failed
            client.remove(key, missing_ok=True)
            del series.unread[key]
        self._note_taken(client, series)
        if not series.unread and not series.puts_in_progress:
            self._end(client, name)
        series.withdrawn.clear()

    def sweep(self) -> None:
        """Ties what has waited, and removes what nobody will take."""
        for name in list(self._open):
            with self._lock:
                if (series := self._open.get(name)) is None:
                    continue
                client = self._link.client()
                self._note_taken(client, series)
                if series.withdrawn:
                    self._remove_withdrawn(client, name, series)
                elif not series.puts_in_progress:
                    self._end_if_over(client, name, series)
                if name in self._open:
                    self._tie(client, series)

    def _end_if_over(self, client: Client, name: str, series: _Series) -> None:
        if series.token is not None and series.token not in client:
            self._end(client, name)
            self._unwanted[name] = None
            if len(self._unwanted) > _MOST_UNWANTED:
                self._unwanted.popitem(last=False)
        elif time.monotonic() > series.active_at + self._ttl:
            if series.unread:
                self._expiries.report(f"nobody took {next(iter(series.unread))!r} within {self._ttl:g} s")
            self._end(client, name)

    def _tie(self, client: Client, series: _Series) -> None:
        for key in filter(series.unread.__contains__, series.untied):
            with contextlib.suppress(NotFound):
                client._native.tie(key)
        series.untied.clear()

    def _note_taken(self, client: Client, series: _Series) -> None:
        """Chunks are taken in their order, so a long backlog costs one look."""
        taken = list(itertools.takewhile(lambda key: key not in client, series.unread))
        for key in taken:
            del series.unread[key]
            series.last_taken, series.active_at = key, time.monotonic()

    def _end(self, client: Client, name: str) -> None:
        if (series := self._open.get(name)) is not None:
            for key in filter(None, [*series.unread, series.last_taken, series.token]):
                client.remove(key, missing_ok=True)
            del self._open[name]

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            for name in list(self._open):
                self._end(self._link.client(), name)
