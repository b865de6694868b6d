"""Every ordinary sound file is read whole."""

import struct

import numpy as np
import pytest

from audio.sounds import (
    LOSSY,
    RATE,
    by_name,
    decoded_by_ffmpeg,
    encode,
    features,
    noise,
    refusal,
    wav_bytes,
    waveform,
    write_wav,
)
from support.ffmpeg import ffmpeg

PICTURE = ("-f", "lavfi", "-i", "testsrc2=s=64x48:r=10:d=2")
LOSSLESS = [
    ("s16.wav",),
    ("s24.wav", "-c:a", "pcm_s24le"),
    ("s32.wav", "-c:a", "pcm_s32le"),
    ("f32.wav", "-c:a", "pcm_f32le"),
    ("f64.wav", "-c:a", "pcm_f64le"),
    ("rf64.wav", "-rf64", "always"),
    ("a.aiff",),
    ("a.flac",),
    ("flac.oga",),
    ("a.caf",),
    ("alac.m4a", "-c:a", "alac"),
    ("s24.mka", "-c:a", "pcm_s24le"),
]


@by_name(LOSSLESS)
def test_lossless_files_give_their_samples_in_file_order(tmp_path, kind):
    samples = noise(RATE, 4)
    path = encode(tmp_path / kind[0], samples, *kind[1:])
    sound, meta = waveform(path)
    np.testing.assert_array_equal(sound, samples.T / 32768)
    assert meta == {
        "truncated": False,
        "warnings": [],
        "source_rate": RATE,
        "source_channels": 4,
        "source_start": 0,
    }
    np.testing.assert_array_equal(waveform(path, start=0.25, end=0.75)[0], sound[:, 4000:12000])


@by_name(LOSSY)
def test_lossy_files_give_what_ffmpeg_decodes(tmp_path, kind):
    path = encode(tmp_path / kind[0], noise(2 * RATE, 2), *kind[1:])
    sound, meta = waveform(path)
    expected = decoded_by_ffmpeg(path, 2)
    length = 2 * RATE if path.suffix == ".ogg" else expected.shape[1]  # FFmpeg keeps some Vorbis padding
    assert sound.shape == (2, length)
    shared = min(length, expected.shape[1])
    np.testing.assert_allclose(sound[:, :shared], expected[:, :shared], atol=1e-5)
    assert meta["warnings"] == []
    np.testing.assert_array_equal(waveform(path, start=1, end=1.5)[0], sound[:, 16000:24000])


@pytest.mark.parametrize("name", ["a.opus", "a.webm"])
def test_opus_keeps_its_length_and_its_timing(tmp_path, name):
    sweep = (0.3 * np.sin(2 * np.pi * 400 * (np.arange(48000) / 48000) ** 2 + 0.1)).astype(np.float32)
    sound, meta = waveform(encode(tmp_path / name, sweep, "-c:a", "libopus", "-b:a", "128k", rate=48000))
    assert sound.shape == (1, RATE)
    assert np.corrcoef(sound[0], sweep[::3])[0, 1] > 0.99
    assert meta["warnings"] == []


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi", "a.ogv"])
def test_the_sound_of_a_video(tmp_path, name):
    path = tmp_path / name
    ffmpeg(*PICTURE, "-i", write_wav(tmp_path / "in.wav", noise(RATE)), path)
    sound, meta = waveform(path)
    np.testing.assert_allclose(sound, decoded_by_ffmpeg(path, 1), atol=1e-5)
    assert meta["warnings"] == []


def test_a_video_without_sound(tmp_path):
    ffmpeg(*PICTURE, tmp_path / "mute.mp4")
    assert "no audio stream" in refusal(tmp_path / "mute.mp4")


@pytest.mark.parametrize("content", [b"", b"plain words\n" * 50, b"RIFF\xff\0\0\0WAVE" + bytes(300)])
def test_files_that_are_not_sound(tmp_path, content):
    (tmp_path / "a.wav").write_bytes(content)
    assert "the file" in refusal(tmp_path / "a.wav")


