"""How a wrapped processor reaches the daemon, and reports, inside a server."""

from __future__ import annotations

import functools
import sys
from typing import TYPE_CHECKING

from .._client import Client
from .._errors import Error, Unsupported
from .._serving.link import Link
from ._fallback import Daemon

if TYPE_CHECKING:
    from .._serving.metrics import Outcome


class Reporting(Daemon):
    """For one call, whose `outcomes` it collects. It raises Unavailable while the daemon is away."""

    def __init__(self, link: Link, timeout: float | None, outcomes: set[Outcome]) -> None:
        super().__init__(link.client())
        self._link, self._timeout, self._outcomes = link, timeout, outcomes
        self._computed_before = self._computed()

    @property
    def client(self) -> Client:
        view = super().client
        for name in ("audio", "image", "video"):
            setattr(view, name, functools.partial(getattr(view, name), timeout=self._timeout))
        return view

    def served(self, was_cached: bool) -> None:
        """A reply does not say that it came from the daemon's cache, but its counter can rule a miss out."""
        self._outcomes.add("hit" if was_cached or self._computed() == self._computed_before else "miss")

    def warn(self, cause: str, detail: str = "") -> None:
        self._outcomes.add("fallback")
        error = sys.exc_info()[1]
        if isinstance(error, Error) and not isinstance(error, Unsupported):
            self._link.report(error)
        else:
            self._link.report_once(cause)

    def _computed(self) -> int:
        return self.client.stats()["cache_misses"]


def worst_of(outcomes: set[Outcome]) -> Outcome:
    return "fallback" if "fallback" in outcomes else "miss" if "miss" in outcomes else "hit"
