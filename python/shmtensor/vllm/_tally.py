"""A connector's outcomes, on their way from the engine to an API server's /metrics."""

from collections import Counter, deque
from dataclasses import dataclass, field
from typing import Any

from .._serving import metrics


@dataclass
class Counts:
    """What vLLM asks of the statistics of either kind of connector."""

    data: dict[str, int] = field(default_factory=dict)

    def aggregate(self, other: "Counts") -> "Counts":
        return Counts(dict(Counter(self.data) + Counter(other.data)))

    def reduce(self) -> dict[str, int]:
        return self.data

    def to_dict(self) -> dict[str, int]:
        return self.data

    def is_empty(self) -> bool:
        return not self.data

    def reset(self) -> None:
        self.data = {}


class Tally:
    """Any thread may add. vLLM takes the counts after each step."""

    def __init__(self) -> None:
        self._outcomes: deque[metrics.Outcome] = deque()

    def add(self, outcome: metrics.Outcome) -> None:
        self._outcomes.append(outcome)

    def take(self) -> Counts | None:
        outcomes = [self._outcomes.popleft() for _ in range(len(self._outcomes))]
        return Counts(dict(Counter(outcomes))) if outcomes else None


class Recorder:
    """In the API server."""

    def __init__(self, plugin: metrics.Plugin) -> None:
        self._plugin = plugin
        metrics.show(plugin)

    def observe(self, counts: dict[Any, int], engine_idx: int = 0) -> None:
        for outcome, items in counts.items():
            metrics.count(self._plugin, outcome, items)
