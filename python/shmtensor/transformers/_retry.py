"""A processor's call on media without pixels, and again on decoded media if that fails."""

import contextlib
import random
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from .._errors import Error
from ._fallback import Daemon
from ._results import plain, plain_result


def lazily_or_again(
    processor: Any,
    daemon: Daemon,
    lazily: Callable[[], Any],
    again: Callable[[], Any],
    *,
    walks_attributes: bool = True,
) -> Any:
    """Nothing lazy is left in the result, nor, with `walks_attributes`, in what the processor has kept."""
    kept = vars(processor) if walks_attributes else {}
    rewind = _rewinder()
    try:
        result = plain_result(lazily())
        plain(kept)
        return result
    except Exception as error:
        rewind()
        _raise_own_cause(error)
        failure = type(error).__name__, str(error)
    with contextlib.suppress(Exception):  # this may be what has failed
        plain(kept)
    result = again()  # if the call itself is at fault, this raises the processor's own error
    daemon.warn(f"{type(processor).__name__} raised {failure[0]} on media without pixels", f": {failure[1]}")
    return result


def _rewinder() -> Callable[[], None]:
    """So that the second call draws the numbers that the first did."""
    states: list[tuple[Callable[[Any], Any], Any]] = [
        (random.setstate, random.getstate()),
        (np.random.set_state, np.random.get_state(legacy=False)),
    ]
    if torch := sys.modules.get("torch"):
        states.append((torch.set_rng_state, torch.get_rng_state()))

    def rewind() -> None:
        for restore, state in states:
            restore(state)

    return rewind


def _raise_own_cause(error: BaseException | None) -> None:
    """A daemon that is away, or a warning that is to be an error. BatchFeature makes ValueErrors of them."""
    while error is not None:
        if isinstance(error, Error | Warning):
            raise error
        error = error.__cause__
