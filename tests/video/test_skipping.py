"""Skipping changes no pixel, and does skip."""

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
    work,
)


def h264(rng, gop):
    shape = f"bframes={rng.choice([0, 1, 3, 7])}:b-pyramid={rng.choice(['none', 'strict', 'normal'])}"
    shape += f":open-gop={rng.randrange(2)}:ref={rng.randint(1, 5)}:slices={rng.randint(1, 2)}"
    return f"{H264} -x264-params keyint={gop}:scenecut=0:b-adapt=0:{shape}"


def hevc(rng, gop):
    shape = f"bframes={rng.choice([0, 2, 4])}:open-gop={rng.randrange(2)}:temporal-layers={rng.randrange(2)}"
    return f"{HEVC}:keyint={gop}:b-pyramid={rng.randrange(2)}:{shape}"


def vp8(rng, gop):
    return f"-c:v libvpx -cpu-used 8 -g {gop} -error-resilient {rng.randrange(2)}"


def vp9(rng, gop):
    return f"-c:v libvpx-vp9 -deadline realtime -cpu-used 8 -g {gop} -lag-in-frames {rng.choice([0, 16])}"


def av1(rng, gop):
    return f"-c:v libsvtav1 -preset 12 -g {gop} -svtav1-params lp=1:film-grain={rng.choice([0, 8])}"


def mpeg2(rng, gop):
    closed = rng.choice(["", "-flags +cgop -sc_threshold 1000000000"])
    return f"-c:v mpeg2video -g {gop} -bf {rng.randrange(3)} {closed}"


def mpeg4(rng, gop):
    return f"-c:v mpeg4 -g {gop} -bf {rng.randrange(3)}"


CONTAINERS = {
    h264: "mp4 mov mkv ts flv avi",
    hevc: "mp4 mov mkv ts",
    vp8: "webm mkv",
    vp9: "webm mp4",
    av1: "mp4 webm",
    mpeg2: "ts mkv mov",
    mpeg4: "avi mp4 mkv",
}
KINDS = [(codec, container) for codec, containers in CONTAINERS.items() for container in containers.split()]


def packets_needed(path, indices):
    """How many packets lie between the frames and the keyframes before them."""
    listed = packets(path)
    shown = sorted(range(len(listed)), key=lambda number: listed[number]["pts"])
    keys = [number for number, packet in enumerate(listed) if "K" in packet["flags"]]
    reach = {}
    for number in (shown[index] for index in [0, *indices]):
        key = max(key for key in keys if listed[key]["pts"] <= listed[number]["pts"])
        reach[key] = max(reach.get(key, 0), number - key + 1)
    return sum(reach.values())


@pytest.mark.parametrize("seed", range(26))
def test_skipping_equals_a_plain_decode(tmp_path, seed):
    rng = random.Random(seed)
    codec, container = KINDS[seed % len(KINDS)]
    count = rng.randint(40, 90)
    path = make_clip(tmp_path / f"clip.{container}", codec(rng, rng.randint(5, 24)), frames=count)
    reference = plain_decode(path, 96, 160)
    assert len(reference) == count

    for options in (
        {"fps": rng.uniform(8, 30), "cores": 3},
        {"nframes": 6, "start": rng.uniform(0, 0.5), "end": rng.uniform(1, 3), "cores": 2},
        {"nframes": 4},
    ):
        frames, meta = sample(path, **options)
        assert (meta["source_frames"], meta["warnings"]) == (count, [])
        np.testing.assert_array_equal(frames, reference[meta["frame_indices"]])

    if container != "avi":
        # One more for a decoder that ignores the order to skip the first packet.
        assert work(path, nframes=4)[0] <= packets_needed(path, meta["frame_indices"]) + 1


def xvid(rng, gop):
    """With B-pictures it packs two into one packet."""
    return f"-c:v libxvid -g {gop} -bf {rng.randrange(4)} -flags {rng.choice(['+mv4', '+qpel', '+cgop'])}"


