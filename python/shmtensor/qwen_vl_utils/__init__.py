"""qwen_vl_utils 0.0.14, with the daemon preparing the media side by side, and caching them."""

import sys

from .._qwen import modules as _modules
from . import vision_process
from .vision_process import extract_vision_info, fetch_image, fetch_video, process_vision_info, smart_resize

__all__ = [
    "extract_vision_info",
    "fetch_image",
    "fetch_video",
    "install",
    "process_vision_info",
    "smart_resize",
    "vision_process",
]


def install() -> None:
    """Makes `qwen_vl_utils` this package, also for modules that have already imported from it."""
    _modules.install(
        "qwen_vl_utils", "0.0.14", {"": sys.modules[__name__], ".vision_process": vision_process}
    )
