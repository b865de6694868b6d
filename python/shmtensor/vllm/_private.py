"""Every private name of vLLM's that the plug-in touches, by the part that needs it.

A part asks `is_there` at its start, and otherwise leaves the work to vLLM. Only then may it call its
functions here.
"""

import functools
import importlib
import inspect
from collections.abc import Callable
from typing import Any

from .._serving.borrowed import Borrowed
from .._serving.link import logger


def _needs(consequence: str, *names: str) -> Borrowed:
    return Borrowed(logger, consequence, names)


def _of(owner: str, *names: str) -> list[str]:
    return [owner + name for name in names]


MEDIA = _needs(
    "vLLM prepares all media itself",
    "vllm.renderers.base:BaseRenderer._process_multimodal(prompt, mm_data, mm_uuids)",
    "vllm.renderers.base:BaseRenderer._process_multimodal_async",
    "vllm.renderers.base:BaseRenderer._mm_executor",
    "vllm.multimodal.processing:BaseMultiModalProcessor._merge_mm_kwargs",
    "vllm.multimodal.video:VideoBackend._prepare_source",
    "vllm.multimodal.video:VideoBackend._sampling_suffix",
    # The rest have no underscore, but vLLM does not offer them to plug-ins.
    *_of(
        "vllm.envs:",
        "VLLM_MAX_AUDIO_DECODE_BYTES",
        "VLLM_MAX_AUDIO_DECODE_DURATION_S",
        "VLLM_MAX_MEDIA_REQUEST_DECODE_BYTES",
    ),
    *_of("vllm.multimodal.audio:AudioResampler.", "method", "target_sr"),
    *_of("vllm.multimodal.media:AudioMediaIO.", "audio_backend", "decoded_budget", "get_max_bytes"),
    *_of("vllm.multimodal.media:ImageMediaIO.", "decoded_budget", "image_mode", "rgba_background_color"),
    *_of("vllm.multimodal.media:MediaWithBytes.", "io_config", "media"),
    *_of("vllm.multimodal.media:VideoMediaIO.", "image_io", "video_loader"),
    *_of("vllm.multimodal.media.base:MediaDecodedBudget.", "charge", "reserve", "settle"),
    *_of("vllm.multimodal.parse:MultiModalDataParser.", "audio_resampler", "target_channels"),
    "vllm.multimodal.processing:BaseMultiModalProcessor.info",
    *_of(
        "vllm.multimodal.processing:BaseProcessingInfo.",
        "data_parser",
        "get_hf_processor",
        "parse_mm_data",
        "supported_mm_limits",
    ),
    *_of(
        "vllm.multimodal.video:VideoBackend.",
        "compute_frames_index_to_sample(source, target)",
        "create_hf_metadata(source, valid_frame_indices, video_backend)",
    ),
    *_of(
        "vllm.renderers.base:BaseRenderer.",
        "mm_processor",
        "mm_processor_cache",
        "render_chat_async(conversations)",
        "render_cmpl_async(prompts)",
    ),
    "vllm.renderers.registry:RendererRegistry.renderers",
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


# These names have no underscore, but vLLM does not offer them to plug-ins.

CONFIG = _needs(
    "vLLM alone decides whether clients may send embeddings, and which replies get a handle",
    "vllm.config:MultiModalConfig.allow_missing_mm_embeddings",
    "vllm.config:MultiModalConfig.enable_mm_embeds",
    "vllm.config:VllmConfig.__post_init__",
    "vllm.config:VllmConfig.ec_transfer_config",
    "vllm.config:VllmConfig.kv_transfer_config",
    "vllm.config:VllmConfig.model_config",
)
HANDLES = _needs(
    "a reply has a handle only where vLLM's own connector has a file",
    "vllm.tokenizers:cached_tokenizer_from_config",
    "vllm.v1.engine.detokenizer:IncrementalDetokenizer.from_new_request(tokenizer, request)",
    "vllm.v1.engine.detokenizer:IncrementalDetokenizer.update(new_token_ids, stop_terminated)",
    "vllm.v1.engine.input_processor:InputProcessor.process_inputs",
    "vllm.v1.engine.input_processor:InputProcessor.vllm_config",
    "vllm.v1.engine.output_processor:OutputProcessor.add_request(request, prompt, parent_req, request_index)",
    "vllm.v1.engine.output_processor:OutputProcessor.request_states",
    "vllm.v1.engine.output_processor:RequestState.make_request_output"
    "(new_token_ids, pooling_output, finish_reason, stop_reason, kv_transfer_params)",
    "vllm.v1.engine.output_processor:RequestState.parent_req",
    "vllm.v1.engine.output_processor:RequestState.request_index",
    "vllm.v1.engine.parallel_sampling:ParentRequest.n",
)
COMPLETION_HANDLES = _needs(
    "a completion of several prompts has only the first one's handle",
    "vllm.entrypoints.openai.completion.serving:OpenAIServingCompletion.engine_client",
    "vllm.entrypoints.openai.completion.serving:OpenAIServingCompletion"
    ".request_output_to_completion_response(final_res_batch)",
)
CHAT_HANDLES = _needs(
    "a batch of chats has no handles",
    "vllm.entrypoints.openai.chat_completion.batch_serving:OpenAIServingChatBatch.engine_client",
    "vllm.entrypoints.openai.chat_completion.batch_serving:OpenAIServingChatBatch"
    ".chat_completion_full_generator_batch(request, generators)",
)
WEIGHTS = _needs(
    "encoder outputs are not shared",
    "vllm.v1.core.sched.scheduler:Scheduler.ec_connector",
    "vllm.v1.engine.core:EngineCore.collective_rpc",
    "vllm.v1.engine.core:EngineCore.model_executor",
    "vllm.v1.engine.core:EngineCore.reset_encoder_cache",
    "vllm.v1.engine.core:EngineCore.reset_prefix_cache",
    "vllm.v1.engine.core:EngineCore.scheduler",
    "vllm.v1.engine.core:EngineCore.wake_up",
    "vllm.v1.worker.gpu_worker:Worker.get_model",
    "vllm.v1.worker.gpu_worker:Worker.load_model",
)
