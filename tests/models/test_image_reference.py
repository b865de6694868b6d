"""Images and models' videos against transformers' default processors, bit for bit."""

import itertools
import random

import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from transformers.image_utils import load_image
from transformers.models.qwen2_vl.image_processing_qwen2_vl import smart_resize

import shmtensor
from image.pictures import picture, pixels
from support.media_dump import compute, simd_targets
from video.clips import H264, make_clip, make_idling_clip

pytestmark = pytest.mark.skipif(
    torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"),
    reason="torch resizes otherwise without AVX2",
)

CLASSES = [
    *(
        (name, {})
        for name in (
            "CLIP",
            "Bit",
            "Llava",
            "ChineseCLIP",
            "Siglip",
            "ViT",
            "Blip",
            "DeiT",
            "Gemma3",
            "Qwen2VL",
        )
    ),
    ("Qwen2VL", {"min_pixels": 200_000, "max_pixels": 300_000, "patch_size": 16, "resample": 2}),
    (
        "Qwen2VL",
        {"size": {"shortest_edge": 999, "longest_edge": 9999}, "merge_size": 3, "temporal_patch_size": 1},
    ),
    ("CLIP", {"size": 97, "crop_size": {"height": 120, "width": 81}, "resample": 1, "do_normalize": False}),
    (
        "CLIP",
        {
            "size": {"shortest_edge": 100, "longest_edge": 133},
            "do_center_crop": False,
            "rescale_factor": 0.0078,
        },
    ),
    (
        "Siglip",
        {"size": {"max_height": 99, "max_width": 140}, "do_rescale": False, "image_mean": [120, 110, 100]},
    ),
    ("ViT", {"do_resize": False, "do_center_crop": True, "crop_size": 150}),
    ("Idefics3", {"size": {"longest_edge": 301}, "max_image_size": {"longest_edge": 64}}),
    ("Idefics3", {"do_resize": False, "max_image_size": {"longest_edge": 256}, "do_pad": False}),
    ("SmolVLM", {"size": {"longest_edge": 200}, "do_image_splitting": False}),
    ("GotOcr2", {}),
    ("GotOcr2", {"crop_to_patches": True, "size": {"height": 56, "width": 70}, "min_patches": 2}),
    ("GotOcr2", {"crop_to_patches": True, "size": {"height": 112, "width": 112}}),
]


def assert_same(result, reference):
    assert list(result) == list(reference)
    for name, expected in reference.items():
        assert result[name].dtype == expected.dtype and torch.equal(result[name], expected), name


def random_sizes(seed, count):
    rng = random.Random(str(seed))
    return [(int(2 ** rng.uniform(4, 10)), int(2 ** rng.uniform(4, 10))) for _ in range(count)]


@pytest.mark.parametrize(("name", "settings"), CLASSES, ids=str)
def test_each_class_from_its_folder(client, tmp_path, name, settings):
    processor = getattr(transformers, f"{name}ImageProcessor")(**settings)
    processor.save_pretrained(tmp_path)
    only_the_changes = {"image_processor_type": type(processor).__name__, **settings}
    for (height, width), preset in zip(
        [(224, 224), (300, 600), *random_sizes(name, 12)], itertools.cycle([tmp_path, only_the_changes])
    ):
        image = pixels(height, width)
        assert_same(
            client.image(image, preset).torch(), processor(Image.fromarray(image), return_tensors="pt")
        )


UNNORMALISED = {"do_rescale": False, "do_normalize": False}


@pytest.mark.parametrize(("name", "settings"), CLASSES, ids=str)
def test_each_class_without_normalising(client, name, settings):
    processor, image = getattr(transformers, f"{name}ImageProcessor")(**settings), pixels(130, 250)
    reference = processor(Image.fromarray(image), return_tensors="pt", **UNNORMALISED)
    assert_same(client.image(image, processor.to_dict(), **UNNORMALISED).torch(), reference)
    reference["pixel_values"] = reference["pixel_values"].byte()
    assert_same(client.image(image, processor.to_dict(), dtype="uint8").torch(), reference)


