"""Batches that travel between processes as handles to the pool. See docs/batches.md."""

from ._collate import collate
from ._share import share, sharing

__all__ = ["collate", "share", "sharing"]
