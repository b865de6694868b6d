"""One `timeout` for a call that has several steps."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

from . import _native
from ._errors import InvalidArgument, Timeout

_T = TypeVar("_T")


class Deadline:
    """`timeout` seconds from now. With None it never comes."""

    def __init__(self, timeout: float | None) -> None:
        seconds = _native.seconds(timeout)
        if not seconds >= 0:
            raise InvalidArgument(f"timeout is {timeout}, but must be 0 or more seconds")
        self.timeout = timeout
        self._end = time.monotonic() + seconds

    def left(self, grace: float = 0) -> float:
        return max(self._end + grace - time.monotonic(), 0)

    def timeout_left(self) -> float | None:
        """The `timeout` for the next step. It is rounded up to milliseconds, because errors quote it."""
        if self.timeout is None:
            return None
        left = self.left()
        return round(left + 0.0005, 3) if left > 0 else 0

    def within(self, work: Callable[[], _T], failure: str) -> _T:
        """For work that has no limit of its own: a thread does it, and may outlast the call."""
        if not self.timeout or self.timeout >= threading.TIMEOUT_MAX:
            return work()
        outcome: Future[_T] = Future()

        def run() -> None:
            try:
                outcome.set_result(work())
            except Exception as error:
                outcome.set_exception(error)

        threading.Thread(target=run, name="shmtensor-work", daemon=True).start()
        if not wait([outcome], self.left()).done:
            raise Timeout(f"{failure} within {self.timeout} s")
        return outcome.result()