@pytest.mark.parametrize("container", ["flac", "wav", "aiff"])
def test_a_file_written_to_a_pipe_has_no_length_to_believe(tmp_path, container):
    samples = noise(RATE)
    path = tmp_path / "piped"
    path.write_bytes(ffmpeg("-i", write_wav(tmp_path / "in.wav", samples), "-f", container, "-"))
    sound, meta = waveform(path)
    np.testing.assert_array_equal(sound, samples.T / 32768)
    assert meta["warnings"] == []
    np.testing.assert_array_equal(waveform(path, start=0.5)[0], sound[:, 8000:])


def test_a_wav_whose_recorder_never_finished_the_header(tmp_path):
    content = bytearray(wav_bytes(noise(RATE)))
    content[4:8], content[40:44] = struct.pack("<I", 36), bytes(4)
    (tmp_path / "a.wav").write_bytes(content)
    np.testing.assert_array_equal(waveform(tmp_path / "a.wav")[0], noise(RATE).T / 32768)


def test_an_mp3_without_a_length_header_is_read_to_its_end(tmp_path):
    loud_then_silent = np.concatenate([noise(RATE), np.zeros((4 * RATE, 1), np.int16)])
    sound, meta = waveform(encode(tmp_path / "a.mp3", loud_then_silent, "-q:a", 4, "-write_xing", 0))
    assert 80000 <= sound.shape[1] <= 82000
    assert meta["warnings"] == []


@by_name([("a.wav",), ("a.flac",), ("a.mp3",), ("a.ogg",)])
def test_a_tag_after_the_sound_is_not_damage(tmp_path, kind):
    path = encode(tmp_path / kind[0], noise(RATE))
    path.write_bytes(path.read_bytes() + b"TAG" + b"title".ljust(125, b"\0"))
    sound, meta = waveform(path)
    assert (sound.shape, meta["warnings"]) == ((1, RATE), [])


@by_name(
    [
        ("a.ogg", "-c:a", "libvorbis"),
        ("a.aac",),
        ("a.mp3", "-write_xing", "0", "-id3v2_version", "0"),
        ("tagged.mp3",),
        ("a.ts",),
        ("a.opus",),
    ]
)
def test_joined_files_are_read_through(tmp_path, kind):
    parts = [encode(tmp_path / f"{i}{kind[0]}", noise(RATE, seed=i), *kind[1:]) for i in range(2)]
    (tmp_path / "joined").write_bytes(b"".join(part.read_bytes() for part in parts))
    assert 1.95 * RATE <= waveform(tmp_path / "joined")[0].shape[1] <= 2.2 * RATE


def test_a_change_of_rate_and_channels_keeps_the_duration(tmp_path):
    first = encode(tmp_path / "1.aac", noise(RATE))
    second = encode(tmp_path / "2.aac", noise(48000, 2), rate=48000)
    first.write_bytes(first.read_bytes() + second.read_bytes())
    sound, meta = waveform(first)
    assert sound.shape == decoded_by_ffmpeg(first, 1).shape and meta["warnings"] == []


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1e30])
def test_samples_that_are_not_numbers_are_refused(tmp_path, value):
    samples = np.zeros(1001, np.float32)
    samples[-1] = value
    assert "NaN, infinite" in refusal(write_wav(tmp_path / "a.wav", samples))


def test_limits_on_rate_and_channels(tmp_path):
    assert "999 Hz; from 1000" in refusal(write_wav(tmp_path / "a.wav", noise(10), rate=999))
    assert "257 channels" in refusal(write_wav(tmp_path / "a.wav", noise(10, 257)))
    samples = noise(500, 256)
    np.testing.assert_array_equal(waveform(write_wav(tmp_path / "a.wav", samples))[0], samples.T / 32768)


def test_a_clip_over_the_limit_is_refused_unless_a_part_is_chosen(tmp_path):
    size = 7201 * RATE * 2
    header = bytearray(wav_bytes(noise(0)))
    header[4:8], header[40:44] = struct.pack("<I", size + 36), struct.pack("<I", size)
    path = tmp_path / "long.wav"
    with path.open("wb") as sparse:
        sparse.write(header)
        sparse.truncate(len(header) + size)
    assert "limit of 7200 s" in refusal(path, preset="qwen3-omni")
    assert features(path, "qwen3-omni", start=7200)[0]["feature_length"] == 100
    assert "limit of 7200 s" in refusal(path, preset="whisper")
    assert features(path, "whisper", max_seconds=30)[1]["truncated"]
