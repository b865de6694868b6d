"""The plug-in for SGLang. Without the variable SHMTENSOR_SGLANG it does nothing."""

import json
import os
from typing import Any

from .._errors import InvalidArgument
from .._serving.options import COMMON, Options

VARIABLE = "SHMTENSOR_SGLANG"
_KNOWN = (*COMMON, "node")


def register() -> None:
    """SGLang calls this in each of its processes, through the entry point."""
    try:
        given = _given(os.environ.get(VARIABLE, ""))
        options = Options().updated(given or {}, _KNOWN)
    except InvalidArgument as error:
        raise SystemExit(f"{VARIABLE}: {error}") from None  # SGLang would log any other exception, and go on
    if given is not None:
        from . import hidden_states, media

        hidden_states.register(Options(ttl=600, timeout=10).updated(given, _KNOWN))
        media.register(options)


def _given(text: str) -> dict[str, Any] | None:
    if text in ("", "0"):
        return None
    try:
        given = {} if text == "1" else json.loads(text)
    except ValueError:
        given = None
    if not isinstance(given, dict):
        raise InvalidArgument('it must be 1, 0, or options as a JSON object, such as {"ttl": 60}')
    return given
