"""A probe's tokens against those that real processors put into a prompt."""

import inspect

import pytest
import tokenizers
import transformers
from PIL import Image

from image.pictures import pixels
from video.clips import make_clip

SIZES = [(90, 301), (400, 230), (17, 40)]
SMALL_TILES = {"size": {"longest_edge": 200}, "max_image_size": {"longest_edge": 64}}
MARKS = """image video audio boi eoi boa eoa start_image end_image context_image image_start image_end
    video_start video_end vision_start vision_end vision_bos vision_eos img_line_break image_boundary"""


def whole_processor(name, image_part, video_part=None, part_settings=None, **settings):
    """With a tokenizer of single characters, which has every mark that these processors ask for."""
    marks = {f"{mark}_token": f"<|{mark}|>" for mark in MARKS.split()} | {"image_token": "<image>"}
    characters = tokenizers.Tokenizer(tokenizers.models.BPE({chr(code): code for code in range(128)}, []))
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=characters,
        extra_special_tokens=marks,
        pad_token="\0",
        bos_token="\1",
        eos_token="\2",
    )
    real = getattr(transformers, f"{name}Processor")
    parts = {"image_processor": getattr(transformers, f"{image_part}ImageProcessor")(**part_settings or {})}
    if "video_processor" in inspect.signature(real).parameters:
        parts["video_processor"] = getattr(transformers, f"{video_part or name}VideoProcessor")()
    return real(tokenizer=tokenizer, **parts, **settings)


def count(processor, inputs, token):
    return list(inputs["input_ids"][0]).count(processor.tokenizer.convert_tokens_to_ids(token))


@pytest.mark.parametrize(
    ("name", "image_part", "settings"),
    [
        *(
            (name, name, {})
            for name in ("Qwen2VL", "Glm4v", "Glm5Next", "PaddleOCRVL", "HunYuanVL", "HYV4VL")
        ),
        *((name, name, {}) for name in ("VideoLlama3", "Cosmos3Edge", "Gemma3", "Chameleon")),
        ("HunYuanVL", "HunYuanVL", {"cat_extra_token": False, "part_settings": {"spatial_patch_size": 2}}),
        ("Gemma3", "Gemma3", {"image_seq_length": 7}),
        ("Llava", "CLIP", {"patch_size": 14}),
        (
            "Llava",
            "CLIP",
            {"patch_size": 16, "num_additional_image_tokens": 2, "vision_feature_select_strategy": "default"},
        ),
        ("PaliGemma", "Siglip", {"part_settings": {"image_seq_length": 11}}),
        ("Idefics3", "Idefics3", {"image_seq_len": 5, "part_settings": SMALL_TILES}),
        ("InternVL", "GotOcr2", {"image_seq_length": 9, "part_settings": {"size": 56}}),
        (
            "AyaVision",
            "GotOcr2",
            {"img_size": 112, "patch_size": 14, "downsample_factor": 2, "part_settings": {"size": 56}},
        ),
        ("Cohere2Vision", "Cohere2Vision", {"part_settings": {"size": 64, "patch_size": 3}}),
        # The daemon has no recipe for these.
        (
            "Llama4",
            "Llama4",
            {"fake_image_token": "<image>", "image_token": "<image>", "part_settings": {"max_patches": 2}},
        ),
        ("LlavaNext", "LlavaNext", {"patch_size": 14}),
        ("Idefics2", "Idefics2", {"image_seq_len": 3, "part_settings": {"do_image_splitting": True}}),
    ],
    ids=str,
)
def test_an_images_tokens(client, tmp_path, name, image_part, settings):
    processor = whole_processor(name, image_part, **settings)
    token = str(
        getattr(processor, "img_patch_token", "<image>" if name == "Gemma3" else processor.image_token)
    )
    prompt = {
        "Gemma3": "<|boi|>",
        "Llama4": "<image>",
        "HunYuanVL": "<|image_start|><image><|image_end|>",
    }.get(name, str(processor.image_token))
    processor.tokenizer.add_tokens([token], special_tokens=True)
    processor.save_pretrained(tmp_path)
    for size in SIZES:
        image = Image.fromarray(pixels(*size))
        image.save(tmp_path / "a.bmp")
        expected = count(processor, processor(text=prompt, images=[image]), token)
        assert client.probe(tmp_path / "a.bmp", tmp_path)["tokens"] == expected > 0


@pytest.mark.parametrize(
    ("name", "image_part", "options"),
    [
        ("Qwen3VL", "Qwen2VL", {}),
        ("Glm4v", "Glm4v", {}),
        ("HYV4VL", "HYV4VL", {"fps": 3}),
        ("InternVL", "GotOcr2", {"num_frames": 3}),
    ],
    ids=str,
)
def test_a_videos_tokens(client, tmp_path, name, image_part, options):
    processor, path = whole_processor(name, image_part), make_clip(tmp_path / "a.mp4", frames=77)
    processor.save_pretrained(tmp_path)
    token = processor.image_token if name in ("Glm4v", "InternVL") else processor.video_token
    keywords = {"text": processor.video_token, "videos": [str(path)], "do_sample_frames": True, **options}
    assert (
        client.probe(path, tmp_path, **options)["tokens"]
        == count(processor, processor(**keywords), token)
        > 0
    )
