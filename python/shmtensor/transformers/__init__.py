"""A transformers processor whose media the daemon decodes and prepares."""

from ._fallback import FallbackWarning
from ._wrapper import wrap

__all__ = ["FallbackWarning", "wrap"]
