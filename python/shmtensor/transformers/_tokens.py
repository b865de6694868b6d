"""An image's tokens where the daemon has no recipe: the model's processor is shown a blank one."""

import functools
import json
import os
from collections import Counter
from typing import Any

import transformers
from PIL import Image

from .. import _presets
from . import _models

_WITHOUT_EFFECT = ("background", "backend", "damaged", "dtype", "kind", "track")


def tokens_of(
    model: Any, size: tuple[int, int], options: dict[str, Any], trusts_remote_code: bool
) -> int | None:
    """`size` is the width and the height. None if the model has no processor that makes a prompt."""
    part, _ = _models.load("image", model, trusts_remote_code, None)
    settings = {name: value for name, value in options.items() if name not in _WITHOUT_EFFECT}
    keywords = _models.keywords_of(part, {}, settings)
    del keywords["return_tensors"]
    whole = _whole(os.fspath(model), tuple(_presets.files_of(model).items()), trusts_remote_code)
    if getattr(whole, "image_token", None) is None:
        return None
    return _count(whole, size, json.dumps(keywords, sort_keys=True))


@functools.lru_cache(maxsize=8)
def _whole(model: str, files: tuple[tuple[str, bytes], ...], trusts_remote_code: bool) -> Any:
    """The files are part of the key, so that a change in one counts at once."""
    try:
        return transformers.AutoProcessor.from_pretrained(model, trust_remote_code=trusts_remote_code)
    except (AttributeError, ImportError, OSError, TypeError, ValueError):  # such as for want of a tokenizer
        return None


@functools.lru_cache(maxsize=1 << 16)
def _count(processor: Any, size: tuple[int, int], keywords: str) -> int | None:
    images = [[Image.new("RGB", size)]]
    try:
        inputs = processor(
            text=[str(processor.image_token)], images=images, images_kwargs=json.loads(keywords)
        )
    except (TypeError, ValueError):  # it wants another prompt, or refuses the size
        return None
    # Not always the one that was written: some processors repeat another in its place.
    return max(Counter(map(int, inputs["input_ids"][0])).values())
