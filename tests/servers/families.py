"""The settings of many families of models, as transformers gives them by default. There are no weights."""

import json
from typing import NamedTuple

import tokenizers
import transformers

from servers import tiny_models


class Family(NamedTuple):
    architecture: str
    stem: str  # of the names of its classes in transformers
    image_processor: str
    marks: dict  # special tokens by the tokenizer's attribute; the config's ids of the same name are set
    video_processor: str | None = None
    settings: dict = {}  # noqa: RUF012
    image_settings: dict = {}  # noqa: RUF012


QWEN = {
    "image": "<|image_pad|>",
    "video": "<|video_pad|>",
    "vision_start": "<|vision_start|>",
    "vision_end": "<|vision_end|>",
}
GLM = {
    "image": "<|image|>",
    "video": "<|video|>",
    "image_start": "<|begin_of_image|>",
    "image_end": "<|end_of_image|>",
    "video_start": "<|begin_of_video|>",
    "video_end": "<|end_of_video|>",
}
LLAVA = {"image": "<image>", "video": "<video>"}
GEMMA = {"image": "<image_soft_token>", "boi": "<start_of_image>", "eoi": "<end_of_image>"}
GEMMA_4 = {"image": "<|image|>", "boi": "<|image>", "eoi": "<image|>", "video": "<|video|>"}
GEMMA_4 |= {"audio": "<|audio|>", "boa": "<|audio>", "eoa": "<audio|>"}
PIXTRAL = {"image": "[IMG]", "image_break": "[IMG_BREAK]", "image_end": "[IMG_END]"}
INTERN = {"image": "<IMG_CONTEXT>", "context_image": "<IMG_CONTEXT>", "video": "<video>"}
INTERN |= {"start_image": "<img>", "end_image": "</img>"}
LLAMA_4 = {"image": "<|image|>", "patch": "<|patch|>", "boi": "<|image_start|>", "eoi": "<|image_end|>"}
COHERE = {"image": "<|IMG_PATCH|>", "boi": "<|START_OF_IMG|>", "eoi": "<|END_OF_IMG|>"}
COHERE |= {"img_line_break": "<|IMG_LINE_BREAK|>"}
LFM = {"image": "<image>", "image_start": "<|image_start|>", "image_end": "<|image_end|>"}
LFM |= {"image_thumbnail": "<|img_thumbnail|>"}
CLIP_336 = {"size": {"shortest_edge": 336}, "crop_size": {"height": 336, "width": 336}}
PATCHES = {"patch_size": 14, "vision_feature_select_strategy": "default", "num_additional_image_tokens": 1}


def generating(stem, *rest, **more):
    return Family(f"{stem}ForConditionalGeneration", stem, *rest, **more)


FAMILIES = {
    "Qwen2-VL": generating("Qwen2VL", "Qwen2VL", QWEN, "Qwen2VL"),
    "Qwen3-VL": generating("Qwen3VL", "Qwen2VL", QWEN, "Qwen3VL", image_settings={"patch_size": 16}),
    "GLM-4V": generating("Glm4v", "Glm4v", GLM, "Glm4v"),
    "Gemma 3": generating("Gemma3", "Gemma3", GEMMA),
    "Gemma 4": generating("Gemma4", "Gemma4", GEMMA_4, "Gemma4"),
    "PaliGemma": generating("PaliGemma", "Siglip", LLAVA, image_settings={"image_seq_length": 256}),
    "LLaVA": generating("Llava", "CLIP", LLAVA, settings=PATCHES, image_settings=CLIP_336),
    "LLaVA-NeXT": generating("LlavaNext", "LlavaNext", LLAVA, settings=PATCHES, image_settings=CLIP_336),
    "LLaVA-OneVision": generating(
        "LlavaOnevision", "LlavaOnevision", LLAVA, "LlavaOnevision", {"num_image_tokens": 729}
    ),
    "Mistral 3": Family(
        "Mistral3ForConditionalGeneration",
        "Mistral3",
        "Pixtral",
        PIXTRAL,
        None,
        {"patch_size": 14, "spatial_merge_size": 2},
        {"patch_size": 14},
    ),
    "Llama 4": generating("Llama4", "Llama4", LLAMA_4),
    "InternVL": generating(
        "InternVL", "GotOcr2", INTERN, "InternVL", image_settings={"size": {"height": 448, "width": 448}}
    ),
    "Command A Vision": generating("Cohere2Vision", "Cohere2Vision", COHERE),
    "LFM2-VL": generating("Lfm2Vl", "Lfm2Vl", LFM),
    "BLIP-2": generating("Blip2", "Blip", LLAVA, settings={"num_query_tokens": 32}),
    "PaddleOCR-VL": generating("PaddleOCRVL", "PaddleOCRVL", {**QWEN, "image": "<|IMAGE_PLACEHOLDER|>"}),
    "CLIP": Family("CLIPModel", "CLIP", "CLIP", {}),
    "SigLIP": Family("SiglipModel", "Siglip", "Siglip", {}),
}


def tokenizer_with(marks):
    named = {f"{name}_token": mark for name, mark in marks.items()}
    of_bytes = tokenizers.Tokenizer.from_str(tiny_models.tokenizer().backend_tokenizer.to_str())
    of_bytes.add_tokens(["\n" * count for count in (1, 2, 3, 4)])  # which Gemma looks up
    return transformers.TokenizersBackend(
        tokenizer_object=of_bytes,
        bos_token="<s>",
        eos_token="</s>",
        pad_token="<pad>",
        extra_special_tokens=named,
    )


def save(name, folder):
    family = FAMILIES[name]
    tokenizer = tokenizer_with(family.marks)
    config = getattr(transformers, f"{family.stem}Config")(architectures=[family.architecture])
    if config.sub_configs.get("vision_config") and config.vision_config is None:
        config.vision_config = config.sub_configs["vision_config"]()
    for mark, token in family.marks.items():
        for attribute in (f"{mark}_token_id", f"{mark}_token_index"):
            if hasattr(config, attribute):
                setattr(config, attribute, tokenizer.convert_tokens_to_ids(token))
    parts = {
        "image_processor": getattr(transformers, f"{family.image_processor}ImageProcessor")(
            **family.image_settings
        )
    }
    if family.video_processor:
        parts["video_processor"] = getattr(transformers, f"{family.video_processor}VideoProcessor")()
    if name == "Gemma 4":
        parts["feature_extractor"] = transformers.Gemma4AudioFeatureExtractor()
        config.vision_config.default_output_length = 280
    processor = transformers.PROCESSOR_MAPPING[type(config)](tokenizer=tokenizer, **parts, **family.settings)
    for saved in (config, processor):
        saved.save_pretrained(folder)
    return str(folder)


def internvl_chat(folder):
    """Its processor is vLLM's own, and made of Pillow's calls."""
    tokenizer_with(INTERN).save_pretrained(folder)
    config = {
        "architectures": ["InternVLChatModel"],
        "model_type": "llava",
        "vision_config": {"model_type": "clip_vision_model", "image_size": 448, "patch_size": 14},
        "downsample_ratio": 0.5,
        "min_dynamic_patch": 1,
        "max_dynamic_patch": 6,
        "dynamic_image_size": True,
        "use_thumbnail": True,
    }
    (folder / "config.json").write_text(json.dumps(config))
    return str(folder)
