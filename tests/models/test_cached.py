"""Cached functions with torch, real models and datasets."""

import copy
import functools
import gc
import os
import runpy
import sys
import types
import weakref

import datasets
import pytest
import torch
import transformers
from datasets.fingerprint import Hasher
from torchvision import tv_tensors

import shmtensor
from support.paths import ROOT

pytestmark = pytest.mark.filterwarnings("error:.*is computed and not cached")
X = torch.ones(2, 4)


@pytest.fixture
def cached(client):
    return functools.partial(shmtensor.cached, client=client)


@pytest.fixture
def count(client):
    return lambda: len(client.list("cached/"))


def test_tensors_and_a_models_output_come_back_as_they_were(cached, capsys):
    config = transformers.LlamaConfig(
        vocab_size=16, hidden_size=8, intermediate_size=8, num_hidden_layers=2, num_attention_heads=2
    )
    model = transformers.LlamaModel(config).eval()

    @cached(version="1")
    @torch.no_grad()
    def run(tokens):
        print("computing")
        output = model(tokens, output_hidden_states=True, use_cache=True)
        return output, X.T.bfloat16(), X.max(0), X.shape, X.dtype, X.device

    tokens = torch.tensor([[1, 2, 3]])
    (computed, *rest), (found, *again) = run(tokens), run(tokens.clone())
    assert capsys.readouterr().out == "computing\n"
    assert repr(again) == repr(rest)
    assert again[0].stride() == rest[0].stride()
    assert (type(found), list(found)) == (type(computed), list(computed))
    assert found[0] is found.last_hidden_state
    torch.testing.assert_close(found.hidden_states, computed.hidden_states, rtol=0, atol=0)
    with torch.no_grad():  # the cache of keys and values goes on as the original does
        ours, theirs = (model(tokens, None, None, output[1])[0] for output in (found, computed))
    assert torch.equal(ours, theirs)


def test_torchvisions_tensors_and_the_rows_of_a_dataset(cached, count):
    boxes = tv_tensors.BoundingBoxes(X, format="XYXY", canvas_size=(8, 8))
    clone = cached(lambda boxes: boxes.clone())
    assert repr(clone(boxes)) == repr(clone(boxes)) == repr(boxes)
    doubled = cached(lambda row: {"y": 2 * row["x"]})
    assert datasets.Dataset.from_dict({"x": [1, 2, 1]}).map(doubled)["y"][:] == [2, 4, 2]
    assert count() == 3


def test_a_model_needs_a_version_and_even_then_another_gives_its_own_result(cached, count):
    @torch.no_grad()
    def run(model, x):
        return model(x)

    first, second = (torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.LeakyReLU()) for _ in range(2))
    for function in (lambda: cached(run)(first, X), cached(lambda: run(first, X))):
        with pytest.raises(shmtensor.InvalidArgument, match=r"Sequential, a model.*name a version"):
            function()
    vouched = cached(run, version="1")
    for model in (first, copy.deepcopy(first), second):
        assert torch.equal(vouched(model, X), model(X))
    assert count() == 2

    first(X).sum().backward()
    for change in (
        torch.optim.SGD(first.parameters(), 1).step,
        lambda: setattr(first[1], "negative_slope", 0.5),
        lambda: first.register_forward_hook(lambda module, inputs, output: output + 1),
        lambda: first.append(torch.nn.Tanh()),
    ):
        before = vouched(first, X)
        change()
        assert torch.equal(vouched(first, X), first(X))
        assert not torch.equal(before, first(X))


def test_a_model_is_not_kept_alive(cached):
    model = torch.nn.Linear(4, 4).requires_grad_(False)
    model.forward = functools.partial(torch.nn.Linear.forward, model)  # as accelerate does
    cached(lambda model: model(X), version="1")(model)
    model = weakref.ref(model)
    gc.collect()
    assert model() is None


def test_autocast_and_the_default_type_count(cached, count):
    square = cached(lambda x: (x @ x.T, torch.ones(1)))
    for _ in range(2):
        assert square(X)[0].dtype == torch.float32
        for dtype in (torch.bfloat16, torch.float16):
            with torch.autocast("cpu", dtype):
                assert square(X)[0].dtype == dtype
        torch.set_default_dtype(torch.float64)
        try:
            assert square(X)[1].dtype == torch.float64
        finally:
            torch.set_default_dtype(torch.float32)
    assert count() == 4


