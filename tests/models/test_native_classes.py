"""Each class that has the native path against the real one, bit for bit."""

import random

import numpy as np
import PIL
import pytest
import torch
import transformers
from PIL import Image

import shmtensor
from image.pictures import pixels
from models.sweep import assert_identical
from shmtensor.transformers import wrap
from support.daemon import RealDaemon
from support.ffmpeg import ffmpeg
from video.clips import H264, make_idling_clip

pytestmark = pytest.mark.skipif(
    torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"),
    reason="torch resizes otherwise without AVX2",
)


def area(least, most):
    return {"size": {"shortest_edge": least, "longest_edge": most}}


BY_AREA = [
    "Qwen2VL", "CohereCompass", "MiniMaxM3VL", "Ernie4_5_VLMoe", "VideoLlama3", "HunYuanVL", "HYV4VL",
    "PaddleOCRVL", "Glm4v", "Glm46V", "Glmga", "Glm5Next", "GlmImage", "Cosmos3Edge", "Ovis2_5",
]  # fmt: skip
BY_SIZE = [
    "CLIP", "Bit", "Llava", "ChineseCLIP", "Siglip", "ViT", "Blip", "DeiT", "Beit", "Chameleon",
    "MobileNetV1", "MobileNetV2", "OwlViT", "PPChart2Table", "Pvt", "Segformer", "Tipsv2", "Tipsv2Dpt",
    "Gemma3", "ConvNext", "Levit", "PoolFormer",
]  # fmt: skip
BY_TILES = ["Idefics3", "SmolVLM", "UltraVBert", "GotOcr2", "Cohere2Vision"]
SMALL_TILES = {"size": {"longest_edge": 230}, "max_image_size": {"longest_edge": 32}}
CHANGED_IMAGE_SETTINGS = [
    *((name, area(9000, 40_000)) for name in BY_AREA if name != "Glm5Next"),
    *((name, area(999, 9999) | {"patch_size": 5, "merge_size": 3, "temporal_patch_size": 3, "resample": 2})
      for name in ("HunYuanVL", "PaddleOCRVL", "Glm4v", "Ovis2_5", "VideoLlama3")),
    ("Glmga", area(9000, 90_000) | {"patch_expand_factor": 2}),
    ("Glm5Next", {"min_image_tokens": 9, "max_image_tokens": 50}),
    ("Glm5Next", {"max_image_tokens": 30, "patch_expand_factor": 2, "patch_size": 6}),
    ("CLIP", {"size": 97, "crop_size": {"height": 120, "width": 81}, "resample": 1, "do_normalize": False}),
    ("Siglip", {"size": {"max_height": 99, "max_width": 140}, "do_rescale": False, "image_mean": [99, 9, 0]}),
    ("LayoutLMv3", {"apply_ocr": False, "size": [50, 70]}),
    ("ConvNext", {"size": 61, "crop_pct": 0.8}),
    ("Levit", {"size": 50, "crop_size": 47}),
    ("PoolFormer", {"size": 50, "crop_size": 47}),
    ("PoolFormer", {"size": [50, 50], "crop_size": 47, "crop_pct": 0.7}),
    ("PoolFormer", {"size": [50, 70], "do_center_crop": False}),
    ("Idefics3", SMALL_TILES),
    ("UltraVBert", SMALL_TILES | {"max_image_tiles": 14}),
    ("GotOcr2", {"crop_to_patches": True, "size": [40, 50]}),
    ("Cohere2Vision", {"size": [64, 64], "max_patches": 7}),
]  # fmt: skip
AWKWARD_SIZES = [(56, 56), (42, 70), (5, 9), (13, 700), (999, 11), (5, 1100), (31, 33)]


@pytest.fixture(scope="module")
def client():
    daemon = RealDaemon(capacity="256M").start()
    with daemon.client() as connected:
        yield connected._native_only()
    daemon.close()


def assert_same(result, reference):
    assert list(result) == list(reference)
    for name, expected in reference.items():
        assert result[name].dtype == expected.dtype and torch.equal(result[name], expected), name


def random_sizes(seed, count):
    rng = random.Random(str(seed))
    return [(int(2 ** rng.uniform(4, 9)), int(2 ** rng.uniform(4, 9))) for _ in range(count)]


def image_classes(name):
    """The class of each back end that has one, with the options that ask for it."""
    yield getattr(transformers, f"{name}ImageProcessor"), {}
    if f"{name}ImageProcessorPil" in dir(transformers):
        pillow = {"backend": "pil", "pillow_version": PIL.__version__}
        yield getattr(transformers, f"{name}ImageProcessorPil"), pillow


def compare_image(client, processor, preset, size, **options):
    """Whether the processor takes an image of that size."""
    image = pixels(*size)
    try:
        reference = processor(Image.fromarray(image), return_tensors="pt")
    except (ValueError, RuntimeError):
        with pytest.raises(shmtensor.BadMedia):
            client.image(image, preset, **options)
        return False
    assert_same(client.image(image, preset, **options).torch(), reference)
    return True


