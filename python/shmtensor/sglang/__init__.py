"""The plug-in for SGLang. Without the variable SHMTENSOR_SGLANG it does nothing."""

import json
import os

from .._errors import InvalidArgument
from .._serving.options import COMMON, Options

VARIABLE = "SHMTENSOR_SGLANG"


def register() -> None:
    """SGLang calls this in each of its processes, through the entry point."""
    try:
        options = _options(os.environ.get(VARIABLE, ""))
    except InvalidArgument as error:
        raise SystemExit(f"{VARIABLE}: {error}") from None  # SGLang would log any other exception, and go on
    if options is not None:
        from . import media

        media.register(options)


def _options(text: str) -> Options | None:
    if text in ("", "0"):
        return None
    try:
        given = {} if text == "1" else json.loads(text)
    except ValueError:
        given = None
    if not isinstance(given, dict):
        raise InvalidArgument('it must be 1, 0, or options as a JSON object, such as {"ttl": 60}')
    return Options().updated(given, (*COMMON, "node"))
