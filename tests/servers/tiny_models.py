"""Models of real classes with a few random weights, and a token for each byte."""

import tokenizers
import torch
import transformers

MARKS = ["<|im_end|>", "<|vision_start|>", "<|vision_end|>", "<|image_pad|>", "<|video_pad|>"]
TEMPLATE = (
    "{% for message in messages %}{% for part in message.content %}"
    "{% if part.type == 'text' %}{{ part.text }}"
    "{% else %}<|vision_start|><|{{ part.type[:5] }}_pad|><|vision_end|>{% endif %}"
    "{% endfor %}{% endfor %}:"
)
# Large weights make the output depend on every input.
SIZES = {"hidden_size": 64, "intermediate_size": 128, "initializer_range": 0.3}
TEXT = {**SIZES, "vocab_size": 320, "num_attention_heads": 2, "num_key_value_heads": 2}
TEXT |= {"max_position_embeddings": 32768, "bos_token_id": 256, "eos_token_id": 256}


def tokenizer():
    alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    of_bytes = tokenizers.Tokenizer(tokenizers.models.BPE({text: n for n, text in enumerate(alphabet)}, []))
    of_bytes.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    of_bytes.decoder = tokenizers.decoders.ByteLevel()
    of_bytes.add_special_tokens(MARKS)
    return transformers.Qwen2Tokenizer(tokenizer_object=of_bytes, eos_token=MARKS[0], unk_token=None)


def llama(folder):
    torch.manual_seed(0)
    transformers.LlamaForCausalLM(
        transformers.LlamaConfig(**TEXT, num_hidden_layers=4)
    ).bfloat16().save_pretrained(folder)
    tokenizer().save_pretrained(folder)
    return str(folder)


def qwen_vl(folder, seed=0, **video_settings):
    rope = {"rope_type": "default", "rope_theta": 10000.0, "mrope_section": [8, 4, 4]}
    names = ("vision_start_token_id", "vision_end_token_id", "image_token_id", "video_token_id")
    config = transformers.Qwen2_5_VLConfig(
        text_config={**TEXT, "num_hidden_layers": 2, "rope_parameters": rope},
        vision_config={
            **SIZES,
            "depth": 1,
            "num_heads": 2,
            "out_hidden_size": 64,
            "fullatt_block_indexes": [0],
        },
        **dict(zip(names, tokenizer().convert_tokens_to_ids(MARKS[1:]), strict=True)),
    )
    torch.manual_seed(seed)
    transformers.Qwen2_5_VLForConditionalGeneration(config).bfloat16().save_pretrained(folder)
    transformers.Qwen2_5_VLProcessor(
        transformers.Qwen2VLImageProcessor(),
        tokenizer(),
        transformers.Qwen2VLVideoProcessor(**video_settings),
        chat_template=TEMPLATE,
    ).save_pretrained(folder)
    return str(folder)
