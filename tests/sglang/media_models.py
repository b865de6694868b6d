"""The tiny Qwen models of vLLM's tests, and one more."""

import torch
import transformers

from servers import tiny_models


def qwen3_vl(folder):
    """SGLang prepares its images by another route than Qwen2.5-VL's, and its prompt has a video's times."""
    words = tiny_models.tokenizer()
    rope = {
        "rope_type": "default",
        "rope_theta": 10000.0,
        "mrope_section": [8, 4, 4],
        "mrope_interleaved": True,
    }
    names = ("vision_start_token_id", "vision_end_token_id", "image_token_id", "video_token_id")
    config = transformers.Qwen3VLConfig(
        text_config={**tiny_models.TEXT, "num_hidden_layers": 2, "head_dim": 32, "rope_parameters": rope},
        vision_config={
            **tiny_models.SIZES,
            "depth": 2,
            "num_heads": 2,
            "out_hidden_size": 64,
            "deepstack_visual_indexes": [0],
        },
        **dict(zip(names, words.convert_tokens_to_ids(tiny_models.MARKS[1:]), strict=True)),
    )
    torch.manual_seed(0)
    transformers.Qwen3VLForConditionalGeneration(config).bfloat16().save_pretrained(folder)
    halves = {"image_mean": [0.5] * 3, "image_std": [0.5] * 3}
    transformers.Qwen3VLProcessor(
        transformers.Qwen2VLImageProcessor(patch_size=16, **halves),
        words,
        transformers.Qwen3VLVideoProcessor(),
        chat_template=tiny_models.TEMPLATE,
    ).save_pretrained(folder)
    return str(folder)
