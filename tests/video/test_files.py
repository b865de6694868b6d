"""Ordinary files with a quirk each."""

import struct

import numpy as np
import pytest

from support.ffmpeg import ffmpeg
from support.media_dump import compute
from video.clips import H264, HEVC, check_against_plain_decode, make_clip, remux, sample

VARIABLE_RATE = "-vf setpts='if(lt(N,30),N,4*N-90)/30/TB' -fps_mode vfr"
OPEN_GOP = "-x264-params open-gop=1:keyint=12:scenecut=0:bframes=3:b-adapt=0"


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return make_clip(tmp_path_factory.mktemp("plain") / "plain.mp4", f"{H264} -g 30")


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("variable-rate.mp4", f"{H264} {VARIABLE_RATE}"),
        ("no-duration.webm", "-c:v libvpx -deadline realtime -live 1"),
        ("open-gop.mp4", f"{H264} {OPEN_GOP}"),
        ("no-timestamps.avi", "-c:v mpeg4 -bf 2"),
        ("late-seek.ts", f"{H264} -g 13"),
        ("clock-wraps.ts", f"{H264} -g 13 -output_ts_offset 95441.5"),
        ("late-start.mkv", f"{H264} -g 13 -output_ts_offset 100"),
        ("fragments.mp4", f"{H264} -g 13 -movflags frag_keyframe+empty_moov"),
        ("indexed-fragments.mp4", f"{H264} -g 13 -movflags frag_keyframe+dash+global_sidx"),
        ("interlaced.ts", f"{H264} -g 13 -flags +ildct"),
        ("program-stream.mpg", "-c:v mpeg2video -bf 2"),
        ("raw.h264", f"{H264} -g 13"),
        ("intra.mov", "-c:v mjpeg"),
    ],
)
def test_containers_and_timing(tmp_path, name, options):
    meta = check_against_plain_decode(make_clip(tmp_path / name, options), cores=2)
    assert (meta["source_frames"], meta["warnings"]) == (60, [])


def test_packed_b_frames(tmp_path):
    if b"libxvid" not in ffmpeg("-encoders"):
        pytest.skip("this ffmpeg has no Xvid encoder")
    assert (
        check_against_plain_decode(make_clip(tmp_path / "clip.avi", "-c:v libxvid -bf 2"))["warnings"] == []
    )


@pytest.mark.parametrize("container", ["flv", "avi", "asf"])
def test_sound_that_outlasts_the_video_is_no_damage(tmp_path, container):
    path = make_clip(tmp_path / f"clip.{container}", f"-f lavfi -i sine=d=2 {H264} -bf 0 -c:a aac", frames=20)
    assert check_against_plain_decode(path)["warnings"] == []


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("full-range.webm", "-c:v libvpx-vp9 -deadline realtime -colorspace bt709 -color_range pc"),
        ("bt709.mp4", f"{H264} -colorspace bt709"),
        ("bt2020-10-bit.mp4", f"{HEVC} -pix_fmt yuv420p10le -colorspace bt2020nc"),
        ("full-range-10-bit.mp4", f"{HEVC} -pix_fmt yuv420p10le -color_range pc"),
        ("jpeg-range.mp4", f"{H264} -pix_fmt yuvj420p"),
        ("444.mp4", f"{H264} -pix_fmt yuv444p"),
        ("422.mov", "-c:v prores"),
        ("rgb.mkv", "-c:v libx264rgb"),
        ("grey.mkv", "-c:v ffv1 -pix_fmt gray"),
        ("palette.gif", ""),
    ],
)
def test_pixel_formats_and_colour_tags(tmp_path, name, options):
    check_against_plain_decode(make_clip(tmp_path / name, options, frames=4))


@pytest.mark.parametrize(("width", "height"), [(500, 500), (161, 97), (66, 35), (9, 2)])
def test_unaligned_sizes(tmp_path, width, height):
    options = f"-vf scale={width}:{height} -c:v libvpx-vp9 -deadline realtime"
    check_against_plain_decode(make_clip(tmp_path / "clip.webm", options, frames=4), (height, width))


@pytest.mark.parametrize("options", [H264, "-c:v libsvtav1 -preset 12 -g 30", "-c:v mpeg4 -g 30"])
def test_an_edit_list_hides_frames(tmp_path, options):
    whole = make_clip(tmp_path / "whole.mp4", options)
    frames, meta = sample(remux(whole, tmp_path / "cut.mp4", before="-ss 0.5"), fps=10)
    assert (meta["source_frames"], meta["warnings"]) == (45, [])
    np.testing.assert_array_equal(frames, sample(whole, fps=30)[0][15:][meta["frame_indices"]])


