"""Streams: objects that grow by rows."""

from __future__ import annotations

import json
import threading
from typing import Any

from . import _dtypes, _native, _sources
from ._deadline import Deadline
from ._errors import Aborted, InvalidArgument, Timeout
from ._tensors import Tensor


class Stream:
    """The writing end. As a context manager it is ended on exit, or aborted by an exception."""

    def __init__(self, stream: _native.Stream, row_shape: tuple[int, ...], dtype: int) -> None:
        self._stream: _native.Stream | None = stream
        self._row_shape = row_shape
        self._dtype = dtype
        self._lock = threading.Lock()

    def _open(self) -> _native.Stream:
        if self._stream is None:
            raise InvalidArgument("the stream has been ended or aborted")
        return self._stream

    def append(self, rows: Any) -> None:
        """Appends one row, or a batch of rows."""
        source = _sources.source_of("rows", rows.cpu() if getattr(rows, "is_cuda", False) else rows)
        if source.on_device:
            raise InvalidArgument("a stream is in host memory; copy the rows there first")
        if source.dtype != self._dtype or self._row_shape not in (source.shape, source.shape[1:]):
            raise InvalidArgument(
                f"the stream's rows are {_dtypes.NAMES[self._dtype]}{list(self._row_shape)}, "
                f"but these are {_dtypes.NAMES[source.dtype]}{list(source.shape)}"
            )
        with self._lock:
            self._open().append(source.memory, source.nbytes)

    def end(self) -> None:
        """Tells followers that there are no more rows. It becomes an object whose tensor is "rows"."""
        with self._lock:
            stream, self._stream = self._open(), None
            try:
                stream.end()
            finally:
                stream.release()

    def abort(self) -> None:
        with self._lock:
            if self._stream is not None:
                self._stream.release()
            self._stream = None

    def __enter__(self) -> Stream:
        return self

    def __exit__(self, kind: type[BaseException] | None, *exception: object) -> None:
        if kind is None and self._stream is not None:
            self.end()
        self.abort()


class Follower:
    """Iterates over a stream from its first row; each item is a Tensor of the rows that are new.

    After Timeout it can go on. It gives up its lease at the end, or on close().
    """

    def __init__(self, follower: _native.Follower, timeout: float | None) -> None:
        self._follower: _native.Follower | None = follower
        self._timeout = _native.seconds(timeout)
        self._failure = ""
        self.meta: dict[str, Any] = json.loads(follower.meta)
        self._lock = threading.Lock()

    def _next(self, timeout: float) -> Tensor | None:
        if not self._lock.acquire(blocking=False):
            deadline = Deadline(timeout)
            if not self._lock.acquire(timeout=min(timeout, threading.TIMEOUT_MAX)):
                raise Timeout(f"another thread was reading this follower for all of {timeout} s")
            timeout = deadline.left()
        try:
            if self._failure:
                raise Aborted(self._failure)
            rows = self._follower.next(timeout) if self._follower else None
        except Aborted as error:
            self._fail(str(error))
            raise
        finally:
            self._lock.release()
        if rows is None:
            self.close()
            return None
        return Tensor(rows)

    def _watch(self, watcher: _native.Watcher) -> int:
        assert self._follower is not None, "it has just timed out, so it is open"
        return watcher.rows(self._follower)

    def _fail(self, reason: str) -> None:
        self._failure = reason
        self.close()

    def close(self) -> None:
        self._follower = None

    def __iter__(self) -> Follower:
        return self

    def __next__(self) -> Tensor:
        if (rows := self._next(self._timeout)) is None:
            raise StopIteration
        return rows

    def __enter__(self) -> Follower:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
