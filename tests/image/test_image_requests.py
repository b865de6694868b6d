"""Images through the daemon and the tools: sources, presets, lists and files."""

import asyncio
import base64
import io
import json
import re
import subprocess
import sys

import numpy as np
import pytest
import safetensors.numpy
from PIL import Image

import shmtensor
from image.pictures import UNRESIZED, by_pillow, encoded, picture, pixels
from precompute.datasets import failures, precompute
from support.media import noise_wav, pattern_video
from support.media_dump import compute, simd_targets

CLIP = {"image_processor_type": "CLIPImageProcessor"}
IDEFICS = {
    "image_processor_type": "Idefics3ImageProcessor",
    "size": {"longest_edge": 100},
    "max_image_size": {"longest_edge": 32},
}


def decoded(client, source, **options):
    return client.image(source, UNRESIZED, output="frames", channels_last=True, **options)[
        "frame_tensor"
    ].numpy()[0]


def shapes(result):
    return {name: result[name].shape for name in result}


@pytest.mark.parametrize("form", ["jpeg", "png", "webp", "gif", "bmp", "tiff", "avif"])
def test_each_decoder_works_in_the_confined_worker(client, tmp_path, form):
    picture("RGB").save(tmp_path / "file", form)
    tensors, meta = compute("image", tmp_path / "file", "qwen2.5-vl")
    with client.image(tmp_path / "file", "qwen2.5-vl") as result:
        assert result.meta == meta and np.array_equal(result["pixel_values"].numpy(), tensors["pixel_values"])


@pytest.mark.parametrize("background", [None, "white"])
def test_every_kind_of_source(client, tmp_path, background):
    exif, path = Image.Exif(), tmp_path / "a.png"
    exif[0x112] = 6
    picture("RGBA").save(path, exif=exif)
    content, upright = path.read_bytes(), np.asarray(picture("RGBA").transpose(Image.Transpose.ROTATE_270))
    url = "data:image/png;base64," + base64.b64encode(content).decode()
    planes = upright.transpose(2, 0, 1)
    for source in [
        path,
        content,
        io.BytesIO(content),
        url,
        path.as_uri(),
        Image.open(path),
        upright,
        planes,
        planes.copy(),
    ]:
        assert np.array_equal(decoded(client, source, background=background), by_pillow(path, background))
    grey = pixels(9, 7, 1)[..., 0]
    for source in [grey, grey[None], Image.fromarray(grey), Image.fromarray(grey.astype(np.uint16) * 257)]:
        assert np.array_equal(decoded(client, source), np.dstack([grey] * 3))


def clear_sources():
    """Each is transparent in its top left corner, which holds black."""
    rgba = Image.new("RGBA", (8, 6))
    rgba.paste((200, 90, 0, 255), (4, 3, 8, 6))
    keyed = [rgba.convert("RGB").convert(mode) for mode in ("RGB", "L", "P", "1")]
    keyed.append(Image.fromarray(np.asarray(keyed[1]).astype(np.uint16) * 257))
    for image in keyed:
        image.info["transparency"] = image.getpixel((0, 0))
    return [
        *(rgba.convert(mode) for mode in ("RGBA", "RGBa", "LA", "PA")),
        rgba.convert("LA").convert("La"),
        rgba.quantize(8),
        *keyed,
        np.asarray(rgba),
        *(encoded(image, "png") for image in [rgba, rgba.quantize(8), *keyed]),
        *(encoded(rgba, form, lossless=True, exact=True) for form in ("gif", "tiff", "webp")),
    ]


def test_every_kind_of_transparency_is_white_unless_alpha_is_dropped(client):
    for number, source in enumerate(clear_sources()):
        for options, level in [({}, 255), ({"background": None}, 0)]:
            assert decoded(client, source, **options)[0, 0].tolist() == [level] * 3, number
            video = client.video([pixels(6, 8), source], "qwen2.5-vl", size="source", **options)
            assert video["frame_tensor"].numpy()[1, :, 0, 0].tolist() == [level] * 3, number


def test_the_key_of_a_video_that_is_opaque_does_not_depend_on_the_background(client, tmp_path):
    opaque = [pixels(6, 8), *(encoded(picture("RGB"), form) for form in ("jpeg", "png", "webp", "bmp"))]
    for source in (pattern_video(tmp_path / "a.mp4").read_bytes(), opaque):
        choices = [{}, {"background": None}, {"background": "white"}]
        assert len({client.video(source, "frame-cache", **options).key for options in choices}) == 1