def test_one_frame_is_used_twice(tmp_path):
    meta = check_against_plain_decode(make_clip(tmp_path / "clip.mp4", frames=1))
    assert meta["frame_indices"] == [0, 0]


@pytest.mark.parametrize("offset", [1.066667, 0])
def test_later_frames_take_the_first_size(tmp_path, offset):
    small = make_clip(tmp_path / "small.ts", frames=30)
    large = make_clip(tmp_path / "large.ts", f"{H264} -output_ts_offset {offset}", size="320x180", frames=30)
    path = tmp_path / "both.ts"
    path.write_bytes(small.read_bytes() + large.read_bytes())
    assert check_against_plain_decode(path)["source_frames"] == 60
    check_against_plain_decode(path, start=1.5)


def test_a_header_with_the_wrong_size(tmp_path, plain):
    path = tmp_path / "clip.mp4"
    data = plain.read_bytes()
    at = data.index(struct.pack(">HH", 160, 96), data.rindex(b"stsd"))
    path.write_bytes(data[:at] + struct.pack(">HH", 640, 480) + data[at + 4 :])
    check_against_plain_decode(path)


def with_matrix(path, a, b, c, d):
    data = bytearray(path.read_bytes())
    at = data.rindex(b"tkhd") + 44
    data[at : at + 20] = struct.pack(">5i", *(round(value * 65536) for value in (a, b, 0, c, d)))
    path.write_bytes(data)
    return path


TURNS = [(0, 1, -1, 0), (0, -1, 1, 0), (-1, 0, 0, -1)]
MIRRORS = [(-1, 0, 0, 1), (1, 0, 0, -1), (0, 1, 1, 0), (0, -1, -1, 0)]


@pytest.mark.parametrize(
    ("pixels", "matrix"),
    [*(("yuv420p", matrix) for matrix in TURNS + MIRRORS), ("yuv420p10le", TURNS[0]), ("yuv422p", TURNS[2])],
)
def test_rotation(tmp_path, pixels, matrix):
    path = with_matrix(make_clip(tmp_path / "clip.mp4", f"{H264} -pix_fmt {pixels}", frames=4), *matrix)
    assert check_against_plain_decode(path, (160, 96) if matrix[1] else (96, 160))["warnings"] == []


def test_a_format_that_cannot_be_turned_is_turned_as_rgb(tmp_path):
    path = make_clip(tmp_path / "clip.mp4", f"{H264} -pix_fmt yuv422p", frames=4)
    upright = sample(path)[0]
    frames, meta = sample(with_matrix(path, 0.174, 0.985, -0.985, 0.174))
    np.testing.assert_array_equal(frames, np.rot90(upright, -1, (2, 3)))
    assert meta["warnings"] == ["the video's rotation was rounded to the nearest quarter turn"]


@pytest.mark.parametrize("container", ["mp4", "mkv"])
def test_the_default_stream_wins_over_others_and_cover_art(tmp_path, plain, container):
    other = make_clip(tmp_path / "other.mp4", size="64x64", frames=10)
    cover = make_clip(tmp_path / "cover.png", "", size="320x240", frames=1)
    path = tmp_path / f"clip.{container}"
    ffmpeg(
        *("-i", other, "-i", plain, "-i", cover, "-f", "lavfi", "-i", "sine=d=3"),
        *("-map", 3, "-map", 0, "-map", 1, "-map", 2, "-c:v", "copy", "-c:a", "aac"),
        *("-disposition:v:0", 0, "-disposition:v:1", "default", "-disposition:v:2", "attached_pic", path),
    )
    assert check_against_plain_decode(path, stream="v:1", cores=2)["warnings"] == []


def test_metadata(plain):
    tensors, meta = compute("video", plain, "frame-cache")
    assert {name: (tensor.dtype, tensor.shape) for name, tensor in tensors.items()} == {
        "frame_tensor": (np.uint8, (4, 3, 252, 420))
    }
    assert meta == {
        "fps": 2.0,
        "source_fps": 30.0,
        "source_frames": 60,
        "frame_indices": [0, 20, 39, 59],
        "frame_times": [0, 0.666667, 1.3, 1.966667],
        "capped": False,
        "warnings": [],
    }
