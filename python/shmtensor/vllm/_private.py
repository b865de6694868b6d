"""Every private name of vLLM's that the plug-in touches, by the part that needs it.

A part asks `is_there` at its start, and otherwise leaves the work to vLLM. Only then may it call its
functions here.
"""

import functools
import importlib
import inspect
from collections.abc import Callable
from typing import Any

from .._borrowed import Borrowed
from ._link import logger


def _needs(consequence: str, *names: str) -> Borrowed:
    return Borrowed(logger, consequence, names)


MEDIA = _needs(
    "vLLM prepares all media itself",
    "vllm.renderers.base:BaseRenderer._process_multimodal(prompt, mm_data, mm_uuids)",
    "vllm.renderers.base:BaseRenderer._process_multimodal_async",
    "vllm.renderers.base:BaseRenderer._mm_executor",
    "vllm.multimodal.processing:BaseMultiModalProcessor._merge_mm_kwargs",
    "vllm.multimodal.video:VideoBackend._prepare_source",
    "vllm.multimodal.video:VideoBackend._sampling_suffix",
)


def hook_processing(renderer: Any, make_hooks: Callable[[Any, Any], Any]) -> None:
    """`make_hooks` gets the function that processes a prompt's media, and the thread that runs it."""
    hooks = make_hooks(renderer._process_multimodal, renderer._mm_executor)
    renderer._process_multimodal, renderer._process_multimodal_async = hooks.process, hooks.process_async


def before_caching(processor: Any, notice: Callable[[], None]) -> None:
    """Up to that call, processing a prompt has only looked into vLLM's cache."""
    merge = processor._merge_mm_kwargs

    def noticed(*arguments: Any, **keywords: Any) -> Any:
        notice()
        return merge(*arguments, **keywords)

    processor._merge_mm_kwargs = noticed


def source_for_sampling(loader: Any, source: Any) -> Any:
    return loader._prepare_source(source)


def sampling_suffix(loader: Any) -> str:
    return str(loader._sampling_suffix)


_SPEECH = "vllm.entrypoints.speech_to_text.base.serving"
TRANSCRIPTIONS = _needs(
    "vLLM decodes the sound of transcriptions itself",
    f"{_SPEECH}:load_audio(path, sr, mono, max_duration_s, max_decode_bytes)",
)


def hook_speech_loader(load: Callable[..., Any]) -> None:
    """`load` gets vLLM's own function, and then its arguments. It replaces an earlier hook."""
    serving: Any = importlib.import_module(_SPEECH)
    own = inspect.unwrap(serving.load_audio)
    serving.load_audio = functools.update_wrapper(functools.partial(load, own), own)