def test_a_damaged_image_in_a_list(client):
    whole = encoded(picture("RGB", 90, 120), "jpeg")
    with pytest.raises(shmtensor.BadMedia, match=r'image 1 of the list: .* rows .*damaged="use"'):
        client.video([whole, whole[:-900]], "frame-cache")
    warnings = client.video([whole[:-2], whole[:-900]], "frame-cache", damaged="use").meta["warnings"]
    assert warnings[1].startswith("image 1 of the list: the image is damaged")


def test_each_family_has_its_processors_tensors(client):
    image = pixels(60, 100)
    assert shapes(client.image(image, "qwen2.5-vl")) == {"pixel_values": (32, 1176), "image_grid_thw": (1, 3)}
    assert shapes(client.image(image, "qwen3-vl", output="frames")) == {"frame_tensor": (1, 3, 224, 352)}
    assert shapes(client.image(image, "qwen3-omni", output="frames")) == {"frame_tensor": (1, 3, 64, 96)}
    assert shapes(client.image(image, "qwen2-vl", size=(28, 56), output="frames")) == {
        "frame_tensor": (1, 3, 28, 56)
    }
    assert client.image(image, "qwen2-vl", max_pixels=3136)["image_grid_thw"].numpy().tolist() == [[1, 2, 4]]
    assert shapes(client.image(image, CLIP, dtype="float16")) == {"pixel_values": (1, 3, 224, 224)}
    with client.image(image, IDEFICS, key="req/1") as tiles:
        assert shapes(tiles) == {"pixel_values": (1, 13, 3, 32, 32), "pixel_attention_mask": (1, 13, 32, 32)}
        assert (tiles.key, tiles.meta["rows"], tiles.meta["cols"]) == ("req/1", 3, 4)
    internvl = client.image(image, {"model_type": "internvl", "size": 16})
    assert shapes(internvl) == {"pixel_values": (7, 3, 16, 16), "num_patches": (1,)}


def test_what_the_processor_passes_beats_the_saved_settings_but_not_an_option(client):
    def tiles(settings, **options):
        saved = {"image_processor_type": "GotOcr2ImageProcessor", "size": 16, "crop_to_patches": False}
        return client.image(pixels(60, 100), saved | settings, **options)["pixel_values"].shape[0]

    assert tiles({}) == tiles({"model_type": "internvl"}, crop_to_patches=False) == 1
    assert tiles({"processor_class": "InternVLProcessor"}) == tiles({"model_type": "aya_vision"}) == 7
    assert tiles({"processor_class": "GotOcr2Processor", "crop_to_patches": True}) == 1


@pytest.mark.parametrize("resample", [1, 2, 3])
def test_every_simd_target_gives_the_same_bits(tmp_path, resample):
    picture("RGB", 131, 257).save(tmp_path / "a.png")
    for size in ([131, 50], [300, 257], [17, 701], [1, 1]):
        first, *others = (
            compute("image", tmp_path / "a.png", CLIP, size=size, resample=resample, target=target)[0][
                "pixel_values"
            ]
            for target in simd_targets()
        )
        assert all(np.array_equal(first, other) for other in others)


def test_every_setting_is_in_the_key(client):
    image = pixels(60, 100)
    changes = [
        {},
        {"image_mean": [0.5, 0.5, 0.4]},
        {"image_std": 0.3},
        {"rescale_factor": 0.004},
        {"resample": 2},
        {"size": 230},
        {"crop_size": 200},
        {"do_center_crop": False},
        {"do_normalize": False},
        {"do_normalize": False, "do_rescale": False},
    ]
    assert len({client.image(image, CLIP | change).key for change in changes}) == len(changes)
    client.prefetch("image", clear := pixels(60, 100, 4), CLIP, background=None)
    keys = [client.image(clear, CLIP, background=background).key for background in (None, "none", "white")]
    assert keys[0] == keys[1] != keys[2] == client.image(clear, CLIP | {"size": 224}).key
    assert client.stats()["cache_misses"] == len(changes) + 2


def test_a_folder_is_read_as_transformers_reads_it(client, tmp_path, monkeypatch):
    def side(preset):
        return client.image(pixels(60, 100), preset)["pixel_values"].shape[-1]

    monkeypatch.chdir(tmp_path)
    folder = tmp_path / "model"
    folder.mkdir()
    with pytest.raises(shmtensor.InvalidArgument, match=r"has no preprocessor_config\.json"):
        side(folder)
    (folder / "preprocessor_config.json").write_text('\ufeff{"size": 40}\r\n')
    (folder / "config.json").write_text('{"model_type": "vit"}')
    assert side(folder) == side("model") == side(str(folder)) == 40
    whole = {"image_processor": {"feature_extractor_type": "CLIPFeatureExtractor", "crop_size": 50}}
    (folder / "processor_config.json").write_text(json.dumps(whole))
    assert side(folder) == side(whole) == 50
    folder.rename("qwen3-vl")
    assert side("qwen3-vl") == 1536
    (tmp_path / "qwen3-vl/processor_config.json").write_text("{")
    with pytest.raises(shmtensor.InvalidArgument, match=r"processor_config\.json.* is not valid JSON"):
        side("./qwen3-vl")


