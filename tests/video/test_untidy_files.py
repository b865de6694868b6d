"""Files as people have them are no damaged files."""

import os
import random

import numpy as np
import pytest

from video.clips import (
    H264,
    HEVC,
    check_against_plain_decode,
    make_clip,
    packets,
    plain_decode,
    remux,
    sample,
)

CONTAINERS = [
    ("clip.mp4", f"{H264} -movflags +faststart"),
    ("clip.mkv", H264),
    ("clip.flv", H264),
    ("clip.ts", H264),
    ("clip.avi", "-c:v mpeg4"),
    ("clip.h264", H264),
]


@pytest.mark.parametrize(("name", "options"), CONTAINERS)
def test_junk_or_a_partial_frame_at_the_end(tmp_path, name, options):
    path = make_clip(tmp_path / name, options)
    whole, last = path.read_bytes(), packets(path)[-1]
    for junk in (random.Random(0).randbytes(5000), b"junk\n" * 600, bytes(3000)):
        path.write_bytes(whole + junk)
        assert sample(path)[1]["source_frames"] == 60
    path.write_bytes(whole[: int(last["pos"]) + int(last["size"]) // 2])
    assert check_against_plain_decode(path)["source_frames"] in (59, 60)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("clip.ts", H264),
        ("clip.mkv", f"{H264} -live 1"),
        ("clip.flv", f"{H264} -flvflags no_duration_filesize"),
        ("clip.avi", "-c:v mpeg4 -seekable 0"),
    ],
)
def test_a_live_recording_may_stop_anywhere(tmp_path, name, options):
    path = make_clip(tmp_path / name, options)
    os.truncate(path, int(packets(path)[31]["pos"]) + 100)
    assert check_against_plain_decode(path)["source_frames"] in (31, 32)


@pytest.mark.parametrize("options", [H264, HEVC, "-c:v mpeg2video -bf 2"])
def test_joined_transport_streams(tmp_path, options):
    path = make_clip(tmp_path / "clip.ts", options, frames=30)
    path.write_bytes(path.read_bytes() * 2)
    assert check_against_plain_decode(path)["source_frames"] == 60


@pytest.mark.parametrize("options", [H264, f"{HEVC}:open-gop=0:scenecut=0", "-c:v mpeg2video"])
def test_a_broadcast_that_starts_between_keyframes(tmp_path, options):
    path = make_clip(tmp_path / "clip.ts", f"{options} -g 20 -sc_threshold 0")
    data, whole = path.read_bytes(), plain_decode(path, 96, 160)
    path.write_bytes(data[: 3 * 188] + data[int(packets(path)[5]["pos"]) :])
    frames, meta = sample(path, fps=30)
    np.testing.assert_array_equal(frames, whole[20:])
    assert "first 15 pictures are left out" in meta["warnings"][0]


@pytest.mark.parametrize(
    "options", [f"{H264} -x264-params open-gop=1:b-adapt=0", HEVC, "-c:v mpeg2video -bf 2"]
)
def test_a_piece_that_was_cut_at_an_open_keyframe(tmp_path, options):
    whole = make_clip(tmp_path / "whole.mkv", f"{options} -g 22 -sc_threshold 0", frames=90)
    meta = check_against_plain_decode(remux(whole, tmp_path / "cut.mkv", before="-ss 1"))
    assert 60 <= meta["source_frames"] < 70


def test_a_wmv_whose_sound_starts_late(tmp_path):
    path = make_clip(tmp_path / "clip.wmv", "-itsoffset 0.5 -f lavfi -i anoisesrc=d=1.5")
    assert check_against_plain_decode(path)["source_frames"] == 60
