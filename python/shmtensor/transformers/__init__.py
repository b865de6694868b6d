"""A transformers processor whose media the daemon decodes and prepares."""

from typing import Any

from .._features import Request
from ._fallback import FallbackWarning
from ._wrapper import wrap

__all__ = ["FallbackWarning", "wrap"]


def _by_processor(*arguments: Any) -> Any:
    from ._by_processor import ByProcessor  # here, because it imports transformers

    return ByProcessor(*arguments)


Request.by_processor = _by_processor