@pytest.mark.parametrize("steps", [{"do_rescale": False}, {"do_normalize": False}, UNNORMALISED], ids=str)
def test_video_patches_without_normalising(client, steps):
    processor = transformers.Qwen2VLVideoProcessor(do_resize=False)
    frames = np.stack([pixels(56, 84, seed=seed) for seed in range(4)])
    reference = processor(frames, return_tensors="pt", **steps)
    for preset in (processor.to_dict(), "qwen2.5-vl"):
        for options in [steps, {"dtype": "uint8"}] if steps == UNNORMALISED else [steps]:
            result = client.video(frames, preset, output="patches", size="source", **options)
            assert_same({name: result[name].torch() for name in reference}, reference)


@pytest.mark.parametrize("resample", [1, 2, 3])
def test_the_resize_on_every_simd_target(tmp_path, resample):
    targets = itertools.cycle(simd_targets())
    for source, size in zip(
        random_sizes(resample, 60), [(1, 1), (3, 999), *random_sizes(-resample, 58)], strict=True
    ):
        picture("RGB", *source).save(tmp_path / "a.bmp")
        processor = transformers.ViTImageProcessor(size=size, resample=resample)
        result = compute("image", tmp_path / "a.bmp", processor.to_dict(), target=next(targets))[0]
        np.testing.assert_array_equal(
            result["pixel_values"],
            processor(Image.open(tmp_path / "a.bmp"), return_tensors="np")["pixel_values"],
        )


@pytest.mark.parametrize(
    "model", ["HuggingFaceTB/SmolVLM-256M-Instruct", "google/vit-base-patch16-224", "facebook/dinov2-small"]
)
def test_models_on_the_hub(start_daemon, tmp_path, model):
    client, processor = (
        start_daemon(capacity="256M").client(),
        transformers.AutoImageProcessor.from_pretrained(model),
    )
    exif = Image.Exif()
    exif[0x112] = 8
    picture("RGB", 480, 641).save(tmp_path / "a.jpg", exif=exif)
    picture("RGBA", 2300, 700).save(tmp_path / "a.png", compress_level=1)
    for path in (tmp_path / "a.jpg", tmp_path / "a.png"):
        reference = processor(load_image(str(path)), return_tensors="pt")
        assert_same(client.image(path, model, background=None).torch(), reference)


def test_the_hub_offline(client, monkeypatch):
    from huggingface_hub import constants

    from shmtensor import _presets

    key = client.audio(np.ones(400), "openai/whisper-tiny", rate=16000).key
    assert key == client.audio(np.ones(400), "whisper", rate=16000).key
    _presets._folders.clear()
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert client.audio(np.ones(400), "openai/whisper-tiny", rate=16000).key == key
    with pytest.raises(shmtensor.NotFound, match="nor its cache"):
        client.image(pixels(9, 9), "shmtensor/never-downloaded")
    with pytest.raises(shmtensor.InvalidArgument, match="neither a folder nor a hub id"):
        client.image(pixels(9, 9), "/no/such/folder")


# From the models' preprocessor_config.json.
QWEN2 = {"min_pixels": 3136, "max_pixels": 12845056, "patch_size": 14}
QWEN3 = {"patch_size": 16, "image_mean": [0.5] * 3, "image_std": [0.5] * 3}
PUBLISHED = {
    "qwen2-vl": QWEN2,
    "qwen2.5-vl": QWEN2,
    "qwen2.5-omni": QWEN2,
    "qwen3-vl": QWEN3 | {"size": {"shortest_edge": 65536, "longest_edge": 16777216}},
    "qwen3-omni": QWEN2 | QWEN3,
}


@pytest.mark.parametrize("preset", PUBLISHED)
def test_the_named_presets(client, preset):
    processor = transformers.Qwen2VLImageProcessor(**PUBLISHED[preset])
    for image in (pixels(10, 17), pixels(30, 100), pixels(500, 333), pixels(224, 224, channels=4)):
        reference = processor(Image.fromarray(image), return_tensors="pt")
        assert_same(client.image(image, preset).torch(), reference)
        assert torch.equal(
            client.image(image, preset, dtype="bfloat16")["pixel_values"].torch(),
            reference["pixel_values"].bfloat16(),
        )
    frames = client.image(np.zeros((5000, 5000), np.uint8), preset, output="frames")
    bounds = processor.size["shortest_edge"], processor.size["longest_edge"]
    assert frames["frame_tensor"].shape[2:] == smart_resize(5000, 5000, 2 * processor.patch_size, *bounds)


