"""A server's connection to a daemon that may be absent, stopped or replaced at any time."""

import asyncio
import logging
import math
import threading
import time

from .._client import Client, connect
from .._errors import Error, Unavailable

SILENCE = 2.0  # seconds after which a daemon counts as away
_GLANCE = 0.05  # seconds for which callers wait for a new try to connect
_SECONDS_BETWEEN_WARNINGS = 60
_MOST_CAUSE_CHARACTERS = 1000

logger = logging.getLogger("vllm.shmtensor")  # under vLLM's, to get its handler


class _StillAway(Unavailable):
    """No news, so reporting it must not drop a client that has been made since."""


class Warnings:
    """Each class of cause is logged once a minute, so that bad uploads do not hide an outage."""

    def __init__(self, consequence: str) -> None:
        self._consequence = consequence
        self._warned_at: dict[type, float] = {}
        self._told: set[str] = set()

    def report(self, cause: Exception | str) -> None:
        kind = Unavailable if isinstance(cause, Unavailable) else type(cause)
        if time.monotonic() >= self._warned_at.get(kind, -math.inf) + _SECONDS_BETWEEN_WARNINGS:
            self._warned_at[kind] = time.monotonic()
            self._log(str(cause))

    def report_once(self, cause: str) -> None:
        if cause not in self._told:
            self._told.add(cause)
            self._log(cause)

    def _log(self, cause: str) -> None:
        logger.warning("shmtensor: %s: %s", self._consequence, _on_one_line(cause))


class Link:
    """Thread-safe. Connecting may have to start a daemon or wait for one, so it has a thread of its own."""

    def __init__(self, socket: str | None, consequence: str) -> None:
        """`consequence` starts each warning."""
        self._socket, self._warnings = socket, Warnings(consequence)
        self._client: Client | None = None
        self._why_not = "no daemon has answered yet"
        self._connecting: threading.Thread | None = None
        self._glance_ends = -math.inf

    def start(self) -> None:
        """Connects at the server's start, where waiting does no harm. Warns if that fails."""
        try:
            self.client(patient=True)
        except Error as error:
            self.report(error)

    def client(self, *, patient: bool = False) -> Client:
        """Raises Unavailable while the daemon is away: after 50 ms at most, and on an event loop at once.

        A thread that holds nobody up is `patient`, and waits for the try to end.
        """
        client = self._client
        if client is None:
            connecting = self._try_to_connect()
            if patient:
                connecting.join()
            elif not _is_on_event_loop():
                connecting.join(max(0, self._glance_ends - time.monotonic()))
            client = self._client
        if client is None:
            raise _StillAway(self._why_not)
        return client

    def problem(self) -> str | None:
        """Why the daemon does not answer now, which is also logged."""
        try:
            # A new client learns at once that no daemon listens, where the old one would wait for it.
            Client(self.client().socket, daemon_timeout=SILENCE).close()
        except Error as error:
            self.report(error)
            return str(error)
        return None

    def report(self, cause: Exception | str) -> None:
        """Warns. After an Unavailable the daemon counts as away, until it answers again."""
        if isinstance(cause, Unavailable) and not isinstance(cause, _StillAway):
            self._client, self._why_not = None, str(cause)
            self._try_to_connect()
        self._warnings.report(cause)

    def report_once(self, cause: str) -> None:
        """For what will not change, such as a model's processor. `cause` must name no single input."""
        self._warnings.report_once(cause)

    def _try_to_connect(self) -> threading.Thread:
        """No lock, which a fork could inherit held: two tries at once do no harm."""
        connecting = self._connecting
        if connecting is None or not connecting.is_alive():
            connecting = threading.Thread(target=self._connect, name="shmtensor-link", daemon=True)
            connecting.start()
            self._connecting, self._glance_ends = connecting, time.monotonic() + _GLANCE
        return connecting

    def _connect(self) -> None:
        try:
            client = connect(self._socket, daemon_timeout=SILENCE)
            # For good: while the service restarts, no daemon must be started that its readers do not look at.
            self._client, self._socket = client, client.socket
        except (Error, OSError) as error:
            self._why_not = str(error)


def _is_on_event_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


def _on_one_line(text: str) -> str:
    """A cause can quote a user's file."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text[:_MOST_CAUSE_CHARACTERS])
