"""How the front end and the schedulers agree on keys, with no message of their own.

The front end gives each call a random name, and puts it where the client wrote `"shmtensor": true`. It
refuses any other value there, so no client chooses a key. To withdraw objects it aborts a request whose id is
the start of their keys. That reaches every scheduler, and behind the call's requests.
"""

import hashlib
import re
import uuid
from typing import Any

PARAMETER = "shmtensor"  # in custom_params

_START = re.compile(r"hidden-states/[0-9a-f]{32}-[0-9a-f]*")


def new_prefix() -> str:
    """What the keys of one call start with."""
    return f"hidden-states/{uuid.uuid4().hex}-"


def is_prefix(text: Any) -> bool:
    """Of a call's keys, or a whole key."""
    return isinstance(text, str) and _START.fullmatch(text) is not None


def key_of(prefix: str, request_id: str) -> str:
    """Clients choose ids, of any length."""
    return prefix + hashlib.sha256(request_id.encode(errors="surrogatepass")).hexdigest()[:32]
