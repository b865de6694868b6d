"""Models that hear: a tiny Qwen2-Audio, and the settings alone of some other families."""

import safetensors.torch
import tokenizers
import torch
import transformers

from servers import tiny_models

MARKS = {"audio_token": "<|AUDIO|>", "audio_bos_token": "<|audio_bos|>", "audio_eos_token": "<|audio_eos|>"}
TEMPLATE = (
    "{% for message in messages %}{% for part in message.content %}"
    "{% if part.type == 'text' %}{{ part.text }}{% else %}SOUND{% endif %}"
    "{% endfor %}{% endfor %}:"
)
QWEN_TEMPLATE = TEMPLATE.replace("SOUND", "<|audio_bos|><|AUDIO|><|audio_eos|>")


def tokenizer(marks):
    of_bytes = tokenizers.Tokenizer.from_str(tiny_models.tokenizer().backend_tokenizer.to_str())
    of_bytes.add_special_tokens(list(marks.values()))
    return transformers.Qwen2Tokenizer(
        tokenizer_object=of_bytes, eos_token=tiny_models.MARKS[0], unk_token=None, extra_special_tokens=marks
    )


def qwen_audio(folder):
    words = tokenizer(MARKS)
    encoder = {"d_model": 32, "encoder_layers": 1, "encoder_attention_heads": 1, "encoder_ffn_dim": 32}
    config = transformers.Qwen2AudioConfig(
        audio_config={**encoder, "num_mel_bins": 128, "initializer_range": 0.3},
        text_config={**tiny_models.TEXT, "model_type": "qwen2", "num_hidden_layers": 1},
        audio_token_index=words.audio_token_id,
    )
    torch.manual_seed(0)
    transformers.Qwen2AudioForConditionalGeneration(config).save_pretrained(folder)
    # transformers nests the language model once more than the published checkpoints do.
    saved = safetensors.torch.load((folder / "model.safetensors").read_bytes())
    renamed = {name.replace(".model.model.", ".model."): weights for name, weights in saved.items()}
    safetensors.torch.save_file(renamed, folder / "model.safetensors")
    extractor = transformers.WhisperFeatureExtractor(feature_size=128)
    transformers.Qwen2AudioProcessor(extractor, words, chat_template=QWEN_TEMPLATE).save_pretrained(folder)
    return str(folder)


def qwen_omni(folder, stem, **extractor_settings):
    """`stem` is Qwen2_5Omni, which pads to 300 s, or Qwen3OmniMoe, which pads to a whole frame."""
    names = ("vision_bos_token", "vision_eos_token", "image_token", "video_token")
    words = tokenizer(MARKS | dict(zip(names, tiny_models.MARKS[1:], strict=True)))
    getattr(transformers, f"{stem}Config")(architectures=[f"{stem}ForConditionalGeneration"]).save_pretrained(
        folder
    )
    getattr(transformers, f"{stem}Processor")(
        image_processor=transformers.Qwen2VLImageProcessor(),
        video_processor=transformers.Qwen2VLVideoProcessor(),
        feature_extractor=transformers.WhisperFeatureExtractor(feature_size=128, **extractor_settings),
        tokenizer=words,
        chat_template=QWEN_TEMPLATE,
    ).save_pretrained(folder)
    return str(folder)


def granite_speech(folder):
    """Its features are not Whisper's, and its prompt's length is taken from the samples."""
    words = tokenizer({"audio_token": "<|audio|>"})
    transformers.GraniteSpeechConfig(
        architectures=["GraniteSpeechForConditionalGeneration"], audio_token_index=words.audio_token_id
    ).save_pretrained(folder)
    transformers.GraniteSpeechProcessor(
        transformers.GraniteSpeechFeatureExtractor(),
        words,
        chat_template=TEMPLATE.replace("SOUND", "<|audio|>"),
    ).save_pretrained(folder)
    return str(folder)
