"""Tells readers why their key will not come, as soon as a daemon answers."""

import threading
from collections import deque

from .._errors import AlreadyExists, Error
from .link import Link

_MOST_UNTOLD_FAILURES = 10_000
_SECONDS_BETWEEN_TRIES = 0.25
_MOST_REASON_CHARACTERS = 1000


class Failures:
    def __init__(self, link: Link, ttl: float | None) -> None:
        self._link, self._ttl = link, ttl or 600  # a failure expires even if objects do not
        self._untold: deque[tuple[str, str]] = deque(maxlen=_MOST_UNTOLD_FAILURES)
        self._added, self._closed = threading.Event(), threading.Event()
        threading.Thread(target=self._tell, name="shmtensor-failures", daemon=True).start()

    def add(self, key: str, reason: str) -> None:
        self._untold.append((key, reason[:_MOST_REASON_CHARACTERS]))
        self._added.set()

    def close(self) -> None:
        self._closed.set()
        self._added.set()

    def _tell(self) -> None:
        while self._added.wait() and not self._closed.is_set():
            self._added.clear()
            while self._untold and not self._closed.is_set():
                key, reason = self._untold.popleft()
                try:
                    self._link.client(patient=True).fail(key, reason, self._ttl)
                except AlreadyExists:
                    pass  # it was sealed after all
                except Error as error:
                    self._link.report(error)
                    self._untold.append((key, reason))
                    self._closed.wait(_SECONDS_BETWEEN_TRIES)
