"""A file that lacks sound is refused unless it is asked for. One that is only untidy is read."""

import os
import random
import re
import struct

import numpy as np
import pytest

from audio.sounds import LOSSY, RATE, by_name, encode, features, noise, refusal, wav_bytes, waveform
from support.ffmpeg import ffmpeg
from video.clips import H264, make_clip, packets

STREAMS = [
    ("a.aac",),
    ("aac.ts", "-c:a", "aac"),
    ("live.webm", "-live", "1"),
    ("bare.mp3", "-write_xing", "0"),
]
WITH_LENGTH = [
    ("a.wav",),
    ("a.aiff",),
    ("a.flac",),
    ("a.caf",),
    ("a.w64",),
    ("a.wma",),
    ("a.avi", "-c:a", "pcm_s16le"),
    *(kind for kind in LOSSY if kind not in STREAMS),
]


def used(path, **options):
    """The sound of a file that is refused by default, and what the error and the warning both say."""
    sound, meta = waveform(path, damaged="use", **options)
    assert refusal(path, **options) == meta["warnings"][0] + ' (pass damaged="use" to take what can be read)'
    return sound, meta["warnings"][0]


@by_name(WITH_LENGTH)
def test_a_file_cut_short(tmp_path, kind):
    path = encode(tmp_path / kind[0], noise(4 * RATE), *kind[1:])
    whole, _ = waveform(path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 5])
    sound, warning = used(path)
    assert RATE < sound.shape[1] < 3 * RATE and re.search(r"ends early.* (\d\.\d\d s|\d+ bytes)", warning)
    np.testing.assert_allclose(sound[:, :RATE], whole[:, :RATE], atol=1e-5)


