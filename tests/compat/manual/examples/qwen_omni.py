"""A Qwen2.5-Omni thinker takes a video with its sound from the daemon, in place of transformers' processor.

python examples/qwen_omni.py clip.mp4

The model is tiny and random, so that nothing is downloaded. With a real one, tokenize the chat template's
text without the processor, and pass those ids to model_inputs().
"""

import sys
from typing import Any

import torch
from transformers import Qwen2_5OmniThinkerConfig, Qwen2_5OmniThinkerForConditionalGeneration

import shmtensor

VOCABULARY = [
    *("<|AUDIO|>", "<|IMAGE|>", "<|VIDEO|>", "<|audio_bos|>", "<|audio_eos|>", "<|vision_bos|>"),
    *("<|vision_eos|>", "user", "what", "happens", "here", "assistant"),
]
TOKEN = {word: number for number, word in enumerate(VOCABULARY)}
PROMPT = "user <|vision_bos|> <|VIDEO|> <|vision_eos|> what happens here assistant"
SAMPLING: dict[str, Any] = {"fps": 2, "min_pixels": 4 * 28**2, "max_pixels": 16 * 28**2}


def placeholders(config: Any, grid: list[int], seconds_per_grid: torch.Tensor, audio_count: int) -> list[int]:
    """What replaces the one video token: a token for each embedding, with picture and sound taking turns."""
    steps, height, width = grid
    tokens_per_step = height * width // config.vision_config.spatial_merge_size**2
    # Each token has a position in time; a sound token lasts one position.
    step_positions = (torch.arange(steps) * seconds_per_grid * config.position_id_per_seconds).long()
    video = chunk_lengths(config, step_positions.repeat_interleave(tokens_per_step).tolist())
    audio = chunk_lengths(config, list(range(audio_count)))

    tokens = [config.audio_start_token_id]
    for chunk in range(max(len(video), len(audio))):
        tokens += [config.video_token_id] * sum(video[chunk : chunk + 1])
        tokens += [config.audio_token_id] * sum(audio[chunk : chunk + 1])
    return [*tokens, config.audio_end_token_id]


def chunk_lengths(config: Any, positions: list[int]) -> list[int]:
    """Cuts tokens into chunks of 2 s as the model does: where frames are further apart, none is empty."""
    lengths = [0]
    for position in positions:
        if position >= len(lengths) * config.seconds_per_chunk * config.position_id_per_seconds:
            lengths.append(0)
        lengths[-1] += 1
    return lengths


def model_inputs(
    client: shmtensor.Client, config: Any, prompt: list[int], path: str, **sampling: Any
) -> dict[str, Any]:
    """The arguments of forward() or generate(), for a prompt that holds one video token."""
    client.prefetch("audio", path, "qwen2.5-omni")  # computed while we wait for the frames
    with client.video(path, "qwen2.5-omni", output="patches", **sampling) as video:
        pixels, grid = video["pixel_values_videos"].torch(), video["video_grid_thw"].torch()
        seconds_per_grid = video["second_per_grid_ts"].torch()
    with client.audio(path, "qwen2.5-omni", align=True) as sound:
        features = sound["input_features"].torch()
        length, audio_count = int(sound["feature_length"].numpy()), int(sound["audio_token_length"].numpy())

    at = prompt.index(config.video_token_id)
    expanded = placeholders(config, grid[0].tolist(), seconds_per_grid, audio_count)
    input_ids = torch.tensor([prompt[:at] + expanded + prompt[at + 1 :]])
    return {
        "input_ids": input_ids,
        "attention_mask": torch.ones_like(input_ids),
        "pixel_values_videos": pixels,
        "video_grid_thw": grid,
        "video_second_per_grid": seconds_per_grid,
        "input_features": features[None],
        # 1 for a real frame and 0 for padding. In a batch, pad the features to the longest clip.
        "feature_attention_mask": (torch.arange(features.shape[1]) < length).long()[None],
        "use_audio_in_video": True,
    }


def tiny_thinker() -> Any:
    torch.manual_seed(0)
    config = Qwen2_5OmniThinkerConfig(
        text_config={
            "vocab_size": len(VOCABULARY),
            "hidden_size": 32,
            "intermediate_size": 64,
            "num_hidden_layers": 2,
            "num_attention_heads": 2,
            "num_key_value_heads": 2,
            "rope_parameters": {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [2, 3, 3]},
        },
        vision_config={
            "depth": 1,
            "hidden_size": 32,
            "intermediate_size": 64,
            "num_heads": 2,
            "out_hidden_size": 32,
            "fullatt_block_indexes": [0],
        },
        audio_config={
            "encoder_layers": 1,
            "d_model": 32,
            "encoder_ffn_dim": 64,
            "encoder_attention_heads": 2,
            "output_dim": 32,
        },
        audio_token_index=TOKEN["<|AUDIO|>"],
        image_token_index=TOKEN["<|IMAGE|>"],
        video_token_index=TOKEN["<|VIDEO|>"],
        audio_start_token_id=TOKEN["<|audio_bos|>"],
        audio_end_token_id=TOKEN["<|audio_eos|>"],
    )
    config.vision_start_token_id = TOKEN["<|vision_bos|>"]
    model: torch.nn.Module = Qwen2_5OmniThinkerForConditionalGeneration(config)
    return model.eval()


def main(path: str) -> None:
    model, prompt = tiny_thinker(), [TOKEN[word] for word in PROMPT.split()]
    with shmtensor.Daemon() as daemon, shmtensor.Client(daemon.socket) as client:
        inputs = model_inputs(client, model.config, prompt, path, **SAMPLING)
    with torch.inference_mode():
        logits = model(**inputs).logits[0]
    print(f"{len(logits)} tokens in; the likeliest next one is {VOCABULARY[logits[-1].argmax()]!r}")


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) == 2 else sys.exit(__doc__))
