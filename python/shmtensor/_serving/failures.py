"""Tells readers why their key will not come, and removes what has no reader, as soon as a daemon answers."""

import threading
from collections import deque
from collections.abc import Callable

from .._client import Client
from .._errors import AlreadyExists, Error
from .link import Link

_MOST_UNTOLD_FAILURES = 10_000
_SECONDS_BETWEEN_TRIES = 0.25
_MOST_REASON_CHARACTERS = 1000


class Failures:
    def __init__(self, link: Link, ttl: float | None) -> None:
        self._link, self._ttl = link, ttl or 600  # a failure expires even if objects do not
        self._untold: deque[Callable[[Client], None]] = deque(maxlen=_MOST_UNTOLD_FAILURES)
        self._added, self._closed = threading.Event(), threading.Event()
        threading.Thread(target=self._tell, name="shmtensor-failures", daemon=True).start()

    def add(self, key: str, reason: str, ttl: float | None = None) -> None:
        reason, ttl = reason[:_MOST_REASON_CHARACTERS], ttl or self._ttl
        self._later(lambda client: client.fail(key, reason, ttl))

    def withdraw(self, prefix: str) -> None:
        """Removes the objects whose keys start so, because no reader has learnt of them."""

        def remove(client: Client) -> None:
            for key in client.list(prefix):
                client.remove(key, missing_ok=True)

        self._later(remove)

    def close(self) -> None:
        self._closed.set()
        self._added.set()

    def _later(self, tell: Callable[[Client], None]) -> None:
        self._untold.append(tell)
        self._added.set()

    def _tell(self) -> None:
        while self._added.wait() and not self._closed.is_set():
            self._added.clear()
            while self._untold and not self._closed.is_set():
                tell = self._untold.popleft()
                try:
                    tell(self._link.client(patient=True))
                except AlreadyExists:
                    pass  # it was sealed after all
                except Error as error:
                    self._link.report(error)
                    self._untold.append(tell)
                    self._closed.wait(_SECONDS_BETWEEN_TRIES)
