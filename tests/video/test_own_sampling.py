"""What a caller with a sampling rule of its own needs: probe, indices, size, channels_last and track."""

import numpy as np
import pytest

from audio.sounds import encode, noise
from support.ffmpeg import ffmpeg
from support.media_dump import INVALID_ARGUMENT, MediaError, compute, simd_targets
from video.clips import H264, make_clip, packets, plain_decode, probe, remux, sample


def frames_of(path, preset="qwen2.5-vl", **options):
    return compute("video", path, preset, **options)[0]["frame_tensor"]


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return make_clip(tmp_path_factory.mktemp("clip") / "clip.mp4", f"{H264} -g 12", size="168x112")


@pytest.mark.parametrize(("name", "options"), [("a.mp4", f"{H264} -g 12"), ("a.wmv", "-c:v wmv2")])
@pytest.mark.parametrize("indices", [[59], [40, 3, 3, 59, 0, 40, 17]])
def test_indices_keep_their_order_and_repeats(tmp_path, name, options, indices):
    path = make_clip(tmp_path / name, options)
    tensors, meta = compute("video", path, "qwen2.5-vl", indices=indices, size="source", cores=3)
    np.testing.assert_array_equal(tensors["frame_tensor"], plain_decode(path, 96, 160)[indices])
    assert meta["frame_indices"] == indices
    assert meta["frame_times"] == pytest.approx([index / 30 for index in indices], abs=1e-3)


def test_a_presets_own_indices_give_its_result(clip):
    tensors, meta = compute("video", clip, "qwen3-vl", output="patches")
    again, same = compute("video", clip, "qwen3-vl", output="patches", indices=meta["frame_indices"])
    assert same == meta and all(np.array_equal(again[name], tensors[name]) for name in tensors)


def test_patches_of_an_odd_number_repeat_the_last_frame(clip):
    odd, even = (
        compute("video", clip, "qwen2-vl", output="patches", size=[56, 84], indices=indices)[0]
        for indices in ([9, 2, 5], [9, 2, 5, 5])
    )
    assert odd["video_grid_thw"].tolist() == [[2, 4, 6]]
    np.testing.assert_array_equal(odd["pixel_values_videos"], even["pixel_values_videos"])


@pytest.mark.parametrize("size", [[45, 77], [300, 2], "source"])
def test_channels_last_has_the_same_pixels(clip, size):
    for target in simd_targets():
        planar = frames_of(clip, size=size, target=target)
        assert planar.shape == (4, 3, *((112, 168) if size == "source" else size))
        last = frames_of(clip, size=size, channels_last=True, target=target)
        np.testing.assert_array_equal(last, planar.transpose(0, 2, 3, 1))


def test_a_size_resizes_as_a_budget_does(clip):
    by_budget = frames_of(clip)
    np.testing.assert_array_equal(frames_of(clip, size=by_budget.shape[2:]), by_budget)


@pytest.mark.parametrize("preset", ["frame-cache", "qwen2.5-vl", "qwen3-omni"])
@pytest.mark.parametrize("max_pixels", [5000, 20000, 65536, 100000])
def test_max_pixels_below_the_presets_least(clip, preset, max_pixels):
    height, width = frames_of(clip, preset, max_pixels=max_pixels).shape[2:]
    assert max_pixels / 3 < height * width <= max_pixels


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"indices": [0, 60]}, "holds 60, but the video's frames are numbered 0 to 59"),
        ({"indices": [-1]}, "holds -1"),
        ({"indices": [0.5]}, "holds 0.5"),
        ({"indices": []}, "names no frame"),
        ({"indices": 3}, "a list of whole numbers"),
        *(
            ({"indices": [0], name: 4}, f"nothing for {name}")
            for name in ("fps", "nframes", "min_frames", "max_frames", "start", "end", "max_shift")
        ),
        ({"size": [28]}, r"\(height, width\)"),
        ({"size": [0, 28]}, "holds 0"),
        ({"size": "large"}, "known: source"),
        ({"size": [28, 28], "max_pixels": 999}, "nothing for max_pixels"),
        ({"size": [32, 48], "output": "patches"}, "multiples of 32"),
        ({"size": "source", "output": "patches"}, r"it is \(112, 168\)"),
        ({"channels_last": True, "output": "patches"}, "is for frames"),
        ({"track": 1}, "numbered 0 to 0"),
    ],
)
def test_refusals(clip, options, message):
    with pytest.raises(MediaError, match=message) as refusal:
        frames_of(clip, "qwen3-vl", **options)
    assert refusal.value.status == INVALID_ARGUMENT


