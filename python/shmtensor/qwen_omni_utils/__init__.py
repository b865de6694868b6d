"""qwen_omni_utils 0.0.9, with the daemon preparing the media side by side, and caching them."""

import sys
from typing import TYPE_CHECKING, Any

from .._qwen import modules as _modules
from .._qwen.messages import Conversations
from ..qwen_vl_utils import vision_process
from ..transformers._fallback import side_by_side
from . import audio_process
from .audio_process import process_audio_info

if not TYPE_CHECKING:  # The two originals have the same functions, and each has settings of its own.
    vision_process = _modules.second_instance(vision_process, f"{__name__}.vision_process")

extract_vision_info = vision_process.extract_vision_info
fetch_image = vision_process.fetch_image
fetch_video = vision_process.fetch_video
process_vision_info = vision_process.process_vision_info
smart_resize = vision_process.smart_resize

v2_5 = sys.modules[__name__]  # the original has all of its names in such a package too
_MODULES = {
    "": v2_5,
    ".v2_5": v2_5,
    ".v2_5.audio_process": audio_process,
    ".v2_5.vision_process": vision_process,
}
sys.modules.update({__name__ + path: module for path, module in _MODULES.items()})

__all__ = [
    "audio_process",
    "extract_vision_info",
    "fetch_image",
    "fetch_video",
    "install",
    "process_audio_info",
    "process_mm_info",
    "process_vision_info",
    "smart_resize",
    "vision_process",
]


def process_mm_info(
    conversations: Conversations,
    use_audio_in_video: bool,
    return_video_kwargs: bool = False,
    return_video_metadata: bool = False,
    image_patch_size: int = 14,
) -> tuple[Any, ...]:
    """What process_audio_info gives, followed by all that process_vision_info gives."""
    wanted = {"return_video_kwargs": return_video_kwargs, "return_video_metadata": return_video_metadata}
    sounds, sights = side_by_side(
        lambda work: work(),
        [
            lambda: process_audio_info(conversations, use_audio_in_video),
            lambda: process_vision_info(conversations, image_patch_size=image_patch_size, **wanted),
        ],
    )
    return sounds, *sights


def install() -> None:
    """Makes `qwen_omni_utils` this package, also for modules that have already imported from it."""
    _modules.install("qwen_omni_utils", "0.0.9", _MODULES)
