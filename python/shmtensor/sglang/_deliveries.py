"""The two ways from a scheduler into the pool. The scheduler's thread never waits for the daemon."""

import abc
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Executor, Future

import torch

from .._deadline import Deadline
from .._errors import Error
from .._serving.state_writer import States, StateWriter
from .._streams import Stream

_SECONDS_FOR_LATE_FOLLOWERS = 10  # for which they learn that a stream was dropped


class Delivery(abc.ABC):
    """Its methods are for the scheduler's thread. Rows are [tokens, layers, hidden size], on the host."""

    def __init__(self, writer: StateWriter, key: str, request_id: str) -> None:
        self._writer, self._key, self._request_id = writer, key, request_id
        self._rows: deque[torch.Tensor] = deque()
        self.is_wanted = True
        self.most_rows = self.prompt_tokens = 0

    @abc.abstractmethod
    def append(self, rows: torch.Tensor) -> None: ...

    @abc.abstractmethod
    def end(self, token_ids: Sequence[int]) -> None: ...

    @abc.abstractmethod
    def drop(self) -> None:
        """Leaves nothing, however far the writing has come."""

    def fail(self, cause: Exception | str) -> None:
        if self.is_wanted:
            self.is_wanted = False
            self._writer.link.report(cause)
            self._writer.fail(self._key, cause)


class Whole(Delivery):
    """An object, written when the request has finished."""

    _saving: Future[None] | None = None

    def append(self, rows: torch.Tensor) -> None:
        self._rows.append(rows)

    def end(self, token_ids: Sequence[int]) -> None:
        if self.is_wanted:
            states = States(self._request_id, self._key, token_ids, self._rows[0], self._gather)
            self._saving = self._writer.start(states)

    def drop(self) -> None:
        self.is_wanted = False
        if self._saving is not None and not self._saving.cancel():
            self._saving.add_done_callback(lambda _: self._writer.failures.withdraw(self._key))

    def _gather(self, out: torch.Tensor) -> None:
        torch.cat(list(self._rows), out=out)


class Streamed(Delivery):
    """A stream. Opening may wait for room, so it is kept off the thread that appends to all streams."""

    def __init__(self, writer: StateWriter, key: str, request_id: str, appender: Executor) -> None:
        super().__init__(writer, key, request_id)
        self._appender = appender
        self._opening: Future[None] | None = None
        self._stream: Stream | None = None
        self._is_complete = self._is_dropped = False

    def append(self, rows: torch.Tensor) -> None:
        self._rows.append(rows)
        if self._opening is None:
            self._opening = self._writer.attempt(self._key, self._open)
            self._opening.add_done_callback(lambda _: self._appender.submit(self._go_on))
        self._wake()

    def end(self, token_ids: Sequence[int]) -> None:
        self._is_complete = True
        self._wake()

    def drop(self) -> None:
        if not self._is_dropped:
            self._is_dropped, self.is_wanted = True, False
            self._wake()

    def fail(self, cause: Exception | str) -> None:
        super().fail(cause)
        self._wake()

    def _wake(self) -> None:
        if self._opening is not None and self._opening.done():
            self._appender.submit(self._go_on)

    def _open(self, deadline: Deadline) -> None:
        first, meta = self._rows[0], {"request_id": self._request_id, "prompt_tokens": self.prompt_tokens}
        self._stream = self._writer.link.client(patient=True).create_stream(
            self._key,
            first.shape[1:],
            first.dtype,
            self.most_rows,
            meta=meta,
            ttl=self._writer.options.ttl,
            timeout=deadline.left(),
        )

    def _go_on(self) -> None:
        """On the appender's thread."""
        stream, self._stream = self._stream, None
        try:
            if stream is not None and self.is_wanted:
                self._write_to(stream)
        except Error as error:
            self.is_wanted = False
            self._writer.fail(self._key, error)
        if self._stream is not None:
            return
        self.is_wanted = False
        self._rows.clear()
        if stream is not None:
            stream.abort()
        if self._is_dropped:
            self._writer.failures.withdraw(self._key)
            self._writer.failures.add(self._key, "the request did not finish", _SECONDS_FOR_LATE_FOLLOWERS)

    def _write_to(self, stream: Stream) -> None:
        is_complete = self._is_complete  # first, since more rows may come meanwhile
        while self._rows:
            stream.append(self._rows.popleft())
        if is_complete:
            stream.end()
            self._writer.count("hit")
        else:
            self._stream = stream