@pytest.mark.parametrize("seed", range(18))
def test_an_avi_is_decoded_in_runs(tmp_path, seed):
    rng = random.Random(seed)
    codec = [h264, mpeg4, xvid][seed % 3]
    path = make_clip(tmp_path / "clip.avi", codec(rng, rng.randint(8, 16)), frames=rng.randint(100, 120))
    reference = plain_decode(path, 96, 160)
    for indices in (list(range(len(reference))), rng.sample(range(len(reference)), 12)):
        frames, meta = sample(path, indices=indices, cores=3)
        assert (meta["source_frames"], meta["warnings"]) == (len(reference), [])
        np.testing.assert_array_equal(frames, reference[indices])
    assert work(path, indices=[40, len(reference) - 1])[0] < 45


def test_packed_pictures_outside_an_avi(tmp_path):
    packed = make_clip(tmp_path / "clip.avi", "-c:v libxvid -g 12 -bf 2")
    check_against_plain_decode(remux(packed, tmp_path / "clip.mkv", before="-fflags +genpts"))


@pytest.mark.parametrize("container", ["avi", "mp4"])
def test_mpeg4_pictures_that_are_not_coded_do_not_count(tmp_path, container):
    path = make_clip(tmp_path / f"clip.{container}", "-c:v mpeg4 -g 10 -video_track_timescale 30")
    data = bytearray(path.read_bytes())
    for packet in packets(path)[13:15]:
        # vop_coded follows the start code and ten bits of type, time and markers.
        data[int(packet["pos"]) + 5] &= ~0x20
    path.write_bytes(data)
    assert check_against_plain_decode(path, fps=30)["source_frames"] == 58
    assert work(path, nframes=2)[0] < 15


@pytest.mark.parametrize(
    "options",
    [
        "-c:v libsvtav1 -preset 12 -svtav1-params lp=1",
        "-c:v libsvtav1 -preset 10 -svtav1-params lp=1:film-grain=8:scm=1",
        "-c:v libaom-av1 -cpu-used 8 -aom-params timing-info=constant",
    ],
)
def test_av1_frames_that_refresh_no_reference_are_left_out(tmp_path, options):
    path = make_clip(tmp_path / "clip.mkv", f"{options} -g 100", frames=49)
    reference = plain_decode(path, 96, 160)
    for first in range(7):
        indices = list(range(first, 49, 7))
        np.testing.assert_array_equal(sample(path, indices=indices)[0], reference[indices])
    assert work(path, nframes=2)[0] < 30


@pytest.mark.parametrize(
    "options",
    [
        f"{H264} -x264-params bframes=3:b-adapt=0:b-pyramid=none:scenecut=0",
        f"{HEVC}:bframes=3:b-pyramid=0",
        f"{HEVC}:bframes=3:b-pyramid=0:temporal-layers=1",
        "-c:v mpeg2video -g 100 -bf 3",
    ],
)
def test_pictures_that_nothing_refers_to_are_not_decoded(tmp_path, options):
    path = make_clip(tmp_path / "clip.mp4", options, frames=61)
    assert work(path, nframes=2)[0] == 16


def test_an_mp4_is_not_read_where_it_is_skipped(tmp_path):
    path = make_clip(tmp_path / "clip.mp4", f"{H264} -g 30 -crf 5", frames=600)
    assert work(path, nframes=2)[1] < path.stat().st_size / 4


def test_hidden_vp8_frames_do_not_count(tmp_path):
    options = f"-c:v libvpx -b:v 100k -auto-alt-ref 1 -lag-in-frames 16 -g 40 -passlogfile {tmp_path}/log"
    make_clip(tmp_path / "first.webm", f"{options} -pass 1", frames=90)
    path = make_clip(tmp_path / "clip.webm", f"{options} -pass 2", frames=90)
    assert len(packets(path)) > 90
    assert check_against_plain_decode(path)["source_frames"] == 90
    assert work(path, nframes=2)[0] < 45


