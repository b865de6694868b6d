"""The daemon decodes and prepares SGLang's images, video and sound, wherever that gives SGLang's result."""

from collections.abc import Callable
from typing import Any

from .._serving.borrowed import Borrowed
from .._serving.link import logger
from .._serving.options import Options
from ._media_link import FETCHING, MEDIA, MediaLink, hook, hook_fetching

_BASE = f"{MEDIA}.processors.base_processor:BaseMultimodalProcessor"
_MIXIN = f"{MEDIA}.multimodal_processor_mixin:MultimodalProcessorMixin"
_ARTIFACTS = f"{MEDIA}.media_artifacts.base:MediaArtifactCacheMixin"
_DECODER = "sglang.srt.utils.video_decoder"
_READER = f"{_DECODER}:VideoDecoderWrapper"

_START = f"{_BASE}.bind_model_dtype(self, model_dtype)"
_RESOLVE = f"{_BASE}._resolve_processor(self, processor)"
_LOAD_ITEM = (
    f"{_MIXIN}._load_single_item(data, modality, frame_count_limit, audio_sample_rate, discard_alpha_channel)"
)
_LOAD_SNAPSHOT = f"{_ARTIFACTS}.decode_media_snapshot(self, snapshot, modality)"
_AS_TENSOR = f"{_READER}.get_frames_as_tensor(self, indices)"
_AS_ARRAY = f"{_READER}.get_frames_at(self, indices)"
_QWEN_DECODE = f"{MEDIA}.qwen_vl_media_processing:_decode_frames(vr, indices)"
_QWEN_RESIZE = f"{MEDIA}.qwen_vl_media_processing:_resize_frames(video, size)"
_LOAD_AUDIO = f"{MEDIA}.media_io:load_audio(audio_file, sr, mono)"
_POINTER = "sglang.srt.managers.mm_utils:ShmPointerMMData"
_SEGMENT = f"{_POINTER}._create_posix_segment(self, tensor, nbytes)"

BORROWED = Borrowed(
    logger,
    "media go to SGLang's own decoders",
    (
        *FETCHING,
        *(_START, _RESOLVE, _LOAD_ITEM, _LOAD_SNAPSHOT),
        *(_AS_TENSOR, _AS_ARRAY, _QWEN_DECODE, _QWEN_RESIZE, _LOAD_AUDIO),
        *(_SEGMENT, f"{_POINTER}.shm_name", "sglang.srt.utils.stale_shm_cleanup:make_shm_name(kind)"),
        f"{_BASE}._preprocessing_competes_with_the_scheduler",
        *(f"{_MIXIN}.{name}" for name in ("_processor", "_pixel_values_dtype", "gpu_image_decode")),
        *(f"{_MIXIN}.{name}" for name in ("apply_exif_orientation", "smart_rgb_conversion")),
        f"{_ARTIFACTS}.artifact_discard_alpha_channel",
        *(f"{_READER}.{name}" for name in ("_decoder", "_source", "_check_batch_size", "decodes_on_cuda")),
        *(f"{_DECODER}:_BACKEND", f"{MEDIA}.media_io:_BACKEND"),
        *(f"{MEDIA}.media_io:{name}" for name in ("_apply_exif_orientation", "is_jpeg_with_cuda", "is_npu")),
        *(f"{MEDIA}.media_budget:{name}" for name in ("decoding_admitted_media", "MAX_DECODED_BYTES")),
        f"{MEDIA}.modality:Modality.IMAGE",
    ),
)


def register(options: Options) -> None:
    """SGLang applies the hooks once it has loaded its plug-ins."""
    if not BORROWED.is_there:
        return
    # Here, because they import what is borrowed.
    from . import _media_segments
    from ._media_images import Images
    from ._media_parts import Parts, can_be_wrapped, trust_patches
    from ._media_sound import Sounds
    from ._media_video import Videos

    link = MediaLink(options)
    images, videos = Images(link), Videos(link)

    def start(bind: Callable[..., None], owner: Any, model_dtype: Any) -> None:
        """SGLang has finished making its processor."""
        from .._serving import metrics

        bind(owner, model_dtype)
        metrics.show("image", "video", "audio")
        link.start()
        trust_patches()
        if not can_be_wrapped(getattr(owner._processor, "image_processor", None)):
            return
        if owner._preprocessing_competes_with_the_scheduler():
            link.report_once("SGLang prepares images on the accelerator")
        else:
            images.takers.add(type(owner))

    hook_fetching()
    hook(_START, start)
    hook(_RESOLVE, Parts(link).resolve)
    hook(_LOAD_ITEM, images.load_item)
    hook(_LOAD_SNAPSHOT, images.load_snapshot)
    hook(_AS_TENSOR, videos.as_tensor)
    hook(_AS_ARRAY, videos.as_array)
    hook(_QWEN_DECODE, videos.put_off)
    hook(_QWEN_RESIZE, videos.resize)
    hook(_LOAD_AUDIO, Sounds(link).load)
    hook(_SEGMENT, _media_segments.create)
