"""Followers and queues for asyncio."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import time
from collections.abc import Awaitable, Callable
from typing import Any

from . import _content
from ._arguments import Meta
from ._cancellable import commit
from ._errors import Full, InvalidArgument, Timeout
from ._queues import Message, Queue
from ._streams import Follower
from ._tensors import Tensor
from ._watching import Watch, deadline_of, watcher

_MOST_COPIED_ON_LOOP = 1 << 20


class AsyncFollower:
    """A Follower for `async for`. After a cancelled wait it raises Aborted, rather than skip rows."""

    def __init__(self, start: Callable[[], Awaitable[Follower]]) -> None:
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
            self._follower = await self._start()
        rows = await self._next(self._follower)
        if rows is None:
            raise StopAsyncIteration
        return rows

    @staticmethod
    async def _next(follower: Follower) -> Tensor | None:
        deadline = deadline_of(follower._timeout)
        while True:
            with contextlib.suppress(Timeout):
                return follower._next(0)
            if time.monotonic() >= deadline:
                raise Timeout(f"the stream got no row within {follower._timeout} s")
            try:
                with Watch(follower._watch, deadline) as news:
                    await news
            except asyncio.CancelledError:
                follower._fail("this follower was cancelled while it waited; follow the stream anew")
                raise


class AsyncQueue:
    """A Queue's methods, to await. One that is cancelled has put or claimed nothing. `sync` is the Queue."""

    def __init__(self, queue: Queue) -> None:
        self.sync, self.name = queue, queue.name

    async def put(self, tensors: Any = None, *, meta: Meta = None, timeout: float | None = None) -> None:
        deadline, content = deadline_of(timeout), _content.prepare(tensors, meta)
        with contextlib.suppress(Full):
            return await self._put_now(content)
        while time.monotonic() < deadline:
            with Watch(lambda native: native.room(self.sync._open()), deadline) as room:
                with contextlib.suppress(Full):
                    return await self._put_now(content)
                await room
        await self._put_now(content)

    async def _put_now(self, content: _content.Prepared) -> None:
        put = functools.partial(self.sync.put, content, timeout=0)
        sources = content.sources
        if sum(source.nbytes for source in sources) <= _MOST_COPIED_ON_LOOP and not any(
            s.on_device for s in sources
        ):
            return put()
        async with watcher().turns:
            await commit(put)

    async def get(self, timeout: float | None = None) -> Message:
        deadline = deadline_of(timeout)
        while True:
            with contextlib.suppress(Timeout):
                return self.sync.get(0)
            if time.monotonic() >= deadline:
                raise Timeout(f"queue {self.name!r} had no message within {timeout} s")
            with Watch(lambda native: native.messages(self.sync._open()), deadline) as message:
                await message

    def stats(self) -> dict[str, float]:
        return self.sync.stats()

    def close(self) -> None:
        self.sync.close()

    async def __aenter__(self) -> AsyncQueue:
        return self

    async def __aexit__(self, *exception: object) -> None:
        self.close()
