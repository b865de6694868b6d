"""Slow stand-ins for the CPU kernels that vLLM's wheel, which is built for CUDA, does not have.

They do for greedy sampling and attention without a window.
A cache is [blocks, heads, tokens of a block, head size].
"""

import itertools

import torch

from servers import environment


def spans(boundaries):
    return enumerate(itertools.starmap(slice, itertools.pairwise(boundaries)))


def place_tokens(query_starts, positions, block_table, slots, block_size):
    for request, tokens in spans(query_starts.tolist()):
        blocks = block_table[request].long()[positions[tokens] // block_size]
        slots[tokens] = blocks * block_size + positions[tokens] % block_size


def store_keys_and_values(keys, values, key_cache, value_cache, slots, *unused):
    (kept,) = torch.where(slots >= 0)
    blocks, offsets = slots[kept] // key_cache.shape[2], slots[kept] % key_cache.shape[2]
    key_cache.transpose(1, 2)[blocks, offsets] = keys[kept]
    value_cache.transpose(1, 2)[blocks, offsets] = values[kept]


def attend(
    queries, key_cache, value_cache, out, query_starts, lengths, scale, causal, _, __, block_table, *unused
):
    for request, tokens in spans(query_starts.tolist()):
        positions = torch.arange(int(lengths[request]))
        blocks = block_table[request].long()[positions // key_cache.shape[2]]
        keys, values = (
            cache.transpose(1, 2)[blocks, positions % cache.shape[2]].transpose(0, 1)
            for cache in (key_cache, value_cache)
        )
        is_visible = positions[None, :] <= positions[tokens.start - tokens.stop :, None]
        attended = torch.nn.functional.scaled_dot_product_attention(
            queries[tokens].transpose(0, 1)[None],
            keys[None],
            values[None],
            is_visible if causal else None,
            scale=scale,
            enable_gqa=True,
        )
        out[tokens] = attended[0].transpose(0, 1)


def rotate(positions, queries, keys, head_size, table, is_neox, *unused):
    from vllm.model_executor.layers.rotary_embedding.base import RotaryEmbedding

    rotated = RotaryEmbedding.forward_static(
        positions, queries, keys, head_size, table.shape[-1], table, is_neox
    )
    for target, source in zip((queries, keys), rotated, strict=True):
        if target is not None:
            target[:] = source


def accept_drafts(out, draft_ends, drafts, chosen, bonus, *unused):
    for request, tokens in spans([0, *draft_ends.tolist()]):
        agreed = int((drafts[tokens] == chosen[tokens]).cumprod(0).sum())
        accepted = [*chosen[tokens].tolist(), int(bonus[request])][: agreed + 1]
        out[request, : len(accepted)] = torch.tensor(accepted)


def register():
    # With AMX, vLLM would pack each model's weights by kernels that its wheel does not have either.
    torch.cpu._is_amx_tile_supported = lambda: False
    kernels = torch.ops._C
    kernels.compute_slot_mapping_kernel_impl = place_tokens
    kernels.cpu_attn_reshape_and_cache = store_keys_and_values
    kernels.cpu_attention_with_kv_cache = attend
    kernels.rotary_embedding = rotate
    kernels.rejection_greedy_sample_kernel_impl = accept_drafts
    kernels.greedy_argmax = lambda logits: logits.argmax(dim=-1).flatten()
    kernels.init_cpu_memory_env = kernels.get_scheduler_metadata = lambda *unused: None
    if environment.IS_OLDEST:  # at any temperature, which n > 1 needs
        from vllm.v1.worker.gpu_input_batch import InputBatch

        InputBatch.all_greedy, InputBatch.all_random = True, False