@pytest.mark.parametrize("container", ["mp4", "mkv", "ts", "avi"])
def test_tracks_and_their_description(tmp_path, container):
    sources = ["testsrc2=s=160x96:r=10:d=2", "sine=r=44100:d=2", "testsrc=s=64x48:r=5:d=2"]
    inputs = [word for source in sources for word in ("-f", "lavfi", "-i", source)]
    path = tmp_path / f"clip.{container}"
    ffmpeg(*inputs, "-map", 0, "-map", 1, "-map", 2, *H264.split(), "-c:a", "ac3", path)
    for track, (frames, height, width) in enumerate([(20, 96, 160), (10, 48, 64)]):
        about = probe(path, track=track)
        assert (about["frames"], about["height"], about["width"]) == (frames, height, width)
        assert (about["duration"], about["fps"], about["warnings"]) == (pytest.approx(2), frames / 2, [])
        reference = plain_decode(path, height, width, stream=f"v:{track}")
        np.testing.assert_array_equal(
            sample(path, track=track, indices=[9, 1], cores=2)[0], reference[[9, 1]]
        )
    assert [(s["type"], s["track"], s["codec"], s.get("width"), s.get("rate")) for s in about["streams"]] == [
        ("video", 0, "h264", 160, None),
        ("audio", 0, "ac3", None, 44100),
        ("video", 1, "h264", 64, None),
    ]


def test_a_probes_size_is_after_rotation(clip, tmp_path):
    path = remux(clip, tmp_path / "turned.mp4", "-metadata:s:v rotate=90")
    about = probe(path)
    assert (about["height"], about["width"]) == frames_of(path, size="source").shape[2:] == (168, 112)
    assert (about["streams"][0]["height"], about["streams"][0]["width"]) == (168, 112)


def test_a_probes_frames_are_what_indices_count(clip, tmp_path):
    edited = remux(clip, tmp_path / "edited.mp4", before="-ss 0.25")
    whole = remux(clip, tmp_path / "whole.ts")
    headless, cut = tmp_path / "headless.ts", tmp_path / "cut.ts"
    headless.write_bytes(whole.read_bytes()[int(packets(whole)[5]["pos"]) :])
    cut.write_bytes(whole.read_bytes()[: int(packets(whole)[40]["pos"]) + 100])
    for path in (edited, headless, cut):
        reference = plain_decode(path, 112, 168)
        count = probe(path)["frames"]
        assert count == len(reference) < 60
        np.testing.assert_array_equal(sample(path, indices=[count - 1])[0], reference[-1:])
        with pytest.raises(MediaError, match="numbered 0 to"):
            sample(path, indices=[count])
    assert "stops inside" in probe(cut)["warnings"][0]


@pytest.mark.parametrize(
    ("name", "options"),
    [("a.wav", ""), ("a.flac", ""), ("a.m4a", ""), ("a.webm", "-live 1"), ("a.mp3", "-q:a 0 -write_xing 0")],
)
def test_a_probe_of_sound_alone(tmp_path, name, options):
    samples = noise(48000 * 6, 2)
    samples[: 48000 * 3] = 0  # so that the bit rate misleads
    about = probe(encode(tmp_path / name, samples, *options.split(), rate=48000))
    assert about["duration"] == pytest.approx(6, abs=0.06)
    assert (about["frames"], about["fps"], about["width"], about["height"]) == (0, None, None, None)
    assert [(s["type"], s["rate"], s["channels"]) for s in about["streams"]] == [("audio", 48000, 2)]


@pytest.mark.parametrize(
    ("name", "options", "told"),
    [
        ("a.mp4", H264, ("mov", "yuv420p", "closed")),
        ("a.mkv", f"{H264} -g 10 -x264-params open-gop=1", ("matroska", "yuv420p", "open")),
        ("a.avi", "-c:v libx264 -bf 0 -pix_fmt yuv422p10le", ("avi", "yuv422p10le", "shown")),
        ("a.nut", "-c:v ffv1 -pix_fmt gray", ("nut", "gray", "unknown")),
    ],
)
def test_a_probe_tells_how_the_video_is_stored(tmp_path, name, options, told):
    about = probe(make_clip(tmp_path / name, options, frames=40))
    assert (about["container"], about["pixel_format"], about["packet_order"]) == told
