"""One `timeout` for a call that has several steps."""

import time

from . import _native
from ._errors import InvalidArgument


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
