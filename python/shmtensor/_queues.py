"""Queues: messages for any one of many consumers."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, cast

from . import _content, _native
from ._arguments import Meta, meta_text
from ._errors import InvalidArgument
from ._objects import Object


class Message(Object):
    """A claim on a message. Leaving a `with` acknowledges it, but an exception there gives it back."""

    __slots__ = ()

    def _claim(self) -> _native.Message:
        return cast("_native.Message", self._open())

    @property
    def deliveries(self) -> int:
        """1 the first time that it is delivered."""
        return self._claim().deliveries

    def ack(self) -> None:
        """It will not be delivered again. It can still be read."""
        self._claim().ack()

    def release(self) -> None:
        """Gives it back to the queue, unless it was acknowledged. Arrays that came from it stay valid."""
        if self._held is not None:
            self._claim().give_back()
        self._held = None

    def __enter__(self) -> Message:
        return self

    def __exit__(self, *exception: object) -> None:
        held: Any = self._held
        if exception[0] is not None or held is None:
            return self.release()
        self._held = None
        held.ack()

    async def __aenter__(self) -> Message:
        return self

    async def __aexit__(self, *exception: object) -> None:
        self.__exit__(*exception)


class Queue:
    """From Client.queue(). Thread-safe, fork-safe and picklable."""

    def __init__(self, name: str, queue: _native.Queue, reopen: Callable[[], Queue]) -> None:
        self.name = name
        self._reopen = reopen
        self._queue: _native.Queue | None = queue

    def _open(self) -> _native.Queue:
        if self._queue is None:
            raise InvalidArgument("the queue has been closed")
        return self._queue

    def put(self, tensors: Any = None, *, meta: Meta = None, timeout: float | None = None) -> None:
        """Copies in what Client.put takes. It waits for room: for good, or until `timeout` raises Full."""
        queue, text = self._queue or self._open(), "" if meta is None else meta_text(meta)
        if not queue.put(tensors, text, timeout):  # it is no dict of plain arrays
            queue.put(_content.prepare(tensors, meta), text, timeout)

    def get(self, timeout: float | None = None) -> Message:
        """Claims the oldest message. It waits for one: for good, or until `timeout` raises Timeout."""
        return Message((self._queue or self._open()).get(timeout))

    def stats(self) -> dict[str, float]:
        """`depth`, `claimed`, `failing`, `dropped` and `oldest_age`."""
        return self._open().stats()

    def close(self) -> None:
        """The queue and its messages stay. Client.remove ends it."""
        self._queue = None

    def __enter__(self) -> Queue:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return self._reopen, ()

    def __repr__(self) -> str:
        return f"<shmtensor.Queue {self.name!r}>"
