"""Followers and queues for asyncio."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from . import _content, _lanes
from ._arguments import Meta, meta_text
from ._deadline import Deadline
from ._errors import Full, InvalidArgument, Timeout
from ._queues import Message, Queue
from ._streams import Follower
from ._tensors import Tensor
from ._waiting import Waits

_MOST_COPIED_ON_LOOP = 1 << 20


class AsyncFollower:
    """A Follower for `async for`. After a cancelled wait it raises Aborted, rather than skip rows."""

    def __init__(self, start: Callable[[], Awaitable[Follower]], waits: Waits) -> None:
        self._start, self._waits = start, waits
        self._follower: Follower | None = None
        self._closed = False

    def close(self) -> None:
        self._closed = True
        if self._follower is not None:
            self._follower.close()
        self._waits.close()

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
        if self._follower is None and not self._closed:
            self._follower = await self._start()
        if self._follower is None or self._closed or (rows := await self._next(self._follower)) is None:
            self.close()
            raise StopAsyncIteration
        return rows

    async def _next(self, follower: Follower) -> Tensor | None:
        async def attempt() -> Tensor | None:
            return follower._next(0)

        deadline = Deadline(follower._timeout)
        try:
            return await self._waits.until(
                attempt, Timeout, follower._watch, deadline, "the stream got no row"
            )
        except asyncio.CancelledError:
            follower._fail("this follower was cancelled while it waited; follow the stream anew")
            raise


class AsyncQueue:
    """A Queue's methods, to await. One that is cancelled has put or claimed nothing. `sync` is the Queue."""

    def __init__(self, queue: Queue, waits: Waits) -> None:
        self.sync, self.name, self._waits = queue, queue.name, waits

    async def put(self, tensors: Any = None, *, meta: Meta = None, timeout: float | None = None) -> None:
        deadline, content, text = Deadline(timeout), _content.prepare(tensors, meta), meta_text(meta)

        def put(left: float | None) -> None:
            self.sync._open().put(content, text, left)

        if content.nbytes <= _MOST_COPIED_ON_LOOP and not content.on_device:
            try:
                return put(0)
            except Full:
                if deadline.left() == 0:
                    raise
        await self._waits.request(_lanes.queue_room(self.name), put, deadline)

    async def get(self, timeout: float | None = None) -> Message:
        async def attempt() -> Message:
            return self.sync.get(0)

        deadline, missing = Deadline(timeout), f"queue {self.name!r} had no message"
        return await self._waits.until(
            attempt, Timeout, lambda watcher: watcher.messages(self.sync._open()), deadline, missing
        )

    def stats(self) -> dict[str, float]:
        return self.sync.stats()

    def close(self) -> None:
        self.sync.close()
        self._waits.close()

    async def __aenter__(self) -> AsyncQueue:
        return self

    async def __aexit__(self, *exception: object) -> None:
        self.close()