@pytest.mark.parametrize("kind", ["audio", "video", "image"])
def test_a_built_in_name_wins_over_a_folder(client, tmp_path, monkeypatch, kind):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(shmtensor.InvalidArgument) as refusal:
        getattr(client, kind)(b"no media", "unknown")
    names = re.findall(r"(?:qwen|whisper|wave|frame)[\w.-]*\w", str(refusal.value))
    assert len(names) >= 5
    for name in names:
        (tmp_path / name).mkdir()
        with pytest.raises(shmtensor.BadMedia):
            getattr(client, kind)(b"no media", name)


def test_models_for_sound(client, tmp_path):
    clip, whisper = (
        noise_wav(tmp_path / "a.wav").read_bytes(),
        {"feature_extractor_type": "WhisperFeatureExtractor"},
    )
    for settings, preset, options in [
        (whisper | {"mel_filters": [[0.123456789] * 201] * 80}, "whisper", {}),
        (whisper | {"feature_size": 128}, "whisper-large-v3", {}),
        (whisper | {"feature_size": 128, "chunk_length": 300}, "qwen2.5-omni", {}),
        (
            {
                "feature_extractor": whisper | {"feature_size": 128},
                "processor_class": "Qwen3OmniMoeProcessor",
            },
            "qwen3-omni",
            {},
        ),
        ({"model_type": "qwen2_audio", "feature_size": 128}, "qwen2-audio", {}),
        ({"model_type": "hubert"}, "waveform", {"normalize": True}),
    ]:
        assert client.audio(clip, settings).key == client.audio(clip, preset, **options).key


@pytest.mark.parametrize(
    ("kind", "settings", "named"),
    [
        ("image", {"image_processor_type": "LlavaNextImageProcessor"}, "LlavaNextImageProcessor"),
        ("image", {"image_processor_type": "Qwen2VL CLIPImageProcessor"}, "Qwen2VL CLIP"),
        ("image", {"model_type": "layoutlmv3"}, "apply_ocr true"),
        ("video", {"model_type": "ernie4_5_vl_moe"}, "draw_on_frames true"),
        ("video", {"model_type": "video_llama_3", "image_std": 0.3}, "use_token_compression true"),
        ("video", {"model_type": "vjepa2", "crop_size": 384}, "size"),
        ("image", {"model_type": "detr"}, "detr"),
        ("image", {}, "no processor class"),
        ("image", CLIP | {"resample": 0}, "resample 0"),
        ("image", CLIP | {"do_pad": True}, "do_pad true"),
        ("image", CLIP | {"use_square_size": True}, "use_square_size"),
        ("image", CLIP | {"size": {"longest_edge": 99}}, "size"),
        ("image", {"model_type": "gemma3", "do_pan_and_scan": True}, "do_pan_and_scan"),
        ("video", {"video_processor_type": "SmolVLMVideoProcessor"}, "SmolVLMVideoProcessor"),
        ("video", {"model_type": "qwen2_vl", "temporal_patch_size": 4}, "temporal_patch_size 4"),
        ("audio", {"feature_extractor_type": "ASTFeatureExtractor"}, "ASTFeatureExtractor"),
        ("audio", {"model_type": "whisper", "n_fft": 512}, "n_fft 512"),
        ("audio", {"model_type": "whisper", "processor_class": "VoxtralProcessor"}, "VoxtralProcessor"),
        ("audio", {"model_type": "whisper", "sampling_rate": 8000}, "sampling_rate 8000"),
    ],
)
def test_what_is_not_reproduced_is_named(client, kind, settings, named):
    with pytest.raises(shmtensor.Unsupported, match=named):
        getattr(client, kind)(b"unread", settings)


