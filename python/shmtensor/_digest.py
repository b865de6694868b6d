"""The hash by which content is named in keys."""

from typing import Any

from . import _native


def digest_of(buffer: Any) -> bytes:
    """It is cryptographic, so that nobody can make an upload that is answered with another's result."""
    return _native.digest(buffer)
