"""Loads the image or video processor of a model that is a preset, and reads options as its keywords."""

import functools
import json
import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import transformers

from .. import _presets
from .._errors import InvalidArgument, Unsupported

_NEED_A_RECIPE = ("channels_last", "end", "max_shift", "resized_again", "start", "track")
_CHOSEN_HERE = ("device", "return_tensors")


def load(kind: str, preset: Any, trusts_remote_code: bool, backend: str | None) -> tuple[Any, dict[str, Any]]:
    """The processor, and the keywords that the whole processor around it passes at each call."""
    files = _presets.files_of(preset)
    model = None if isinstance(preset, Mapping) else os.fspath(preset)
    if trusts_remote_code and model is not None and os.path.isdir(model):
        files |= {path.name: path.read_bytes() for path in sorted(Path(model).glob("*.py"))}
    return _load(kind, model, tuple(files.items()), trusts_remote_code, backend)


@functools.lru_cache(maxsize=32)
def _load(
    kind: str, model: str | None, files: tuple[tuple[str, bytes], ...], trusts: bool, backend: str | None
) -> tuple[Any, dict[str, Any]]:
    """The files are part of the key, so that a change in one counts at once."""
    auto = transformers.AutoImageProcessor if kind == "image" else transformers.AutoVideoProcessor
    keywords: dict[str, Any] = {"trust_remote_code": trusts}
    if backend is not None:
        is_fourth = transformers.__version__.startswith("4.")
        keywords |= {"use_fast": backend != "pil"} if is_fourth else {"backend": backend}
    with tempfile.TemporaryDirectory(prefix="shmtensor-") as folder:
        if model is None:
            for name, content in files:
                Path(folder, name).write_bytes(content)
        try:
            processor = auto.from_pretrained(model or folder, **keywords)
        except (AttributeError, ImportError, KeyError, OSError, TypeError, ValueError) as error:
            has_code = not trusts and any(b'"auto_map"' in content for _, content in files)
            advice = " (the model has code of its own: if you trust it, pass trust_remote_code=True)"
            raise Unsupported(
                f"the daemon has no recipe for this {kind} processor, and transformers cannot load it"
                f"{advice if has_code else ''}: {error!s:.300}"
            ) from error
    settings = [json.loads(content) for name, content in files if name.endswith(".json")]
    return processor, _passed_by_whole(settings, f"{kind}s_kwargs")


def _passed_by_whole(settings: list[Any], group: str) -> dict[str, Any]:
    from transformers.models.auto.processing_auto import PROCESSOR_MAPPING_NAMES

    files = [each for each in settings if isinstance(each, dict)]
    names = [each.get("processor_class") for each in files]
    names += [PROCESSOR_MAPPING_NAMES.get(str(each.get("model_type"))) for each in files]
    whole = getattr(transformers, next(filter(None, names), "ProcessorMixin"), None)
    passed = {
        **vars(whole or object).get(group, {}),
        **getattr(vars(whole or object).get("valid_processor_kwargs"), "_defaults", {}).get(group, {}),
    }
    return {name: value for name, value in passed.items() if name not in _CHOSEN_HERE}


def keywords_of(processor: Any, passed: dict[str, Any], options: dict[str, Any]) -> dict[str, Any]:
    """`options` are those of a request, less the ones that concern the source and the object."""
    name, keywords = type(processor).__name__, dict(options)
    if keywords.pop("output", None) == "frames":
        raise Unsupported(
            f'{name} gives its own tensors, and not output="frames": ask a named preset for those'
        )
    if "nframes" in keywords:
        keywords["num_frames"] = keywords.pop("nframes")
    if "fps" in keywords or "num_frames" in keywords:  # as in apply_chat_template
        keywords = {"do_sample_frames": True, "fps": None, "num_frames": None, **keywords}
    if keywords.get("size") == "source":
        del keywords["size"]
        keywords["do_resize"] = False
    elif isinstance(size := keywords.get("size"), list | tuple) and len(size) == 2:
        keywords["size"] = {"height": size[0], "width": size[1]}
    known = {*getattr(getattr(processor, "valid_kwargs", None), "__annotations__", ()), *vars(processor)}
    for option in keywords:
        if option in _NEED_A_RECIPE:
            raise Unsupported(f"option {option} needs a recipe in the daemon, which has none for {name}")
        if option not in known or option in _CHOSEN_HERE:
            raise InvalidArgument(f"unknown option {option!r:.100}: it is no setting of {name}")
    return {**passed, **keywords, "return_tensors": "pt"}