def test_bad_requests(client):
    deep = CLIP
    for _ in range(200):
        deep = {"deeper": deep}
    image = pixels(60, 100)
    for source, preset, options, message in [
        (image / 255, CLIP, {}, "pass do_rescale=False"),
        (image[..., :2], CLIP, {}, r"not \[60, 100, 2\]"),
        (image[:0], CLIP, {}, r"not \[0, 100, 3\]"),
        ([image], CLIP, {}, "not a list"),
        (image, "qwen", {}, "unknown preset"),
        (image, "qwen2-vl", {"fps": 2}, "unknown option"),
        (image, "qwen2-vl", {"size": "source"}, "multiples of 28"),
        (image, CLIP, {"max_pixels": 9999}, "unknown option"),
        (image, CLIP, {"image_std": 0}, "image_std must be other than 0"),
        (image, CLIP, {"size": -1}, "size must be"),
        (image, CLIP, {"channels_last": True}, "is for output"),
        (image, deep, {}, "nest deeper"),
        (pixels(1, 300), "qwen2-vl", {}, "aspect ratio"),
        (pixels(1, 60000), CLIP, {}, "would be resized to"),
        (Image.open(io.BytesIO(encoded(picture("RGB"), "png")[:999])), CLIP, {}, "cannot be loaded"),
    ]:
        with pytest.raises((shmtensor.InvalidArgument, shmtensor.BadMedia), match=message):
            client.image(source, preset, **options)


def test_a_list_of_images_is_a_video(daemon, client, tmp_path):
    frames = np.stack([pixels(56, 84, seed=seed) for seed in range(5)])
    Image.fromarray(frames[0]).save(tmp_path / "0.png")
    mixed = [
        tmp_path / "0.png",
        encoded(Image.fromarray(frames[1]), "bmp"),
        Image.fromarray(frames[2]),
        *frames[3:],
    ]
    for source in (mixed, frames):
        with client.video(source, "qwen2.5-vl", size="source", channels_last=True, fps=4) as video:
            assert np.array_equal(video["frame_tensor"].numpy(), frames[[0, 1, 2, 3, 4, 4]])
            assert (video.meta["fps"], video.meta["frame_times"]) == (4, [0, 0.25, 0.5, 0.75, 1, 1])
    assert client.video(mixed, "frame-cache", max_frames=2).meta["frame_indices"] == [0, 4]
    assert client.video(mixed, "qwen2.5-vl", indices=[3]).meta["frame_indices"] == [3]

    clip = pattern_video(tmp_path / "a.mp4")
    sampled = client.video(clip, "qwen2.5-vl", size="source")["frame_tensor"].numpy()
    expected = client.video(clip, "qwen2.5-vl", output="patches").numpy()
    result = asyncio.run(
        shmtensor.AsyncClient(daemon.socket).video(list(sampled), "qwen2.5-vl", output="patches")
    ).numpy()
    assert all(np.array_equal(result[name], expected[name]) for name in expected)

    assert client.video([frames[0], pixels(99, 20)], "frame-cache")["frame_tensor"].shape == (2, 3, 280, 392)
    for source, message in [
        ([], "no images"),
        ([frames[0], b"text"], "image 1 of the list"),
        ([tmp_path / "absent"], "absent"),
    ]:
        with pytest.raises(shmtensor.Error, match=message):
            client.video(source, "frame-cache")


def test_the_tools(daemon, client, tmp_path):
    root, model = tmp_path / "images", tmp_path / "model"
    for folder in (root, model):
        folder.mkdir()
    (model / "preprocessor_config.json").write_text(json.dumps(IDEFICS))
    for name in ("a.JPG", "b.png", "c.webp"):
        picture("RGB").save(root / name)
    (root / "bad.gif").write_bytes(b"GIF89a")

    assert "3 written, 0 skipped, 1 failed" in precompute("image", root, "--preset", model, status=1)
    assert list(failures(root)) == [str(root / "bad.gif")]
    key = daemon.tool("shm-put", "--image", model, root / "b.png", check=True).stdout.strip()
    expected, saved = client.get(key).numpy(), safetensors.numpy.load_file(root / "b.png.safetensors")
    assert saved.keys() == expected.keys() and all(
        np.array_equal(saved[name], expected[name]) for name in saved
    )

    records = [
        {"image": "a.JPG"},
        {"images": ["b.png", "a.JPG"]},
        {"text": ["c.webp"]},
        {"image": [{"url": "c.webp"}]},
    ]
    (tmp_path / "set.json").write_text(json.dumps(records))
    printed = precompute(
        "image", root, tmp_path / "set.json", "--save-dir", tmp_path / "out", "--dtype", "float16", status=1
    )
    assert "2 written" in printed and "passed over 1" in printed and "image is not a path" in printed
    assert safetensors.numpy.load_file(tmp_path / "out/a.JPG.safetensors")["pixel_values"].dtype == np.float16


def test_importing_the_package_imports_no_optional_one():
    code = "import shmtensor.transformers, sys; print({'transformers', 'torch', 'PIL'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
