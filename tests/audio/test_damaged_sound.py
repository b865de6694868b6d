"""A file that lacks sound is refused unless it is asked for. One that is only untidy is read."""

import random
import re
import struct

import numpy as np
import pytest

from audio.sounds import LOSSY, RATE, by_name, encode, features, noise, refusal, wav_bytes, waveform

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
    path.write_bytes(content)
    assert features(path, "whisper")[0]["feature_length"] == pytest.approx(200, abs=8)
