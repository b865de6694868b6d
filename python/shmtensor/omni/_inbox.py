"""Takes payloads from this node or another, and tells their sender when a request wants no more."""

import contextlib
import math
import threading
import time
from collections import OrderedDict
from dataclasses import dataclass

from .._errors import Error, InvalidArgument, NotFound, Timeout, Unavailable
from .._objects import Object
from .._serving.link import Link
from . import _keys

_LATE_SECONDS = 5  # for which a request that has left may still be sent its first chunk
_PAUSE = 0.5  # after a failure, or each waiting request would try to connect every millisecond
_MOST_REQUESTS = 65_536  # where no hook says that they have left


@dataclass
class _Request:
    series: str
    token: str | None = None  # known from its first chunk on
    looked_for_until: float = math.inf  # once it has left
    was_polled_late: bool = False


class Inbox:
    def __init__(self, link: Link, node: str | None) -> None:
        self._link, self._node = link, node
        self._lock = threading.Lock()
        self._reading: OrderedDict[str, _Request] = OrderedDict()
        self._left: dict[str, _Request] = {}
        self._untold: list[_Request] = []
        self._paused_until = -math.inf

    def take(self, key: str, chunk: _keys.Chunk | None) -> Object | None:
        """None if it is not there yet, or cannot be reached now."""
        request = None if chunk is None else self._request_for(chunk.series)
        if (chunk is not None and request is None) or time.monotonic() < self._paused_until:
            return None
        try:
            taken = self._take(_keys.payload_key(key))
        except Unavailable:
            self._paused_until = time.monotonic() + _PAUSE
            raise
        if taken is not None and request is not None and (token := taken.meta.get(_keys.TOKEN)):
            self._note_token(request, token)
        return taken

    def _take(self, key: str) -> Object | None:
        client = self._link.client()
        try:
            if self._node is not None:
                return client.take(key, 0, node=self._node)
            return client.take(key) if key in client else None  # a look needs no daemon
        except (NotFound, Timeout):
            return None

    def _request_for(self, series: str) -> _Request | None:
        """One poll may have been on its way when the request left. A second means that its id is reused."""
        with self._lock:
            if (left := self._left.get(series)) is not None:
                if not left.was_polled_late:
                    left.was_polled_late = True
                    return None
                self._left.pop(series).looked_for_until = -math.inf
            if series not in self._reading:
                self._reading[series] = _Request(series)
                if len(self._reading) > _MOST_REQUESTS:
                    self._reading.popitem(last=False)
            return self._reading[series]

    def _note_token(self, request: _Request, token: str) -> None:
        request.token = token
        if self._node is None:
            # So it goes if this stage is killed. Failing here would lose the payload, and the ttl remains.
            with contextlib.suppress(Error):
                self._link.client()._native.tie(token)

    def leave(self, series: str, *, even_if_unpolled: bool = False) -> None:
        """For a scheduler's thread: the next sweep does the work."""
        with self._lock:
            request = self._reading.pop(series, None)
            if request is None and even_if_unpolled and series not in self._left:
                request = _Request(series)
            if request is not None:
                request.looked_for_until = time.monotonic() + _LATE_SECONDS
                self._left[series] = request
                self._untold.append(request)

    def sweep(self) -> None:
        with self._lock:
            now = time.monotonic()
            self._left = {name: left for name, left in self._left.items() if left.looked_for_until > now}
            del self._untold[:-_MOST_REQUESTS]
            requests, self._untold = self._untold, []
        untold = []
        try:
            while requests:
                if not self._tell_sender(requests[-1]):
                    untold.append(requests[-1])
                requests.pop()
        finally:
            with self._lock:
                self._untold[:0] = requests + untold

    def _tell_sender(self, request: _Request) -> bool:
        """Whether there is nothing more to do."""
        if request.token is None:
            if time.monotonic() > request.looked_for_until:
                return True
            first = None
            with contextlib.suppress(InvalidArgument):  # no key can have that id
                first = self._take(_keys.payload_key(_keys.first_of(request.series)))
            if first is None:
                return False
            request.token = first.meta.get(_keys.TOKEN)
        if request.token is not None:
            self._take(request.token)
        return True

    def close(self) -> None:
        for series in list(self._reading):
            self.leave(series)
        self.sweep()
