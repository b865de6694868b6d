"""The example that fine-tunes with TRL, on SmolVLM's own processor and a tiny model of that kind."""

import runpy

import numpy as np
import torch
import transformers
from PIL import Image

from support.paths import ROOT


def tiny_model(name):
    config = transformers.AutoConfig.from_pretrained(name)
    small = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    config.vision_config.update(small)
    config.text_config.update(small | {"num_key_value_heads": 1, "head_dim": 8})
    torch.manual_seed(0)
    return transformers.AutoModelForImageTextToText.from_config(config, dtype=torch.float32)


def test_the_losses_are_the_same_and_each_picture_is_prepared_once(tmp_path, daemon, client, monkeypatch):
    monkeypatch.setenv("SHMTENSOR_SOCKET", str(daemon.socket))
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "datasets")
    example = runpy.run_path(str(ROOT / "examples/fine_tune.py"))
    names = ["cat/0.jpg", "cat/1.png", "dog/2.jpg", "dog/3.webp"]
    for seed, name in enumerate(names):
        (tmp_path / "pets" / name).parent.mkdir(parents=True, exist_ok=True)
        pixels = np.random.default_rng(seed).integers(0, 256, (90, 120 + seed, 3), np.uint8)
        Image.fromarray(pixels).save(tmp_path / "pets" / name)
    processor = transformers.AutoProcessor.from_pretrained(example["MODEL"], size={"longest_edge": 512})

    def losses(plain):
        settings = {"output_dir": tmp_path / "out", "num_train_epochs": 2}
        model = tiny_model(example["MODEL"])
        return example["losses_of"](
            example["trainer_for"](model, processor, str(tmp_path / "pets"), plain, **settings)
        )

    expected = losses(plain=True)
    assert len(set(expected)) == 4
    assert client.stats()["cache_misses"] == 0
    assert losses(plain=False) == expected
    assert client.stats()["cache_misses"] == len(names)
