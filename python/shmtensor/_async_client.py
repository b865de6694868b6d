"""The calls that can wait, as coroutines. One that raises CancelledError has changed nothing."""

from __future__ import annotations

import asyncio
import builtins
import contextlib
import os
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal

from ._arguments import DEFAULT_TTL, Media, Meta
from ._cancellable import commit, run
from ._client import Client
from ._errors import InvalidArgument, NotFound, Timeout
from ._objects import Draft, Object
from ._streams import Follower, Stream
from ._tensors import DraftTensor, Tensor


class AsyncClient:
    """Client's methods and arguments, to await. `sync` is the Client beneath."""

    def __init__(self, socket: str | os.PathLike[str] | None = None, *, daemon_timeout: float = 10) -> None:
        self.sync = Client(socket, daemon_timeout=daemon_timeout)
        self.socket = self.sync.socket

    async def put(
        self,
        key: str,
        tensors: Mapping[str, Any],
        *,
        meta: Meta = None,
        ttl: float | None = DEFAULT_TTL,
        evictable: bool = False,
        placement: str = "pool",
        timeout: float | None = None,
    ) -> None:
        # Here and not on the thread, whose current CUDA stream is another.
        put = self.sync._prepare_put(key, tensors, meta, ttl, evictable, timeout, placement)
        await commit(put)

    async def create(
        self, key: str, tensors: Mapping[str, tuple[Iterable[int], Any]], **options: Any
    ) -> AsyncDraft:
        draft = await run(lambda: self.sync.create(key, tensors, **options), Draft.abort)
        return AsyncDraft(draft)

    async def get(self, key: str, timeout: float | None = None) -> Object:
        try:
            return self.sync.get(key)
        except NotFound:
            if not timeout:
                raise
        return await run(lambda: self.sync.get(key, timeout), Object.release)

    async def take(self, key: str, timeout: float | None = None) -> Object:
        """Cancelled before it has won, it leaves the object there. Cancelled later, it returns the object."""
        deadline = time.monotonic() + (timeout or 0)
        while True:
            (await self.get(key, timeout)).release()
            with contextlib.suppress(NotFound):
                return await commit(lambda: self.sync.take(key))
            timeout = timeout and max(deadline - time.monotonic(), 1e-9)

    async def remove(self, key: str, *, missing_ok: bool = False) -> None:
        await commit(lambda: self.sync.remove(key, missing_ok=missing_ok))

    async def touch(self, key: str, ttl: float | None = DEFAULT_TTL) -> None:
        await commit(lambda: self.sync.touch(key, ttl))

    async def stats(self) -> dict[str, int]:
        return await run(self.sync.stats)

    def list(self, prefix: str = "") -> builtins.list[str]:
        return self.sync.list(prefix)

    def __contains__(self, key: str) -> bool:
        return key in self.sync

    async def create_stream(
        self, key: str, row_shape: Iterable[int], dtype: Any, max_rows: int, **options: Any
    ) -> AsyncStream:
        stream = await run(
            lambda: self.sync.create_stream(key, row_shape, dtype, max_rows, **options), Stream.abort
        )
        return AsyncStream(stream)

    def follow(self, key: str, timeout: float | None = None, *, poll: bool = False) -> AsyncFollower:
        """For `async for`."""
        return AsyncFollower(lambda: self.sync.follow(key, timeout, poll=poll))

    async def audio(self, source: Media, preset: str, **options: Any) -> Object:
        return await run(lambda: self.sync.audio(source, preset, **options), Object.release)

    async def video(self, source: Media, preset: str, **options: Any) -> Object:
        return await run(lambda: self.sync.video(source, preset, **options), Object.release)

    async def prefetch(
        self, kind: Literal["audio", "video"], source: Media, preset: str, **options: Any
    ) -> None:
        await run(lambda: self.sync.prefetch(kind, source, preset, **options))

    def pin_pool(self) -> None:
        self.sync.pin_pool()

    def close(self) -> None:
        self.sync.close()

    async def __aenter__(self) -> AsyncClient:
        return self

    async def __aexit__(self, *exception: object) -> None:
        self.close()


class _AsyncWriter:
    def __init__(self, writer: Draft | Stream) -> None:
        self._writer = writer

    async def _finish(self, finish: Callable[[], None]) -> None:
        try:
            await commit(finish)
        except BaseException:
            self._writer.abort()  # in case the thread never began
            raise

    async def abort(self) -> None:
        await self._finish(self._writer.abort)

    async def __aexit__(self, kind: type[BaseException] | None, *exception: object) -> None:
        await self._finish(lambda: self._writer.__exit__(kind))


class AsyncDraft(_AsyncWriter):
    """A Draft for `async with`."""

    _writer: Draft

    def __getitem__(self, name: str) -> DraftTensor:
        return self._writer[name]

    async def seal(self) -> None:
        await self._finish(self._writer.seal)

    async def __aenter__(self) -> AsyncDraft:
        return self


class AsyncStream(_AsyncWriter):
    """A Stream for `async with`. An append never waits, so it is a plain call."""

    _writer: Stream

    def append(self, rows: Any) -> None:
        self._writer.append(rows)

    async def end(self) -> None:
        await self._finish(self._writer.end)

    async def __aenter__(self) -> AsyncStream:
        return self


class AsyncFollower:
    """A Follower for `async for`. After a cancelled wait it raises Aborted, rather than skip rows."""

    def __init__(self, start: Callable[[], Follower]) -> None:
        self._start = start
        self._follower: Follower | None = None
        self._closed = False

    def close(self) -> None:
        self._closed = True
        if self._follower is not None:
            self._follower.close()

    async def __aenter__(self) -> AsyncFollower:
        return self

    async def __aexit__(self, *exception: object) -> None:
        self.close()

    @property
    def meta(self) -> dict[str, Any]:
        """Known from the first rows on."""
        if self._follower is None:
            raise InvalidArgument("the stream's metadata comes with its first rows")
        return self._follower.meta

    def __aiter__(self) -> AsyncFollower:
        return self

    async def __anext__(self) -> Tensor:
        if self._closed:
            raise StopAsyncIteration
        if self._follower is None:
            self._follower = await run(self._start, Follower.close)
        rows = await self._next(self._follower)
        if rows is None:
            raise StopAsyncIteration
        return rows

    @staticmethod
    async def _next(follower: Follower) -> Tensor | None:
        with contextlib.suppress(Timeout):
            return follower._next(0)
        # In a list that the undo empties, or the cancellation's traceback would keep the rows' lease.
        try:
            return (await run(lambda: [follower._next(follower._timeout)], list.clear)).pop()
        except asyncio.CancelledError:
            follower._fail("this follower was cancelled while it waited; follow the stream anew")
            raise
