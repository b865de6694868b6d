"""A model's folder is read at every request, and parsed only when it has changed."""

import json
import os
import time

import pytest

import shmtensor
from image.pictures import pixels

IMAGE = pixels(60, 100)


def side(client, folder):
    return client.image(IMAGE, folder)["pixel_values"].shape[-1]


def test_a_large_config_is_parsed_once(client, tmp_path):
    def cpu_seconds():
        start = time.thread_time()
        assert side(client, tmp_path) == 40
        return time.thread_time() - start

    modules = {f"experts.{i}": {"bits": 4} for i in range(300_000)}
    config = {"limit": float("inf"), "quantization_config": modules, "model_type": "vit"}
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "preprocessor_config.json").write_text('{"size": 40}')
    first = cpu_seconds()
    assert min(cpu_seconds() for _ in range(5)) < first / 2


def test_a_change_that_keeps_the_size_and_the_time_is_seen(client, tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "vit"}')
    settings = tmp_path / "preprocessor_config.json"
    for size in (40, 50, 40):
        settings.write_text(json.dumps({"size": size}))
        os.utime(settings, (0, 0))
        assert side(client, tmp_path) == size
    (tmp_path / "config.json").write_text('{"model_type": "vat"}')
    with pytest.raises(shmtensor.Unsupported, match='model type "vat"'):
        side(client, tmp_path)


def test_a_damaged_config_matters_only_where_the_settings_name_no_class(client, tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "vit",}')
    (tmp_path / "preprocessor_config.json").write_text('{"size": 40}')
    with pytest.raises(shmtensor.InvalidArgument, match=r'/config\.json" is not valid JSON'):
        side(client, tmp_path)
    (tmp_path / "preprocessor_config.json").write_text(
        '{"size": 40, "image_processor_type": "ViTImageProcessor"}'
    )
    assert side(client, tmp_path) == 40


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"a": ' * 17, "nest deeper than 16"),
        ('{"size": 40,\n"image_std": NaN}', "not valid JSON.*in line 2"),
        ('{"a": [' + "0," * 1_100_000, "over 1048576 values"),
        ("{}" + " " * (16 << 20), r"the limit is 16\.0 MiB"),
        (json.dumps({"labels": ["label"] * 20_000}), "the limit is 65536"),
    ],
    ids=["deep", "nan", "values", "file", "recipe"],
)
def test_settings_over_the_limits_are_refused(client, tmp_path, content, message):
    (tmp_path / "preprocessor_config.json").write_text(content)
    with pytest.raises(shmtensor.InvalidArgument, match=message):
        side(client, tmp_path)
