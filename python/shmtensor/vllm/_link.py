"""A server's connection to a daemon that may be absent, stopped or replaced at any time."""

import logging
import math
import time

from .._client import Client
from .._errors import Error, Unavailable

SILENCE = 2.0  # seconds after which a daemon counts as away
_GLANCE = 0.05  # seconds that an engine's step waits for a daemon that was away
_SECONDS_BETWEEN_WARNINGS = 60

_logger = logging.getLogger("vllm.shmtensor")  # under vLLM's, to get its handler


class Link:
    def __init__(self, socket: str | None, consequence: str) -> None:
        """`consequence` starts each warning."""
        self._socket, self._consequence = socket, consequence
        self._client: Client | None = None
        self._is_away = False
        self._warned_at = -math.inf

    def client(self) -> Client:
        client = self._client
        if client is None:
            client = self._client = Client(self._socket, daemon_timeout=SILENCE)
            self._is_away = False
        return client

    def client_for_a_step(self) -> Client:
        """It waits only a moment for a daemon that was away."""
        if self._is_away:
            self.check()
        return self.client()

    def check(self) -> None:
        """Raises unless the daemon answers now."""
        Client(self._socket, daemon_timeout=_GLANCE if self._is_away else SILENCE).close()
        self._is_away = False

    def problem(self) -> str | None:
        """Why the daemon cannot be used now, which is also logged."""
        try:
            self.check()
        except Error as error:
            self.report(error)
            return str(error)
        return None

    def report(self, cause: Exception | str) -> None:
        if isinstance(cause, Unavailable):
            # A new client learns at once that no daemon listens, where this one would wait for it.
            self._client, self._is_away = None, True
        if time.monotonic() >= self._warned_at + _SECONDS_BETWEEN_WARNINGS:
            self._warned_at = time.monotonic()
            _logger.warning("shmtensor: %s: %s", self._consequence, cause)
