"""What is refused, and what is answered with a warning."""

import ctypes
import os
import random
import re
import struct

import pytest

from support.ffmpeg import ffmpeg
from support.media_dump import BAD_MEDIA, INVALID_ARGUMENT, MediaError, compute
from video.clips import H264, HEVC, check_against_plain_decode, make_clip, packets, sample


def refusal(path, status=BAD_MEDIA, **options):
    with pytest.raises(MediaError) as caught:
        compute("video", path, "frame-cache", **options)
    assert caught.value.status == status
    return str(caught.value)


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"", "is empty"),
        (b"Dear reader,\n" * 100, "not audio or video"),
        (b"\0\0\0\x14ftypisom\0\0\0\0isom", "moov atom not found"),
    ],
)
def test_files_that_are_not_media(tmp_path, capfd, content, reason):
    (tmp_path / "file").write_bytes(content)
    assert reason in refusal(tmp_path / "file")
    assert capfd.readouterr().err == ""


def test_sound_with_or_without_cover_art_is_no_video(tmp_path):
    cover = make_clip(tmp_path / "cover.png", "", frames=1)
    ffmpeg("-f", "lavfi", "-i", "sine=d=0.3", tmp_path / "sound.mp4")
    ffmpeg("-i", tmp_path / "sound.mp4", "-i", cover, "-map", 0, "-map", 1, tmp_path / "song.mp3")
    assert "no video stream" in refusal(tmp_path / "sound.mp4")
    assert "no video stream" in refusal(tmp_path / "song.mp3")


@pytest.mark.parametrize(
    "listing",
    [
        "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\n{}\n#EXT-X-ENDLIST\n",
        "ffconcat version 1.0\nfile part.ts\n",
        '<MPD profiles="urn:mpeg:dash:profile:isoff-on-demand:2011"><BaseURL>{}</BaseURL></MPD>',
    ],
)
def test_a_playlist_opens_nothing(tmp_path, monkeypatch, listing):
    in_open = 0x20
    part = make_clip(tmp_path / "part.ts", frames=4)
    (tmp_path / "list").write_text(listing.format(part))
    monkeypatch.chdir(tmp_path)
    libc = ctypes.CDLL(None)
    with open(libc.inotify_init1(os.O_NONBLOCK), "rb", buffering=0) as events:
        assert libc.inotify_add_watch(events.fileno(), bytes(part), in_open) >= 0
        assert "playlist" in refusal(tmp_path / "list")
        assert events.read(4096) is None
        sample(part)
        assert events.read(4096)


