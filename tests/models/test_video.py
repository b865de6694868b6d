"""Video against the libraries that it replaces, called live."""

import decord
import numpy as np
import pytest
import qwen_omni_utils.v2_5.vision_process as omni_utils
import qwen_vl_utils.vision_process as vl_utils
import torch
from torchcodec.decoders import VideoDecoder
from torchvision.transforms import InterpolationMode
from torchvision.transforms.functional import resize
from transformers import Qwen2VLVideoProcessor, Qwen3VLVideoProcessor

from support.media_dump import compute, simd_targets
from video.clips import H264, make_clip, make_idling_clip, plain_decode, probe, remux

# Each preset's utilities, patch size and processor.
PRESETS = {
    "qwen2-vl": (vl_utils, 14, Qwen2VLVideoProcessor),
    "qwen2.5-vl": (vl_utils, 14, Qwen2VLVideoProcessor),
    "qwen2.5-omni": (omni_utils, 14, Qwen2VLVideoProcessor),
    "qwen3-vl": (vl_utils, 16, Qwen3VLVideoProcessor),
    "qwen3-omni": (omni_utils, 16, Qwen3VLVideoProcessor),
}


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return make_clip(
        tmp_path_factory.mktemp("clip") / "clip.mp4", f"{H264} -g 40", size="320x176", frames=131
    )


def assert_within_one_level(frames, reference):
    assert frames.shape == reference.shape
    difference = np.abs(frames.astype(np.int16) - reference.numpy().astype(np.int16))
    assert difference.max() <= 1
    assert difference.mean() < 0.01  # only ties may round the other way


@pytest.mark.parametrize(
    ("width", "height", "options"),
    [
        (1280, 720, {}),
        (480, 270, {}),
        (160, 96, {}),
        (502, 334, {"image_factor": 1, "min_pixels": 1, "max_pixels": 3000}),
        (448, 30, {"min_pixels": 1}),
        (2, 2, {"image_factor": 7, "min_pixels": 1}),
        (64, 64, {"image_factor": 1, "min_pixels": 1, "max_pixels": 1}),
    ],
)
def test_the_resize_is_torchvisions_on_every_simd_target(tmp_path, width, height, options):
    noisy = f"-vf scale={width}:{height},noise=alls=60:allf=t"
    path = make_clip(tmp_path / "clip.mp4", f"{H264} -preset ultrafast {noisy}", frames=2)
    source = torch.from_numpy(plain_decode(path, height, width).copy())
    for target in simd_targets():
        frames = compute("video", path, "frame-cache", target=target, **options)[0]["frame_tensor"]
        reference = resize(source, list(frames.shape[2:]), InterpolationMode.BICUBIC, antialias=True)
        assert_within_one_level(frames, reference)


def test_frame_cache_is_decord_and_torchvision(clip):
    tensors, meta = compute("video", clip, "frame-cache")
    reader = decord.VideoReader(str(clip), num_threads=1)
    count = vl_utils.smart_nframes({"fps": 1, "max_frames": 120}, len(reader), reader.get_avg_fps())
    indices = torch.linspace(0, len(reader) - 1, count).round().long().tolist()
    assert (meta["source_frames"], meta["source_fps"]) == (len(reader), reader.get_avg_fps())
    assert meta["frame_indices"] == indices
    frames = torch.from_numpy(reader.get_batch(indices).asnumpy()).permute(0, 3, 1, 2)
    size = vl_utils.smart_resize(176, 320, 28, 128 * 28**2, 256 * 28**2)
    assert_within_one_level(
        tensors["frame_tensor"], resize(frames, size, InterpolationMode.BICUBIC, antialias=True)
    )