@pytest.mark.parametrize("name", BY_AREA + BY_SIZE + BY_TILES)
def test_an_image_class_has_its_defaults(client, name):
    for real, options in image_classes(name):
        processor = real()
        saved = client.image(pixels(90, 301), processor.to_dict(), **options)
        options.pop("backend", None)  # which the name says
        preset = {"image_processor_type": real.__name__}
        assert compare_image(client, processor, preset, (90, 301), **options)
        assert client.image(pixels(90, 301), preset, **options).key == saved.key


@pytest.mark.parametrize(("name", "settings"), CHANGED_IMAGE_SETTINGS, ids=str)
def test_an_image_class_from_its_folder(client, tmp_path, name, settings):
    for real, options in image_classes(name):
        processor = real(**settings)
        processor.save_pretrained(tmp_path)
        sizes = AWKWARD_SIZES + random_sizes((real.__name__, settings), 10)
        assert sum(compare_image(client, processor, tmp_path, size, **options) for size in sizes) >= 5


@pytest.mark.parametrize("resample", [0, 4, 5])
def test_the_pil_back_end_has_more_filters(client, resample):
    processor = transformers.CLIPImageProcessorPil(resample=resample)
    assert compare_image(
        client, processor, processor.to_dict(), (301, 500), backend="pil", pillow_version=PIL.__version__
    )
    with pytest.raises(shmtensor.Unsupported, match="resample"):
        client.image(pixels(9, 9), processor.to_dict())


@pytest.mark.parametrize("name", ["Qwen2VL", "Glm4v", "PaddleOCRVL", "HunYuanVL", "VideoLlama3", "CLIP"])
def test_the_type_of_pixels_that_are_not_normalised(client, name):
    for real, options in image_classes(name):
        processor = real(do_rescale=False, do_normalize=False)
        assert compare_image(client, processor, processor.to_dict(), (90, 120), **options)


def test_the_size_that_minimax_was_published_with_is_ignored(client):
    processor = transformers.MiniMaxM3VLImageProcessor(size=[672, 672])
    preset = {"image_processor_type": "MiniMaxM3VLImageProcessor", "size": [672, 672]}
    assert compare_image(client, processor, preset, (90, 120))


VIDEO_BY_AREA = [
    "CohereCompass", "Cosmos3Edge", "HYV4VL", "VideoLlama3", "Ernie4_5_VLMoe", "Glm4v", "Glm46V", "Glmga",
    "Glm5Next", "MiniMaxM3VL", "Ovis2_5",
]  # fmt: skip
VIDEO_BY_SIZE = [
    "InternVL", "InstructBlipVideo", "LlavaOnevision", "LlavaNextVideo", "VideoLlava", "PerceptionLM",
    "Timesformer", "VideoMAE", "Videomt", "VJEPA2",
]  # fmt: skip
CHANGED_VIDEO_SETTINGS = [
    *((name, area(9000, 60_000)) for name in VIDEO_BY_AREA if name not in ("Glm5Next", "MiniMaxM3VL")),
    ("HYV4VL", area(9000, 600_000) | {"max_image_size": {"longest_edge": 20_000}}),
    ("VideoLlama3", area(999, 60_000) | {"use_token_compression": False}),
    ("Glmga", area(9000, 200_000) | {"patch_expand_factor": 2}),
    ("Glm5Next", {"min_image_tokens": 9, "max_image_tokens": 50}),
    ("MiniMaxM3VL", {"min_pixels": 5000, "max_pixels": 20_000, "vision_segment_max_frames": 2}),
    ("LlavaNextVideo", {"size": 30, "crop_size": {"height": 35, "width": 27}}),
    ("VJEPA2", {"crop_size": 40}),
]


def video_processor(name, **settings):
    """With the settings that reproduce it."""
    if name == "Ernie4_5_VLMoe":
        settings["draw_on_frames"] = False
    processor = getattr(transformers, f"{name}VideoProcessor")(**settings)
    return processor, {"video_processor_type": type(processor).__name__, **settings}


