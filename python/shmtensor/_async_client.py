"""The calls that can wait, as coroutines. One that raises CancelledError has changed nothing."""

from __future__ import annotations

import builtins
import contextlib
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, cast

from . import _content, _native
from ._arguments import DEFAULT_TTL, Meta
from ._async_readers import AsyncFollower, AsyncQueue
from ._async_writers import AsyncDraft, AsyncStream
from ._cancellable import commit, run
from ._client import Address, Client
from ._errors import Aborted, NotFound, Timeout
from ._media import Media
from ._objects import Draft, Object
from ._presets import Preset
from ._queues import Queue
from ._streams import Follower, Stream
from ._watching import Watch, deadline_of, watcher


async def _features(call: Callable[[], Object], options: dict[str, Any]) -> Object:
    """With a key it is a put, which others can see."""
    return await (run(call, Object.release) if options.get("key") is None else commit(call))


class AsyncClient:
    """Client's methods and arguments, to await. `sync` is the Client beneath."""

    def __init__(self, socket: Address = None, *, daemon_timeout: float = 10) -> None:
        self.sync = Client(socket, daemon_timeout=daemon_timeout)
        self.socket = self.sync.socket

    async def put(
        self,
        key: str,
        tensors: Any = None,
        *,
        meta: Meta = None,
        ttl: float | None = DEFAULT_TTL,
        evictable: bool = False,
        placement: str = "pool",
        timeout: float | None = None,
        overwrite: bool = False,
    ) -> None:
        content = _content.prepare(tensors, meta)
        await commit(
            lambda: self.sync._native.put(key, content, None, ttl, timeout, evictable, placement, overwrite)
        )

    async def create(
        self, key: str, tensors: Mapping[str, tuple[Iterable[int], Any]], **options: Any
    ) -> AsyncDraft:
        draft = await run(lambda: self.sync.create(key, tensors, **options), Draft.abort)
        return AsyncDraft(draft)

    async def get(self, key: str, timeout: float | None = None, *, node: str | None = None) -> Object:
        if node is not None:
            return await run(lambda: self.sync.get(key, timeout, node=node), Object.release)
        deadline = deadline_of(timeout or 0)
        while timeout:
            await self._await_key(key, False, deadline, timeout)
            with contextlib.suppress(NotFound):
                return self.sync.get(key)
        return self.sync.get(key)

    async def take(self, key: str, timeout: float | None = None, *, node: str | None = None) -> Object:
        """Cancelled before it has won, it leaves the object there. Cancelled later, it returns the object."""
        if node is not None:
            return await commit(lambda: self.sync.take(key, timeout, node=node))
        deadline = deadline_of(timeout or 0)
        while True:
            if timeout:
                await self._await_key(key, False, deadline, timeout)
            try:
                async with watcher().turns:
                    self.sync.get(key).release()  # so that those who have lost need no thread
                    return await commit(lambda: self.sync.take(key))
            except NotFound:
                if not timeout:
                    raise

    async def _await_key(self, key: str, streams_too: bool, deadline: float, timeout: float) -> None:
        """Returns when the key is worth a look."""
        client = cast("_native.Client", self.sync._native)
        if client.contains(key):
            with contextlib.suppress(NotFound):  # an open stream
                return None if streams_too else self.sync.get(key).release()
        with Watch(lambda native: native.key(client, key, streams_too), deadline) as watch:
            outcome = await watch
        if outcome == "ready" and time.monotonic() < deadline:
            return
        with contextlib.suppress(NotFound):
            return self.sync.get(key).release()  # which raises the reason of a fail()
        if outcome == "aborted":
            raise Aborted(f"the writer of {key!r} died or gave up")
        if not (streams_too and key in self.sync):
            raise Timeout(f"no object {key!r} within {timeout} s")

    async def fail(self, key: str, reason: str, ttl: float | None = DEFAULT_TTL) -> None:
        await commit(lambda: self.sync.fail(key, reason, ttl))

    async def queue(self, name: str, capacity: str | int = "64M", **options: Any) -> AsyncQueue:
        return AsyncQueue(await run(lambda: self.sync.queue(name, capacity, **options), Queue.close))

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
        """For `async for`. It never spins, whatever `poll` says."""

        async def start() -> Follower:
            deadline = deadline_of(timeout or 0)
            while True:
                if timeout:
                    await self._await_key(key, True, deadline, timeout)
                try:
                    return Follower(self.sync._native.follow(key, 0, False), timeout)
                except NotFound:
                    if not timeout:
                        raise

        return AsyncFollower(start)

    async def audio(self, source: Any, preset: Preset, **options: Any) -> Object:
        return await _features(lambda: self.sync.audio(source, preset, **options), options)

    async def video(self, source: Any, preset: Preset, **options: Any) -> Object:
        return await _features(lambda: self.sync.video(source, preset, **options), options)

    async def image(self, source: Any, preset: Preset, **options: Any) -> Object:
        return await _features(lambda: self.sync.image(source, preset, **options), options)

    async def probe(self, source: Media, **options: Any) -> dict[str, Any]:
        return await run(lambda: self.sync.probe(source, **options))

    async def prefetch(
        self, kind: Literal["audio", "video", "image"], source: Any, preset: Preset, **options: Any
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