def test_a_result_that_requires_a_gradient_is_refused_also_after_one_that_does_not(cached, count):
    model = torch.nn.Linear(4, 4)
    run = cached(lambda x: model(x), version="1")
    with torch.no_grad():
        run(X)
    with pytest.raises(shmtensor.InvalidArgument, match="requires a gradient"):
        run(X)
    model.requires_grad_(False)
    with torch.inference_mode():
        run(X)
    run(X)
    assert count() == 2  # for a frozen model the mode makes no difference


def test_dropout_and_generators_are_not_frozen(cached, count):
    dropout, generator = torch.nn.Dropout(), torch.Generator()

    def fresh(x):
        own = torch.Generator()
        own.seed()
        return torch.rand(x.shape, generator=own)

    for function in (fresh, lambda x: torch.rand(x.shape, generator=generator), lambda x: dropout(x)):
        draw = cached(function)
        with pytest.warns(RuntimeWarning, match="is computed and not cached"):
            assert not torch.equal(draw(torch.ones(100)), draw(torch.ones(100)))
    assert count() == 0
    dropout.eval()
    assert torch.equal(draw(X), X)
    cached(lambda seed: torch.rand(2, generator=torch.Generator().manual_seed(seed)))(1)
    assert count() == 2


MAPPED = """
import shmtensor
SCALE = 2
def helper(x): return x + 1

@shmtensor.cached
def encode(x): return SCALE * helper(x)

def row(example): return {"y": encode(example["x"])}
"""


@pytest.mark.parametrize("name", ["__main__", "library"])
def test_the_fingerprint_for_datasets_follows_the_code(name, daemon, monkeypatch):
    monkeypatch.setenv("SHMTENSOR_SOCKET", daemon.socket)

    def fingerprint(old="", new="", calls=0):
        monkeypatch.setitem(sys.modules, name, module := types.ModuleType(name))
        module.__file__ = os.path.join(os.getcwd(), f"{name}.py")
        exec(MAPPED.replace(old, new), vars(module))
        for x in range(calls):
            module.encode(x)
        return Hasher.hash(module.row if name == "__main__" else module.encode)

    assert fingerprint() == fingerprint(calls=2)
    assert (
        len({fingerprint(), fingerprint("= 2", "= 3"), fingerprint("+ 1", "+ 2"), fingerprint("*", "-")}) == 4
    )


def test_the_text_encoder_example_encodes_each_prompt_once(daemon, count, monkeypatch, capfd):
    monkeypatch.setenv("SHMTENSOR_SOCKET", daemon.socket)
    example = types.SimpleNamespace(**runpy.run_path(str(ROOT / "examples" / "text_encoder.py")))
    example.main()
    lines = capfd.readouterr().out.splitlines()
    prompts = set(example.PROMPTS)
    assert sorted(line for line in lines if line.startswith("encoding")) == sorted(
        f"encoding {prompt!r}" for prompt in prompts
    )
    assert sum(line.startswith("epoch") for line in lines) == 2

    captions = example.Captions(example.PROMPTS)  # as in a later run
    found = [captions[index] for index in range(len(captions))]
    assert (capfd.readouterr().out, count()) == ("", len(prompts))
    for prompt, states in zip(example.PROMPTS, found, strict=True):
        tokens = captions.tokenizer(prompt, return_tensors="pt")
        torch.testing.assert_close(states, captions.encoder(**tokens).last_hidden_state[0])

    tokenizer = captions.tokenizer
    tokenize = shmtensor.cached(lambda text: tokenizer(text, padding="max_length", max_length=8))
    assert tokenize("a red fox").word_ids() == tokenize("a red fox").word_ids()
    assert count() == len(prompts) + 1
    for change in (lambda: tokenizer.add_tokens(["fox"]), lambda: setattr(tokenizer, "padding_side", "left")):
        before = tokenize("a red fox")
        change()
        assert tokenize("a red fox") == tokenize.__wrapped__("a red fox") != before
