"""What transformers' models return goes in whole, with its KV cache, or is refused by its path."""

import re

import pytest
import torch
import transformers
from torch.testing._internal.two_tensor import TwoTensor
from transformers import DynamicCache, EncoderDecoderCache, QuantizedCache, StaticCache

import shmtensor

IDS = torch.tensor([[1, 2, 3, 4, 5, 6]])
SMALL = {
    "vocab_size": 9,
    "hidden_size": 16,
    "intermediate_size": 16,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
}


def model_of(kind, **settings):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **SMALL | settings)
    return transformers.AutoModelForCausalLM.from_config(config).eval().requires_grad_(False)


def through(client, value):
    client.put("k", value)
    return client.take("k").torch()


def pairs(cache):
    return [[layer.keys, layer.values] for layer in cache.layers]


def assert_equal(got, wanted):
    torch.testing.assert_close(got, wanted, rtol=0, atol=0)


def test_an_output_comes_back_with_keys_and_values_by_layer(client):
    output = model_of("llama").to(torch.bfloat16)(IDS, output_hidden_states=True)
    client.put("k", output)
    assert {"hidden_states.2", "past_key_values.1.0"} <= set(client.get("k"))
    assert_equal(
        client.get("k").torch(),
        {
            "logits": output.logits,
            "past_key_values": pairs(output.cache),
            "hidden_states": output.hidden_states,
        },
    )


def test_a_tuple_a_bare_cache_and_a_generation(client):
    model = model_of("llama")
    logits, cache = model(IDS, return_dict=False)
    assert_equal(through(client, (logits, cache)), [logits, pairs(cache)])
    assert_equal(through(client, cache), pairs(cache))
    as_tuples = tuple(map(tuple, pairs(cache)))
    assert_equal(through(client, {"past_key_values": as_tuples})["past_key_values"], pairs(cache))
    generated = model.generate(IDS, max_new_tokens=2, do_sample=False, return_dict_in_generate=True)
    assert_equal(through(client, generated)["past_key_values"], pairs(generated.cache))


@pytest.mark.parametrize("static", [False, True])
def test_the_reader_goes_on_where_the_writer_stopped(client, static):
    model = model_of("llama")
    cache = StaticCache(model.config, max_cache_len=32) if static else DynamicCache()
    stored = through(client, model(IDS[:, :-1], cache=cache))["past_key_values"]
    assert stored[0][0].shape[2] == 5
    resumed = model(IDS[:, -1:], cache=DynamicCache(stored))
    torch.testing.assert_close(resumed.logits[:, -1], model(IDS).logits[:, -1])


@pytest.mark.parametrize(("static", "rows"), [(False, 3), (True, 4)])
def test_a_sliding_layer_gives_the_tokens_that_it_holds(client, static, rows):
    model = model_of("mistral", sliding_window=4)
    cache = StaticCache(model.config, max_cache_len=32) if static else DynamicCache(config=model.config)
    keys, values = through(client, model(IDS, cache=cache))["past_key_values"][0]
    whole = model(IDS, cache=DynamicCache()).cache.layers[0]
    assert_equal([keys, values], [whole.keys[:, :, -rows:], whole.values[:, :, -rows:]])


def test_an_encoder_decoder_has_four_tensors_a_layer(client):
    config = transformers.T5Config(vocab_size=9, d_model=8, d_kv=4, d_ff=8, num_layers=2, num_heads=2)
    model = transformers.T5Model(config).eval().requires_grad_(False)
    output = model(IDS, decoder_input_ids=IDS[:, :2])
    stored = through(client, output)["past_key_values"]
    assert [tensor.shape[2] for tensor in stored[1]] == [2, 2, 6, 6]
    rebuilt = EncoderDecoderCache(stored)
    for half in ("self_attention_cache", "cross_attention_cache"):
        assert_equal(pairs(getattr(rebuilt, half)), pairs(getattr(output.cache, half)))


def test_a_layer_that_holds_nothing_is_two_nones(client):
    config = model_of("llama").config
    for cache in (DynamicCache(config=config), StaticCache(config, max_cache_len=4)):
        assert through(client, {"cache": cache}) == {"cache": [[None, None]] * 2}


def test_the_lists_of_older_releases(client):
    cache, keys, values = DynamicCache(), torch.ones(1, 1, 2, 2), torch.zeros(1, 1, 2, 2)
    cache.__dict__ = {"key_cache": [keys], "value_cache": [values], "_seen_tokens": 2}
    assert_equal(through(client, cache), [[keys, values]])


def test_an_attribute_that_was_added_to_an_output_is_kept(client):
    output = model_of("llama")(IDS, use_cache=False)
    output.pooled = output.logits.mean(1)
    assert_equal(through(client, output), {"logits": output.logits, "pooled": output.pooled})


def quantized():
    model = model_of("llama")
    return model(IDS, cache=QuantizedCache("fp8", model.config))


def with_a_state_of_its_own():
    output = model_of("llama")(IDS)
    output.cache.linear_cache = [torch.ones(2)]
    return output


@pytest.mark.parametrize(
    ("make", "path"),
    [
        (lambda: model_of("mamba")(IDS), "past_key_values.0.conv_states"),
        (
            lambda: model_of("lfm2", layer_types=["full_attention", "conv"])(IDS),
            "past_key_values.1.conv_states",
        ),
        (quantized, "past_key_values.0._quantized_keys"),
        (with_a_state_of_its_own, "past_key_values.linear_cache"),
        (lambda: {"a": [3]}, "a.0"),
        (lambda: {"a": [torch.empty(2, device="meta")]}, "a.0"),
        (lambda: {"a": [torch.empty(2, dtype=torch.bits8)]}, "a.0"),
        (lambda: {"a": [torch.nested.nested_tensor([torch.ones(2)], layout=torch.jagged)]}, "a.0"),
        (lambda: {"a": [TwoTensor(torch.ones(2), torch.ones(2))]}, "a.0"),
        (lambda: {"a": [torch.ones(1)] * 1025}, "a.1024"),
    ],
)
def test_what_cannot_be_stored_is_refused_by_its_path(client, make, path):
    with pytest.raises(shmtensor.InvalidArgument, match=re.escape(repr(path))):
        client.put("k", make())
    assert client.list() == []