def test_indices_of_long_videos_are_torchs(tmp_path):
    short = make_clip(tmp_path / "short.mp4", f"{H264} -g 5", size="16x16", frames=100)
    path = remux(short, tmp_path / "long.mp4", before="-stream_loop 799")
    rng = np.random.default_rng(1)
    ranges = [(0, 74883, 120), (0, 77138, 120)]
    ranges += [
        (rng.integers(1, 9999), rng.integers(60000, 79999), 2 * rng.integers(2, 384)) for _ in range(6)
    ]
    for first, last, count in np.array(ranges).tolist():
        times = {"start": max(first - 0.5, 0) / 30, "end": (last + 0.5) / 30}
        meta = compute("video", path, "frame-cache", nframes=count, min_pixels=1, **times)[1]
        assert meta["frame_indices"] == torch.linspace(first, last, count).round().long().tolist()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"fps": 3.3, "start": 0.71, "end": 3.2, "min_pixels": 20000, "max_pixels": 40000},
        {"nframes": 11, "min_pixels": 10000, "total_pixels": 200000},
        {"fps": 0.1, "min_frames": 5, "min_pixels": 30000, "total_pixels": 1000},
        {"fps": 50, "max_frames": 9, "min_pixels": 1000},
    ],
)
@pytest.mark.parametrize("preset", PRESETS)
def test_presets_are_the_qwen_utilities(clip, monkeypatch, preset, options):
    utils, patch_size, _ = PRESETS[preset]
    monkeypatch.setattr(utils, "get_video_reader_backend", lambda: "decord")
    request = {
        {"start": "video_start", "end": "video_end"}.get(name, name): options[name] for name in options
    }
    (reference, details), fps = utils.fetch_video(
        {"video": str(clip), **request}, patch_size, return_video_sample_fps=True, return_video_metadata=True
    )
    assert details["video_backend"] == "decord"
    tensors, meta = compute("video", clip, preset, **options)
    assert (meta["frame_indices"], meta["fps"]) == (details["frames_indices"], fps)
    assert_within_one_level(tensors["frame_tensor"], reference)


@pytest.mark.parametrize("preset", PRESETS)
def test_the_default_ceiling_on_pixels(tmp_path, monkeypatch, preset):
    utils, patch_size, _ = PRESETS[preset]
    monkeypatch.setattr(utils, "get_video_reader_backend", lambda: "decord")
    path = make_clip(tmp_path / "clip.mp4", f"{H264} -preset ultrafast", size="1280x720", frames=2)
    reference = utils.fetch_video({"video": str(path)}, patch_size)
    assert_within_one_level(compute("video", path, preset)[0]["frame_tensor"], reference)


@pytest.mark.parametrize("preset", PRESETS)
def test_patches_are_the_video_processors(clip, preset):
    frames, meta = compute("video", clip, preset, fps=1.5)
    processor = PRESETS[preset][2]()
    reference = processor(
        videos=[torch.from_numpy(frames["frame_tensor"])],
        do_resize=False,
        do_sample_frames=False,
        return_tensors="pt",
    )
    for dtype in ("float32", "float16", "bfloat16"):
        tensors, _ = compute("video", clip, preset, fps=1.5, output="patches", dtype=dtype, cores=2)
        values = torch.from_numpy(tensors["pixel_values_videos"]).view(getattr(torch, dtype))
        assert torch.equal(values, reference["pixel_values_videos"].to(values.dtype))
        assert tensors["video_grid_thw"].tolist() == reference["video_grid_thw"].tolist()
        assert tensors["second_per_grid_ts"].tolist() == [
            np.float32(processor.temporal_patch_size / meta["fps"])
        ]


@pytest.mark.parametrize(
    ("name", "options"),
    [(f"a.{container}", H264) for container in ("mp4", "mov", "mkv", "ts", "flv")]
    + [("a.webm", "-c:v libvpx -deadline realtime"), ("a.avi", "-c:v mpeg4")],
)
def test_times_are_torchcodecs(tmp_path, name, options):
    path = make_idling_clip(tmp_path / name, options)
    # torchcodec loses frames in MPEG-TS, so it gets the same packets in an MP4.
    readable = remux(path, tmp_path / "same.mp4") if path.suffix == ".ts" else path
    decoder, about = VideoDecoder(str(readable)), probe(path)
    assert about["frames"] == decoder.metadata.num_frames
    assert about["fps"] == pytest.approx(decoder.metadata.average_fps, rel=0.01)
    origin = decoder.metadata.begin_stream_seconds
    for start, end in [(0, 1.5), (3, 7), (7, 9.5)]:
        tensors, meta = compute("video", path, "frame-cache", start=start, end=end, fps=99, size="source")
        played = decoder.get_frames_played_in_range(origin + start + 1e-4, origin + end + 1e-4)
        times = (played.pts_seconds - origin).numpy()
        assert meta["frame_times"][:: len(meta["frame_times"]) - 1] == pytest.approx(times[[0, -1]], abs=1e-5)
        chosen = played.data[np.subtract(meta["frame_indices"], meta["frame_indices"][0])]
        assert (
            np.abs(tensors["frame_tensor"] - chosen.numpy().astype(np.int16)).mean(axis=(1, 2, 3)).max() < 1
        )