def compare_frames(client, processor, preset, count, size):
    """Whether the processor takes frames of that size. Some of them repeat, in whole or in part."""
    frames = np.stack([pixels(*size, seed=seed // 2) for seed in range(count)])
    frames[-1, : size[0] // 2] = frames[-2, : size[0] // 2]
    try:
        reference = processor(frames, do_sample_frames=False, return_metadata=False, return_tensors="pt")
    except (ValueError, RuntimeError):
        with pytest.raises(shmtensor.BadMedia):
            client.video(frames, preset, output="tensors")
        return False
    assert_same(client.video(frames, preset, output="tensors").torch(), reference)
    return True


@pytest.mark.parametrize("name", VIDEO_BY_AREA + VIDEO_BY_SIZE)
def test_a_video_class_has_its_defaults(client, name):
    processor, preset = video_processor(name)
    assert compare_frames(client, processor, preset, 3, (70, 100))
    frames = np.zeros((2, 70, 100, 3), np.uint8)
    saved = client.video(frames, processor.to_dict(), output="tensors")
    assert client.video(frames, preset, output="tensors").key == saved.key


@pytest.mark.parametrize(("name", "settings"), CHANGED_VIDEO_SETTINGS, ids=str)
def test_a_video_class_from_its_folder(client, tmp_path, name, settings):
    processor, _ = video_processor(name, **settings)
    processor.save_pretrained(tmp_path)
    sizes = AWKWARD_SIZES + random_sizes((name, settings), 6)
    counts = random.Random(name).choices([2, 3, 5, 6], k=len(sizes))
    assert (
        sum(compare_frames(client, processor, tmp_path, *case) for case in zip(counts, sizes, strict=True))
        >= 5
    )


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clips")
    counts_and_rates = [(131, 30), (150, 25), (997, "30000/1001"), (45, 1), (701, 2), (1400, "1/2")]
    made = [folder / f"{number}.{'mkv' if number == 1 else 'mp4'}" for number in range(len(counts_and_rates))]
    for path, (frames, rate) in zip(made, counts_and_rates, strict=True):
        ffmpeg("-f", "lavfi", "-i", f"color=s=16x16:r={rate}", "-frames:v", frames, *H264.split(), path)
    return {path: metadata_of(path) for path in [*made, make_idling_clip(folder / "idling.mp4")]}


@pytest.mark.parametrize(
    ("name", "settings", "options"),
    [
        *(
            (name, {}, {})
            for name in ("Glm4v", "Glm46V", "Glmga", "Glm5Next", "Ernie4_5_VLMoe", "Cosmos3Edge")
        ),
        *((name, {}, {"fps": 0.45}) for name in (*VIDEO_BY_AREA, "InternVL", "LlavaOnevision")),
        *(
            (name, {}, {"num_frames": 17})
            for name in ("VideoLlama3", "Ernie4_5_VLMoe", "Ovis2_5", "InternVL")
        ),
        ("Glm4v", {"max_duration": 20}, {"fps": 3.3}),
        ("Glm4v", {}, {"fps": 70}),
        ("Glmga", {"max_frames": 21}, {"fps": 3.3}),
        ("Glm5Next", {"max_duration": 20}, {"fps": 3.3}),
    ],
    ids=str,
)
def test_a_video_class_samples_its_frames(client, clips, name, settings, options):
    processor, preset = video_processor(name, **settings)
    for path, metadata in clips.items():
        expected = processor.sample_frames(metadata, **options)
        meta = client.video(path, preset, size=[2, 2], **options).meta
        assert (
            meta["frame_indices"] == np.minimum(np.asarray(expected), metadata.total_num_frames - 1).tolist()
        ), path.name


def metadata_of(path):
    return transformers.video_utils.load_video(
        str(path), backend="torchcodec", sample_indices_fn=lambda **_: [0]
    )[1]


def test_a_whole_processor_overrides_its_video_settings(client):
    processor, preset = video_processor("MiniMaxM3VL", max_pixels=5000)
    frames = np.stack([pixels(84, 140, seed=seed) for seed in range(2)])
    passed = transformers.MiniMaxM3VLProcessor.videos_kwargs | {"return_metadata": False}
    result = client.video(frames, preset | {"processor_class": "MiniMaxM3VLProcessor"}, output="tensors")
    assert_same(result.torch(), processor(frames, return_tensors="pt", **passed))


def test_a_wrapped_class_takes_the_native_path(client, tmp_path):
    paths = [str(tmp_path / f"{number}.png") for number in range(2)]
    for seed, path in enumerate(paths):
        Image.fromarray(pixels(70 + 30 * seed, 100, seed=seed)).save(path)
    small = dict(reversed(CHANGED_IMAGE_SETTINGS))
    has_only(client, "", "")
    for name in ("GlmImage", "VideoLlama3", "PaddleOCRVL", "Beit", "UltraVBert", "Cohere2Vision"):
        for real, _ in image_classes(name):
            processor = real(**small.get(name, {}))
            for given, call in ((paths, {}), (paths[:1], {"return_tensors": "pt"})):
                assert_identical(
                    wrap(processor, client)(given, **call), processor(given, **call), real.__name__
                )
            assert has_only(client, "@image", "pixel_values"), real.__name__
    videos = [
        torch.from_numpy(np.stack([pixels(70, 100, seed=seed)] * 2)).permute(0, 3, 1, 2) for seed in range(2)
    ]
    for name in ("VideoLlama3", "Ernie4_5_VLMoe", "MiniMaxM3VL", "Glm5Next", "InstructBlipVideo", "VideoMAE"):
        processor, _ = video_processor(name, do_sample_frames=False)
        for given, call in ((videos, {}), (videos[:1], {"return_tensors": "pt"})):
            assert_identical(wrap(processor, client)(given, **call), processor(given, **call), name)
        assert has_only(client, "@video", "pixel_values"), name


def has_only(client, prefix, start):
    """Whether there are results, and the first tensor of each has such a name. It empties the cache."""
    names = [next(iter(client.get(key))) for key in client.list(prefix)]
    for key in client.list():
        client.remove(key)
    return bool(names) and all(name.startswith(start) for name in names)
