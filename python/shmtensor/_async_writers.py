"""Drafts and streams for `async with`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ._objects import Draft
from ._streams import Stream
from ._tensors import DraftTensor
from ._waiting import Waits


class _AsyncWriter:
    def __init__(self, writer: Draft | Stream, waits: Waits) -> None:
        self._writer, self._waits = writer, waits

    async def _finish(self, finish: Callable[[], None]) -> None:
        try:
            await self._waits.short(finish)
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
