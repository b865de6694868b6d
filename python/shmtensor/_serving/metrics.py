"""Counters in the server's own /metrics."""

import functools
import threading
from typing import Any, Literal, get_args

Plugin = Literal["image", "video", "audio", "encoder_cache", "hidden_states"]
Outcome = Literal["hit", "miss", "fallback"]


def count(plugin: Plugin, outcome: Outcome, items: int = 1) -> None:
    """From any thread. An engine of vLLM's has no /metrics, and keeps a Tally instead."""
    _counter().labels(plugin, outcome).inc(items)


def show(*plugins: Plugin) -> None:
    """Gives their counters the value 0, so that a rate can be taken of the first item too."""
    for plugin in plugins:
        for outcome in get_args(Outcome):
            count(plugin, outcome, 0)


_making = threading.Lock()


def _counter() -> Any:
    with _making:
        return _make_counter()


@functools.cache
def _make_counter() -> Any:
    import prometheus_client  # late, because SGLang first has to tell it where its processes count

    # vLLM unregisters all names that start with "vllm:".
    help_text = "Items that shmtensor's plug-ins found, had to make, or left to a slower way."
    return prometheus_client.Counter("shmtensor_items", help_text, ["plugin", "outcome"])
