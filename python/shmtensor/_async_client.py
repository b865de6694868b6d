"""The calls that can wait, as coroutines. One that raises CancelledError has changed nothing."""

from __future__ import annotations

import builtins
import functools
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Any, Literal, TypeVar

from . import _content, _lanes, _native
from ._arguments import DEFAULT_TTL, Meta, Ttl, meta_text, shape_of, specs_of
from ._async_readers import AsyncFollower, AsyncQueue
from ._async_writers import AsyncDraft, AsyncStream
from ._client import Address, Client
from ._deadline import Deadline
from ._errors import NotFound
from ._features import Prepared, Request
from ._objects import Draft, Object
from ._presets import Preset
from ._queues import Queue
from ._streams import Follower, Stream
from ._threads import Threads
from ._waiting import Waits

_T = TypeVar("_T")


def _drop(result: object) -> None:
    """The `undo` of a call whose result holds nothing."""


class AsyncClient:
    """Client's methods and arguments, to await. `sync` is the Client beneath."""

    def __init__(self, socket: Address = None, *, daemon_timeout: float = 10) -> None:
        self.sync = Client(socket, daemon_timeout=daemon_timeout)
        self.socket = self.sync.socket
        self._threads = Threads()
        self._waits = Waits("client", self._threads, self.socket, daemon_timeout or 10)

    async def put(
        self,
        key: str,
        tensors: Any = None,
        *,
        meta: Meta = None,
        ttl: Ttl = ...,
        evictable: bool = False,
        placement: str = "pool",
        timeout: float | None = None,
        overwrite: bool = False,
    ) -> None:
        content, text = _content.prepare(tensors, meta), meta_text(meta)
        await self._with_room(
            lambda left: self.sync._native.put(
                key, content, text, ttl, left, evictable, placement, overwrite
            ),
            timeout,
        )

    async def create(
        self,
        key: str,
        tensors: Mapping[str, tuple[Iterable[int], Any]],
        *,
        meta: Meta = None,
        ttl: Ttl = ...,
        evictable: bool = False,
        placement: str = "pool",
        timeout: float | None = None,
        overwrite: bool = False,
        zero: bool = True,
        stream: Any = None,
    ) -> AsyncDraft:
        specs, text = specs_of(tensors), meta_text(meta)

        def create(left: float | None) -> Draft:
            return Draft(
                self.sync._native.create(key, specs, text, ttl, left, evictable, placement, overwrite, zero),
                stream,
            )

        return AsyncDraft(await self._with_room(create, timeout, Draft.abort), self._waits.of("draft"))

    async def get(self, key: str, timeout: float | None = None, *, node: str | None = None) -> Object:
        deadline = Deadline(timeout or 0)
        if node is not None:
            fetch = functools.partial(self.sync.get, key, node=node)
            return await self._waits.request(_lanes.node(node), fetch, deadline, Object.release)

        async def attempt() -> Object:
            return self.sync.get(key)

        return await self._with_key(key, attempt, deadline)

    async def take(self, key: str, timeout: float | None = None, *, node: str | None = None) -> Object:
        """Cancelled before it has won, it leaves the object there. Cancelled later, it returns the object."""
        deadline = Deadline(timeout or 0)
        if node is not None:
            fetch = functools.partial(self.sync.take, key, node=node)
            return await self._waits.request(_lanes.node(node), fetch, deadline)

        def check() -> None:
            """Of many takers that are woken for one object, most then lose without a thread."""
            self.sync.get(key).release()

        async def attempt() -> Object:
            check()
            return await self._waits.request(
                _lanes.SHORT, lambda _: self.sync.take(key), deadline, check=check
            )

        return await self._with_key(key, attempt, deadline)

    async def fail(self, key: str, reason: str, ttl: float | None = DEFAULT_TTL) -> None:
        await self._waits.short(lambda: self.sync.fail(key, reason, ttl))

    async def queue(
        self,
        name: str,
        capacity: str | int | None = None,
        *,
        max_deliveries: int | None = None,
        timeout: float | None = None,
    ) -> AsyncQueue:
        def open_queue(left: float | None) -> Queue:
            return self.sync.queue(name, capacity, max_deliveries=max_deliveries, timeout=left)

        return AsyncQueue(await self._with_room(open_queue, timeout, Queue.close), self._waits.of("queue"))

    async def remove(self, key: str, *, missing_ok: bool = False) -> None:
        await self._waits.short(lambda: self.sync.remove(key, missing_ok=missing_ok))

    async def touch(self, key: str, ttl: float | None = DEFAULT_TTL) -> None:
        await self._waits.short(lambda: self.sync.touch(key, ttl))

    async def stats(self) -> dict[str, int]:
        return await self._waits.short(self.sync.stats, _drop)

    def list(self, prefix: str = "") -> builtins.list[str]:
        return self.sync.list(prefix)

    def __contains__(self, key: str) -> bool:
        return key in self.sync

    async def create_stream(
        self,
        key: str,
        row_shape: Iterable[int],
        dtype: Any,
        max_rows: int,
        *,
        meta: Meta = None,
        ttl: Ttl = ...,
        evictable: bool = False,
        timeout: float | None = None,
    ) -> AsyncStream:
        shape = shape_of(row_shape)  # once, because it may be an iterator

        def create(left: float | None) -> Stream:
            return self.sync.create_stream(
                key, shape, dtype, max_rows, meta=meta, ttl=ttl, evictable=evictable, timeout=left
            )

        return AsyncStream(await self._with_room(create, timeout, Stream.abort), self._waits.of("stream"))

    def follow(self, key: str, timeout: float | None = None, *, poll: bool = False) -> AsyncFollower:
        """For `async for`. It never spins, whatever `poll` says."""

        async def attempt() -> Follower:
            return Follower(self.sync._native.follow(key, 0, False), timeout)

        return AsyncFollower(
            lambda: self._with_key(key, attempt, Deadline(timeout or 0), streams_too=True),
            self._waits.of("follower"),
        )

    async def audio(
        self,
        source: Any,
        preset: Preset,
        *,
        rate: int | None = None,
        timeout: float | None = None,
        placement: str = "pool",
        keep: bool = False,
        key: str | None = None,
        ttl: Ttl = ...,
        overwrite: bool = False,
        **options: Any,
    ) -> Object:
        request = Request("audio", source, preset, options, rate, placement, keep, key, ttl, overwrite)
        return await self._compute(request, timeout)

    async def video(
        self,
        source: Any,
        preset: Preset,
        *,
        timeout: float | None = None,
        placement: str = "pool",
        keep: bool = False,
        key: str | None = None,
        ttl: Ttl = ...,
        overwrite: bool = False,
        **options: Any,
    ) -> Object:
        request = Request("video", source, preset, options, None, placement, keep, key, ttl, overwrite)
        return await self._compute(request, timeout)

    async def image(
        self,
        source: Any,
        preset: Preset,
        *,
        timeout: float | None = None,
        placement: str = "pool",
        keep: bool = False,
        key: str | None = None,
        ttl: Ttl = ...,
        overwrite: bool = False,
        **options: Any,
    ) -> Object:
        request = Request("image", source, preset, options, None, placement, keep, key, ttl, overwrite)
        return await self._compute(request, timeout)

    async def probe(
        self,
        source: Any,
        preset: Preset | None = None,
        *,
        kind: str | None = None,
        track: int | None = None,
        timeout: float | None = None,
        **options: Any,
    ) -> dict[str, Any]:
        request = Request("probe", source, preset, {"kind": kind, "track": track, **options})
        return await self._send(request, request.describe, timeout, None)

    async def prefetch(
        self,
        kind: Literal["audio", "video", "image"],
        source: Any,
        preset: Preset,
        *,
        placement: str = "pool",
        keep: bool = False,
        **options: Any,
    ) -> None:
        def prefetch(_: object) -> None:
            self.sync.prefetch(kind, source, preset, placement=placement, keep=keep, **options)

        await self._waits.request(_lanes.PREFETCHES, prefetch, Deadline(None), _drop)

    async def _compute(self, request: Request, timeout: float | None) -> Object:
        undo = Object.release if request.key is None else None  # with a key it is a put, which others can see
        return await self._send(request, request.compute, timeout, undo)

    async def _send(
        self,
        request: Request,
        call: Callable[[Client, Prepared, float | None], _T],
        timeout: float | None,
        undo: Callable[[_T], object] | None,
    ) -> _T:
        deadline = Deadline(timeout)
        prepare = functools.cache(lambda: request.prepare(deadline))
        if hasattr(request.source, "read"):  # in a lane of its own, because a stream can stall
            await self._waits.request(_lanes.READS, lambda _: prepare(), deadline, _drop)

        def compute(left: float | None) -> _T:
            return call(self.sync, prepare(), left and deadline.timeout_left())

        return await self._waits.request(_lanes.features(request.kind), compute, deadline, undo)

    async def _with_room(
        self,
        call: Callable[[float | None], _T],
        timeout: float | None,
        undo: Callable[[_T], object] | None = None,
    ) -> _T:
        return await self._waits.request(_lanes.ROOM, call, Deadline(timeout or 0), undo)

    async def _with_key(
        self, key: str, attempt: Callable[[], Awaitable[_T]], deadline: Deadline, streams_too: bool = False
    ) -> _T:
        def watch(watcher: _native.Watcher) -> int:
            return watcher.key(self.sync._native, key, streams_too)

        is_absent = deadline.left() > 0 and key not in self.sync  # far cheaper to learn than from an error
        return await self._waits.until(attempt, NotFound, watch, deadline, f"no object {key!r}", is_absent)

    def pin_pool(self) -> None:
        self.sync.pin_pool()

    def close(self) -> None:
        """Pending calls end with InvalidArgument. Objects, writers, followers and queues stay usable."""
        self.sync.close()
        self._waits.close()
        self._threads.close()

    async def __aenter__(self) -> AsyncClient:
        return self

    async def __aexit__(self, *exception: object) -> None:
        self.close()
