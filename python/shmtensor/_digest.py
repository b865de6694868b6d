"""The hash by which content is named in keys."""

import hashlib
from typing import Any


def digest_of(buffer: Any) -> bytes:
    """It is cryptographic, so that nobody can make an upload that is answered with another's result."""
    return hashlib.sha256(buffer).digest()