@pytest.mark.parametrize("name", ["InternVL", "AyaVision", "QianfanOCR", "GotOcr2"])
def test_tiles_are_as_the_whole_processor_asks(client, name):
    part = transformers.GotOcr2ImageProcessor(size=(56, 56), crop_to_patches=name == "GotOcr2")
    whole, image = getattr(transformers, f"{name}Processor"), pixels(130, 250)
    assert_same(
        client.image(image, part.to_dict() | {"processor_class": whole.__name__}).torch(),
        part(image, **whole.images_kwargs, return_tensors="pt"),
    )


@pytest.mark.parametrize("name", ["Qwen2_5Omni", "Qwen3OmniMoe"])
def test_an_omni_models_video_has_the_whole_processors_size(client, name):
    saved = PUBLISHED["qwen2.5-omni" if name == "Qwen2_5Omni" else "qwen3-omni"]
    part, whole = transformers.Qwen2VLVideoProcessor(**saved), getattr(transformers, f"{name}Processor")
    preset = saved | {"image_processor_type": "Qwen2VLImageProcessor", "processor_class": whole.__name__}
    for size in ((60, 100), (900, 1200)):
        frames = np.stack([pixels(*size, seed=seed) for seed in range(2)])
        reference = part(frames, **whole.videos_kwargs, return_tensors="pt")
        result = client.video(frames, preset, output="patches")
        assert_same({name: result[name].torch() for name in reference}, reference)


@pytest.mark.parametrize(
    ("settings", "options"),
    [
        ({}, {}),
        ({}, {"fps": 3.3}),
        ({"fps": None}, {"num_frames": 7}),
        ({"do_sample_frames": True, "fps": 9, "max_frames": 21, "resample": 2}, {}),
        ({"do_sample_frames": True, "fps": 4, "cap_pixels_per_frame": True, "max_video_tokens": 30}, {}),
    ],
    ids=str,
)
@pytest.mark.parametrize("name", ["Qwen2VL", "Qwen3VL"])
def test_a_models_video_is_its_processors(start_daemon, tmp_path, name, settings, options):
    client = start_daemon(capacity="256M").client()
    size = {"shortest_edge": 2000, "longest_edge": 9000 if name == "Qwen2VL" else 90_000}
    processor = getattr(transformers, f"{name}VideoProcessor")(size=size, **settings)
    processor.save_pretrained(tmp_path)
    sampling = {**options, "do_sample_frames": True} if options else {}
    for path in (
        make_clip(tmp_path / "a.mp4", frames=131),
        make_clip(tmp_path / "a.mkv", frames=150),
        make_idling_clip(tmp_path / "b.mp4"),
    ):
        reference = processor(str(path), return_tensors="pt", return_metadata=True, **sampling)
        (metadata,) = reference.pop("video_metadata")
        result = client.video(path, tmp_path, output="patches", **options)
        assert result.meta["frame_indices"] == list(metadata.frames_indices)
        assert result.meta["fps"] == metadata.sampled_fps
        assert_same({name: result[name].torch() for name in reference}, reference)


def test_qwen2s_frames_round_as_torchs_arange(tmp_path):
    rng, path = random.Random(1), make_clip(tmp_path / "a.mp4", f"{H264} -g 1", size="16x16", frames=3000)
    processor = transformers.Qwen2VLVideoProcessor()
    for _ in range(60):
        total = rng.choice([rng.randrange(200, 3000), 100 * rng.randrange(2, 30)])
        count = 2 * rng.randrange(1, 100)
        meta = compute(
            "video", path, {"model_type": "qwen2_vl"}, nframes=count, end=(total - 0.5) / 30, size=[2, 2]
        )[1]
        expected = processor.sample_frames(transformers.video_utils.VideoMetadata(total), num_frames=count)
        assert meta["frame_indices"] == expected.clamp(max=total - 1).tolist()