@pytest.mark.parametrize("container", ["mp4", "mkv"])
def test_gradual_refresh_is_no_place_to_start(tmp_path, container):
    path = make_clip(
        tmp_path / f"clip.{container}", f"{H264} -x264-params intra-refresh=1:keyint=10:bframes=0"
    )
    assert sum("K" in packet["flags"] for packet in packets(path)) > 3
    assert check_against_plain_decode(path, fps=2)["warnings"] == []


def test_an_mp4_that_calls_every_frame_a_keyframe(tmp_path):
    path = make_clip(tmp_path / "clip.mp4", f"{H264} -g 10 -bf 0")
    path.write_bytes(path.read_bytes().replace(b"stss", b"free"))
    assert check_against_plain_decode(path, fps=2)["warnings"] == []
    assert work(path, nframes=2)[0] < 20


@pytest.mark.parametrize(
    "options", [f"{H264} -x264-params b-adapt=0:keyint=20", f"{HEVC}:keyint=20:open-gop=0"]
)
def test_timestamps_that_ignore_reordering(tmp_path, options):
    path = make_clip(tmp_path / "clip.mp4", f"{options} -use_editlist 0")
    path.write_bytes(path.read_bytes().replace(b"ctts", b"free"))
    check_against_plain_decode(path, end=0.05)
    check_against_plain_decode(path)


def test_parameter_sets_that_change_once_in_a_skipped_interval(tmp_path):
    before = make_clip(
        tmp_path / "before.h264", f"{H264} -g 10 -bf 0 -chromaoffset -6", frames=20
    ).read_bytes()
    after = make_clip(tmp_path / "after.h264", f"{H264} -g 10 -bf 0 -chromaoffset 6", frames=20).read_bytes()
    headers = after[: after.index(b"\0\0\1\6")]
    (tmp_path / "both.h264").write_bytes(before + headers + after.replace(headers, b"\0"))
    path = remux(tmp_path / "both.h264", tmp_path / "clip.mp4", before="-r 30")
    assert check_against_plain_decode(path, max_frames=2)["frame_indices"] == [0, 39]


def test_parameter_sets_in_the_first_packet_only(tmp_path):
    data = make_clip(tmp_path / "all.h264", f"{H264} -g 10 -bf 0").read_bytes()
    headers = data[: data.index(b"\0\0\1\6")]
    assert data.count(headers) == 6
    (tmp_path / "once.h264").write_bytes(headers + data.replace(headers, b"\0"))
    path = remux(tmp_path / "once.h264", tmp_path / "clip.mkv", before="-r 30")
    check_against_plain_decode(path, cores=4)


@pytest.mark.parametrize("max_shift", [0.1, 0.5, 1000])
def test_max_shift_moves_frames_to_cheaper_ones_nearby(tmp_path, max_shift):
    path = make_clip(tmp_path / "clip.mp4", f"{H264} -g 25 -sc_threshold 0", frames=290)
    exact = np.array(sample(path)[1]["frame_indices"])
    moved = np.array(check_against_plain_decode(path, fps=1, max_shift=max_shift, cores=2)["frame_indices"])
    assert np.all(np.diff(moved) > 0)
    assert np.abs(moved - exact).max() <= max_shift * 30
    decoded = work(path, max_shift=max_shift)[0]
    assert decoded < work(path)[0]
    if max_shift >= 0.5:
        assert np.all(moved % 25 == 0)
        assert decoded == len(moved)


def test_max_shift_leaves_frames_alone_where_it_gains_nothing(tmp_path):
    path = make_clip(tmp_path / "clip.mp4", f"{H264} -g 1000 -bf 0 -sc_threshold 0", frames=91)
    assert sample(path, nframes=4, max_shift=0.21)[1]["frame_indices"] == [0, 30, 60, 84]