@pytest.mark.parametrize("between_packets", [False, True])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("clip.mp4", f"{H264} -g 30 -movflags +faststart"),
        ("clip.mkv", f"{H264} -g 30"),
        ("clip.flv", f"{H264} -g 30"),
        ("clip.avi", "-c:v mpeg4"),
    ],
)
def test_a_file_cut_short_is_refused_unless_it_is_asked_for(tmp_path, name, options, between_packets):
    path = make_clip(tmp_path / name, options)
    lost = packets(path)[31]
    os.truncate(path, int(lost["pos"]) + (0 if between_packets else int(lost["size"]) // 2))
    assert re.search(r"ends early, after 1\.\d\d of 2\.\d\d s.*damaged=", refusal(path))
    meta = check_against_plain_decode(path, damaged="use")
    assert meta["source_frames"] in (31, 32)
    assert "ends early" in meta["warnings"][0]


@pytest.mark.parametrize("name", ["clip.ts", "clip.ogv", "clip.mkv"])
def test_a_hole_in_the_middle(tmp_path, name):
    path = make_clip(
        tmp_path / name, "-g 10" if name.endswith("ogv") else f"{H264} -g 10 -cluster_size_limit 1"
    )
    data = path.read_bytes()
    path.write_bytes(data[: len(data) // 376 * 188] + data[(len(data) // 376 + 20) * 188 :])
    assert 'damaged="use"' in refusal(path)
    meta = sample(path, damaged="use")[1]
    assert meta["source_frames"] < 60 and "is damaged" in meta["warnings"][0]


@pytest.mark.parametrize(("name", "options"), [("clip.wmv", ""), ("clip.mxf", "-r 25")])
def test_zeros_or_junk_in_place_of_packets(tmp_path, name, options):
    path = make_clip(tmp_path / name, options)
    assert sample(path)[1]["warnings"] == []
    data, size = path.read_bytes(), path.stat().st_size // 8
    for at, length in [(3 * size, size), (4 * size, size), (5 * size, size), (4 * size, 4 * size)]:
        for filling in (bytes(length), random.Random(0).randbytes(length)):
            path.write_bytes(data[:at] + filling + data[at + length :])
            assert "damaged" in refusal(path)


def test_half_a_gif(tmp_path):
    path = make_clip(tmp_path / "clip.gif", "", frames=10)
    data = path.read_bytes()
    for whole in (data[:-1], data + b"junk"):
        path.write_bytes(whole)
        assert sample(path)[1]["source_frames"] == 10
    half = len(data) // 2
    for rest in (b"", bytes(half), bytes(3000) + data[half + 3000 :]):
        path.write_bytes(data[:half] + rest)
        assert "ends early" in refusal(path)


def test_fragments_cut_short_in_their_sound(tmp_path):
    options = f"-f lavfi -i anoisesrc=d=2 {H264} -g 30 -sc_threshold 0 -movflags frag_keyframe+empty_moov"
    path = make_clip(tmp_path / "clip.mp4", options)
    os.truncate(path, path.read_bytes().index(b"moof", int(packets(path)[29]["pos"])) - 2000)
    assert "ends early" in refusal(path)
    meta = check_against_plain_decode(path, damaged="use")
    assert meta["source_frames"] == 30
    assert "ends early" in meta["warnings"][0]


@pytest.mark.parametrize(("name", "options"), [("clip.flv", H264), ("clip.avi", "-c:v mpeg4")])
def test_a_packet_that_the_demuxer_passes_over(tmp_path, name, options):
    path = make_clip(tmp_path / name, options)
    data = bytearray(path.read_bytes())
    at = int(packets(path)[10]["pos"])
    data[at - 8 : at + 8] = bytes(16)
    path.write_bytes(data)
    assert "is damaged" in refusal(path)
    meta = sample(path, damaged="use")[1]
    assert meta["source_frames"] < 60
    assert "is damaged" in meta["warnings"][0]


def test_damage_on_the_way_to_a_frame_is_reported(tmp_path):
    path = make_clip(tmp_path / "clip.mp4", f"{H264} -g 30 -bf 0")
    data = bytearray(path.read_bytes())
    at = int(packets(path)[35]["pos"])
    data[at : at + 4] = b"\xff" * 4
    path.write_bytes(data)
    assert "of the video's 60 packets" in refusal(path)
    meta = check_against_plain_decode(path, cores=2, damaged="use")
    assert meta["source_frames"] == 59
    assert "damaged data" in meta["warnings"][0]


def test_a_video_of_which_nothing_decodes(tmp_path):
    path = make_clip(tmp_path / "clip.mp4", f"{H264} -movflags +faststart")
    data = path.read_bytes()
    path.write_bytes(data[: data.index(b"mdat") + 4].ljust(len(data), b"\xff"))
    assert "no frame of the video can be decoded" in refusal(path)


@pytest.mark.parametrize(("name", "options"), [("clip.mp4", H264), ("clip.ts", HEVC), ("clip.mkv", H264)])
def test_random_damage_never_shortens_a_video_quietly(tmp_path, name, options):
    path = make_clip(tmp_path / name, f"{options} -g 10", frames=30)
    whole = path.read_bytes()
    listed = packets(path)
    rng = random.Random(name)
    for _ in range(6):
        at = rng.randrange(int(listed[1]["pos"]), int(listed[-2]["pos"]))
        path.write_bytes(whole[:at] + rng.randbytes(400) + whole[at + 400 :])
        try:
            meta = sample(path, fps=30, cores=2)[1]
        except MediaError as error:
            assert error.status == BAD_MEDIA
        else:
            assert meta["source_frames"] == 30


def test_limits(tmp_path):
    path = make_clip(tmp_path / "clip.mp4", frames=100)
    huge = {"min_pixels": 2**26, "max_pixels": 2**26, "nframes": 100}
    assert "the limit is 16.0 GiB" in refusal(path, INVALID_ARGUMENT, **huge)
    assert "only 100 frames" in refusal(path, INVALID_ARGUMENT, nframes=102)
    assert "no frame lies between" in refusal(path, INVALID_ARGUMENT, start=4)

    data = path.read_bytes()
    at = data.index(struct.pack(">HH", 160, 96), data.rindex(b"stsd"))
    path.write_bytes(data[:at] + struct.pack(">HH", 9000, 9000) + data[at + 4 :])
    assert "9000x9000; the limit" in refusal(path)

    assert "aspect ratio" in refusal(make_clip(tmp_path / "strip.mp4", f"{H264} -s 804x4", frames=2))
    slow = f"{H264} -vf setpts=N*1000/TB -r 1/1000 -video_track_timescale 1"
    assert "hours; the limit is 48" in refusal(make_clip(tmp_path / "slow.mp4", slow, frames=200))