@by_name([("a.flac",), ("a.mp3",), ("a.m4a", "-movflags", "+faststart"), ("a.mka",), ("a.ogg",)])
def test_a_download_whose_second_half_is_still_zeros(tmp_path, kind):
    path = encode(tmp_path / kind[0], noise(4 * RATE), *kind[1:])
    content = path.read_bytes()
    path.write_bytes(content[: len(content) * 3 // 5].ljust(len(content), b"\0"))
    assert used(path)[0].shape[1] < 3 * RATE


@by_name([("a.flac",), *LOSSY[:1], *LOSSY[2:7]])
def test_a_hole_in_the_middle(tmp_path, kind):
    path = encode(tmp_path / kind[0], noise(4 * RATE), *kind[1:])
    content = path.read_bytes()
    for seed in range(3):
        at = int(np.random.default_rng(seed).uniform(0.35, 0.5) * len(content))
        path.write_bytes(content[:at] + content[at + len(content) // 8 :])
        assert used(path, max_seconds=3)[0].shape[1] > RATE


@pytest.mark.parametrize("at", [0.08, 0.3, 0.7])
def test_a_flac_goes_on_behind_a_corrupt_frame(tmp_path, at):
    samples = noise(4 * RATE)
    path = encode(tmp_path / "a.flac", samples)
    content = bytearray(path.read_bytes())
    content[int(at * len(content))] ^= 1
    path.write_bytes(content)
    sound, _ = used(path)
    assert sound.shape[1] > 3.5 * RATE
    np.testing.assert_array_equal(sound[0, -RATE // 2 :], samples[-RATE // 2 :, 0] / 32768)


def test_an_ogg_file_that_is_damaged_near_its_start(tmp_path):
    path = encode(tmp_path / "a.ogg", noise(3 * RATE), "-c:a", "libvorbis")
    content = path.read_bytes()
    path.write_bytes(content[:5000] + bytes(100) + content[5100:])
    assert "1 Ogg page" in used(path)[1]
    path.write_bytes(content + b"OggS" * 1_000_000)
    assert "Ogg page" in refusal(path)
    path.write_bytes(content[:1000])
    assert "damaged" in refusal(path, damaged="use")


@pytest.mark.parametrize("samples", [noise(RATE), noise(RATE, 2).astype(np.float32) / 32768])
def test_sound_after_the_end_that_a_wav_states(tmp_path, samples):
    path = tmp_path / "a.wav"
    for rest in (samples.tobytes(), wav_bytes(samples)):
        path.write_bytes(wav_bytes(samples) + rest)
        assert f"{len(rest)} bytes follow" in used(path)[1]


def test_a_chunk_may_follow_a_wavs_samples_and_may_be_cut(tmp_path):
    content = bytearray(wav_bytes(noise(RATE)) + b"iXML" + struct.pack("<I", 9000) + bytes(9000))
    content[4:8] = struct.pack("<I", len(content) - 8)
    for end in (None, -5000):
        (tmp_path / "a.wav").write_bytes(content[:end])
        np.testing.assert_array_equal(waveform(tmp_path / "a.wav")[0], noise(RATE).T / 32768)


@by_name([*WITH_LENGTH[:3], *LOSSY, *STREAMS[2:]])
def test_junk_or_a_partial_frame_at_the_end(tmp_path, kind):
    path = encode(tmp_path / kind[0], noise(2 * RATE), *kind[1:])
    content, (whole, _) = path.read_bytes(), waveform(path)
    endings = [content + junk for junk in (random.Random(0).randbytes(5000), b"junk\n" * 600, bytes(3000))]
    for changed in endings if path.suffix == ".ogg" else [*endings, content[:-7]]:
        path.write_bytes(changed)
        sound, _ = waveform(path)
        assert sound.shape[1] == pytest.approx(whole.shape[1], abs=0.15 * RATE)
        np.testing.assert_array_equal(sound[:, : RATE * 7 // 4], whole[:, : RATE * 7 // 4])


@by_name(STREAMS)
def test_a_recording_that_states_no_length_may_stop_anywhere(tmp_path, kind):
    path = encode(tmp_path / kind[0], noise(4 * RATE), *kind[1:])
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 5])
    assert 2 * RATE < waveform(path)[0].shape[1] < 3 * RATE


def test_an_ogg_recording_without_its_first_and_last_pages(tmp_path):
    path = encode(tmp_path / "a.opus", noise(8 * RATE))
    pages = [b"OggS" + page for page in path.read_bytes().split(b"OggS")[1:]]
    path.write_bytes(b"".join(pages[:2] + pages[5:8]))
    assert waveform(path)[0].shape[1] == pytest.approx(3 * RATE, abs=0.1 * RATE)


@pytest.mark.parametrize("factor", [0.5, 3, 100_000])
def test_a_wrong_length_in_an_mp3s_header(tmp_path, factor):
    path = encode(tmp_path / "a.mp3", noise(2 * RATE), "-q:a", 4)
    content = bytearray(path.read_bytes())
    at = content.index(b"Xing") + 8
    struct.pack_into(">II", content, at, *(int(n * factor) for n in struct.unpack_from(">II", content, at)))
    for junk in (b"", b"junk\n" * 60, bytes(1000)):
        path.write_bytes(content + junk)
        assert features(path, "whisper")[0]["feature_length"] == pytest.approx(200, abs=8)


@by_name([("a.w64",), ("a.nut",), ("a.wv", "-seekable", "0"), ("a.flac", "-seekable", "0")])
def test_much_junk_at_the_end(tmp_path, kind):
    path = encode(tmp_path / kind[0], noise(2 * RATE), *kind[1:])
    content, (whole, _) = path.read_bytes(), waveform(path)
    for junk in (random.Random(0).randbytes(60_000), b"junk\n" * 60, bytes(9000)):
        path.write_bytes(content + junk)
        np.testing.assert_array_equal(waveform(path)[0], whole)


def test_a_flac_that_was_trimmed_and_kept_its_header(tmp_path):
    ffmpeg("-t", 2, "-i", encode(tmp_path / "a.flac", noise(4 * RATE)), "-c", "copy", tmp_path / "b.flac")
    sound, _ = waveform(tmp_path / "b.flac")
    np.testing.assert_array_equal(sound[:, : 2 * RATE], noise(4 * RATE)[: 2 * RATE].T / 32768)


def test_half_a_wav_behind_a_tag(tmp_path):
    path, content = tmp_path / "a.wav", b"ID3\3\0\0\0\0\0\x0a" + bytes(10) + wav_bytes(noise(RATE))
    path.write_bytes(content)
    np.testing.assert_array_equal(waveform(path)[0], noise(RATE).T / 32768)
    path.write_bytes(content[: len(content) // 2])
    assert "ends early" in used(path)[1]


def test_an_flv_that_is_cut_in_its_picture(tmp_path):
    path = make_clip(tmp_path / "a.flv", f"-f lavfi -i anoisesrc=d=1.5 {H264} -c:a aac")
    assert waveform(path)[1]["warnings"] == []
    os.truncate(path, int(packets(path)[20]["pos"]))
    assert "ends early" in used(path)[1]


@pytest.mark.parametrize(("name", "options"), [("a.wmv", ""), ("a.mxf", "-r 25")])
def test_zeros_in_the_middle_of_a_video(tmp_path, name, options):
    path = make_clip(tmp_path / name, f"-f lavfi -i anoisesrc=d=4 {options}", frames=120)
    content, size = path.read_bytes(), path.stat().st_size // 8
    for at in range(2 * size, 6 * size, size):
        path.write_bytes(content[:at] + bytes(size) + content[at + size :])
        assert "damaged" in refusal(path)


def test_a_loss_that_brings_the_transport_counter_round(tmp_path):
    path = encode(tmp_path / "a.ts", noise(8 * RATE), "-c:a", "aac")
    content = path.read_bytes()
    starts = [at for at in range(0, len(content), 188) if content[at + 1 : at + 3] == b"\x41\x00"]
    first = starts[3]
    last = next(at for at in starts[6:] if (content[at + 3] - content[first + 3]) % 16 == 0)
    path.write_bytes(content[:first] + content[last:])
    assert "are missing" in used(path)[1]
