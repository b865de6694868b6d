"""Asking the daemon, and doing the work in this process where it cannot give the original's result."""

import time
import warnings
from collections.abc import Callable
from typing import TypeVar

from .._client import Client, connect, shared_client
from .._errors import Error, Full, Unavailable
from ..transformers._fallback import FallbackWarning, NotReproduced

_T = TypeVar("_T")
# A request to a daemon that is away or full fails only after a wait, which not every medium is to pay.
_PAUSE_SECONDS = 5.0
_GLANCE_SECONDS = 1.0


class _Paused(Unavailable):
    """No news, so it starts no new pause."""


class _Link:
    def __init__(self) -> None:
        self._paused_until: float | None = None
        self._told: set[str] = set()

    def client(self) -> Client:
        if self._paused_until is not None:
            if time.monotonic() < self._paused_until:
                raise _Paused("the daemon was away or full a moment ago")
            # A new client learns at once that no daemon listens, where the old one would wait for it.
            connect(daemon_timeout=_GLANCE_SECONDS).close()
            self._paused_until = None
        return shared_client()

    def or_here(self, by_daemon: Callable[[], _T], here: Callable[[], _T]) -> _T:
        """`here` also gets the files that the daemon refuses, for their result or its own error."""
        try:
            return by_daemon()
        except _Paused:
            cause = detail = ""
        except NotReproduced as refusal:
            cause, detail = str(refusal), ""
        except Error as error:
            cause, detail = f"the daemon answered {type(error).__name__}", f": {error}"
            if isinstance(error, Unavailable | Full):
                self._paused_until = time.monotonic() + _PAUSE_SECONDS
        result = here()
        if cause:
            self.warn(cause, detail)
        return result

    def warn(self, cause: str, detail: str = "") -> None:
        """Once for each cause, which must name no single input."""
        if cause not in self._told:
            self._told.add(cause)
            message = f"shmtensor prepares media in this process: {cause}{detail}"
            warnings.warn(message, FallbackWarning, stacklevel=2)


link = _Link()
