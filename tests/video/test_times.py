"""Seconds are those of the frames' timestamps, whatever a header says."""

import numpy as np
import pytest

from support.ffmpeg import ffmpeg
from support.media_dump import MediaError
from video.clips import (
    H264,
    HEVC,
    IDLING_TIMES,
    check_against_plain_decode,
    make_clip,
    make_idling_clip,
    probe,
    remux,
    sample,
)

VP8 = "-c:v libvpx -deadline realtime"
FILES = {
    "h264.mp4": H264,
    "fragments.mp4": f"{H264} -movflags frag_keyframe+empty_moov -g 40",
    "h264.mov": H264,
    "h264.mkv": H264,
    "h264.ts": H264,
    "h264.flv": H264,
    "h264.nut": H264,
    "h264.avi": H264,
    "hevc.mkv": HEVC,
    "vp8.webm": VP8,
    "live.webm": f"{VP8} -live 1",
    "vp8.ivf": VP8,
    "mpeg4.avi": "-c:v mpeg4",
    "mpeg4-b.avi": "-c:v mpeg4 -bf 2",
    "mpeg4.mkv": "-c:v mpeg4 -bf 2",
    "mjpeg.avi": "-c:v mjpeg",
    "flash.flv": "-c:v flv",
    "wmv2.wmv": "-c:v wmv2",
}


@pytest.mark.parametrize("name", FILES)
def test_a_recording_that_idles(tmp_path, name):
    path = make_idling_clip(tmp_path / name, FILES[name])
    meta = check_against_plain_decode(path, fps=2.05)
    assert meta["source_fps"] == pytest.approx(12.6, abs=0.1)
    assert (len(meta["frame_indices"]), meta["warnings"]) == (20, [])
    assert probe(path)["duration"] == pytest.approx(10, abs=0.07)
    assert sample(path, indices=list(range(126)))[1]["frame_times"] == pytest.approx(IDLING_TIMES, abs=1e-3)

    meta = check_against_plain_decode(path, start=3, end=7, fps=1)
    assert meta["frame_times"] == pytest.approx([3, 4, 6, 7], abs=1e-3)
    assert meta["fps"] == pytest.approx(1, abs=0.03)
    times = sample(path, start=8, end=10, fps=4.2)[1]["frame_times"]
    assert times == pytest.approx(np.linspace(8, 9.967, 8), abs=0.02)


def test_a_range_in_which_the_picture_stands_still(tmp_path):
    path = make_idling_clip(tmp_path / "clip.mkv")
    assert sample(path, start=3.2, end=3.8)[1]["frame_times"] == [3, 3]
    with pytest.raises(MediaError, match=r"no frame lies between .* 126 frames in 10\.00 s"):
        sample(path, start=10.5)


@pytest.mark.parametrize("rate", ["30", "30000/1001", "24000/1001"])
@pytest.mark.parametrize(
    ("name", "options"),
    [(f"a.{container}", H264) for container in ("mp4", "mkv", "ts", "avi")]
    + [("a.avi", "-c:v mpeg4 -bf 2"), ("a.mpg", "-c:v mpeg2video -bf 2 -q 31"), ("a.h264", H264)],
)
def test_a_constant_rate_is_the_headers(tmp_path, name, options, rate):
    stated = np.divide(*map(int, f"{rate}/1".split("/")[:2]))
    for frames in (7, 50):
        ffmpeg(
            "-f",
            "lavfi",
            "-i",
            f"testsrc2=s=64x48:r={rate}",
            "-frames:v",
            frames,
            *options.split(),
            tmp_path / name,
        )
        meta = sample(tmp_path / name, start=2 / stated - 1e-9, nframes=2)[1]
        assert meta["source_fps"] == pytest.approx(stated, rel=1e-6 if frames == 50 else 1e-3)
        assert meta["frame_indices"] == [2, frames - 1]
        assert meta["frame_times"] == pytest.approx([2 / stated, (frames - 1) / stated], abs=1e-3)


@pytest.mark.parametrize(("stretch", "rate"), [(1.005, 30), (1.02, 30 / 1.02), (0.9, 30 / 0.9)])
def test_the_header_is_believed_within_one_per_cent(tmp_path, stretch, rate):
    clip = make_clip(tmp_path / "clip.mkv", frames=300)
    path = remux(clip, tmp_path / "stretched.mkv", before=f"-itsscale {stretch}")
    meta = sample(path, start=9 * stretch - 0.01, nframes=2)[1]
    assert meta["source_fps"] == pytest.approx(rate, rel=1e-3)
    assert meta["frame_indices"] == [270, 299]


@pytest.mark.parametrize("offset", [0, 3000])
def test_joined_streams_have_no_one_clock(tmp_path, offset):
    parts = [make_clip(tmp_path / f"{n}.ts", f"{H264} -output_ts_offset {n * offset}") for n in range(2)]
    (tmp_path / "both.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    meta = sample(tmp_path / "both.ts", nframes=2)[1]
    assert (meta["source_fps"], meta["frame_times"]) == (30, [0, pytest.approx(119 / 30)])


def test_an_avi_with_empty_chunks_between_its_frames(tmp_path):
    path = remux(make_clip(tmp_path / "clip.mp4"), tmp_path / "clip.avi")
    assert check_against_plain_decode(path)["source_fps"] == pytest.approx(30)
