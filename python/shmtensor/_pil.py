"""A PIL image's pixels."""

from typing import Any

import numpy as np

from . import _native

_STRIP_PIXELS = 1 << 16


def array_of(image: Any) -> Any:
    """What np.asarray gives for RGB or RGBA. That takes five times as long, mostly to fault in new memory."""
    width, height = image.size
    array = _native.empty_bytes(height * width * len(image.mode)).reshape(height, width, len(image.mode))
    rows = max(_STRIP_PIXELS // max(width, 1), 1)
    for top in range(0, height, rows):
        strip = array[top : top + rows]
        content = image.crop((0, top, width, top + len(strip))).tobytes()
        strip.reshape(-1)[:] = np.frombuffer(content, np.uint8)
    return array
