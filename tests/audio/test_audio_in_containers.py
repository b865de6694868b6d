"""Which track is read, when it starts, and what may stand before it."""

import random

import numpy as np
import pytest

from audio.sounds import RATE, decoded_by_ffmpeg, encode, features, noise, wav_bytes, waveform, write_wav
from support.ffmpeg import ffmpeg
from support.media_dump import INVALID_ARGUMENT, MediaError

PICTURE = ("-f", "lavfi", "-i", "testsrc2=s=64x48:r=10:d=5")
H264 = "-c:v libx264 -preset veryfast -pix_fmt yuv420p"
CONTAINERS = {
    "mp4": f"{H264} -c:a aac",
    "mov": f"{H264} -c:a pcm_s16le",
    "mkv": f"{H264} -c:a flac",
    "webm": "-c:v libvpx -c:a libopus",
    "ts": f"{H264} -c:a aac",
    "flv": f"{H264} -c:a aac",
    "mpg": "-c:v mpeg2video -c:a mp2 -ar 32000",
    "nut": f"{H264} -c:a pcm_s16le",
}


def burst(tmp_path):
    """3 s, of which the second one is loud."""
    samples = np.zeros(3 * RATE, np.int16)
    samples[RATE : 2 * RATE] = 20000 * np.sin(np.arange(RATE) * 0.2)
    return write_wav(tmp_path / "burst.wav", samples)


def loud_seconds(path, **options):
    (samples,), meta = waveform(path, **options)
    return np.flatnonzero(np.abs(samples) > 0.3)[[0, -1]] / RATE, meta


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("offset", [2, 0, -0.6])
def test_sound_is_put_on_the_videos_clock(tmp_path, container, offset):
    path = tmp_path / f"clip.{container}"
    ffmpeg(
        *("-itsoffset", max(-offset, 0), *PICTURE, "-itsoffset", max(offset, 0), "-i", burst(tmp_path)),
        *("-fps_mode", "passthrough", *CONTAINERS[container].split(), path),
    )
    loud, meta = loud_seconds(path)
    assert loud + meta["source_start"] == pytest.approx([1 + offset, 2 + offset], abs=0.08)
    assert meta["source_start"] == pytest.approx(offset, abs=0.1)
    assert [("after" if offset > 0 else "before") in warning for warning in meta["warnings"]] == [
        True
    ] * bool(offset)

    aligned, same = loud_seconds(path, align=True)
    assert aligned == pytest.approx(loud + meta["source_start"], abs=1e-3)
    assert (same["source_start"], same["warnings"]) == (meta["source_start"], [])
    part, _ = loud_seconds(path, align=True, start=offset + 0.75, end=offset + 1.5)
    assert part == pytest.approx([aligned[0] - offset - 0.75, 0.75], abs=2e-3)


@pytest.mark.parametrize("container", ["mp4", "mkv", "ts", "flv"])
def test_sound_that_starts_after_all_that_a_probe_reads(tmp_path, container):
    path = tmp_path / f"clip.{container}"
    picture = ("-f", "lavfi", "-i", "testsrc2=s=64x48:r=10:d=45")
    ffmpeg(*picture, "-itsoffset", 40, "-i", burst(tmp_path), *CONTAINERS[container].split(), path)
    loud, meta = loud_seconds(path, align=True)
    assert loud == pytest.approx([41, 42], abs=0.08) and meta["warnings"] == []


def test_align_fills_a_gap_with_silence(tmp_path):
    path = tmp_path / "clip.mkv"
    dropping = ("-af", "aselect='not(between(t,0.2,0.7))'")
    ffmpeg(*PICTURE, "-i", burst(tmp_path), *dropping, *H264.split(), "-c:a", "pcm_s16le", path)
    assert loud_seconds(path)[0][0] < 0.6
    loud, meta = loud_seconds(path, align=True)
    assert loud == pytest.approx([1, 2], abs=2e-3) and "are missing" in meta["warnings"][0]


@pytest.mark.parametrize("name", ["a.wav", "a.mp3", "a.ts"])
def test_sound_alone_starts_at_zero(tmp_path, name):
    path = encode(tmp_path / name, noise(RATE))
    aligned, meta = waveform(path, align=True)
    assert meta["source_start"] == 0 and np.array_equal(aligned, waveform(path)[0])


@pytest.mark.parametrize("container", ["mp4", "mkv", "ts", "avi"])
@pytest.mark.parametrize(
    "options",
    ["-disposition:a default", "-disposition:a 0 -ac:a:1 2", "-disposition:a:0 0 -disposition:a:1 default"],
)
def test_the_main_track_is_the_ffmpeg_commands(tmp_path, container, options):
    sounds = [write_wav(tmp_path / f"{n}.wav", noise((2 + n) * RATE, seed=n)) for n in range(2)]
    path = tmp_path / f"two.{container}"
    ffmpeg(
        *(*PICTURE, "-i", sounds[0], "-i", sounds[1], "-map", 0, "-map", 1, "-map", 2, *H264.split()),
        *("-c:a", "aac", "-b:a:0", "24k", "-b:a:1", "64k", *options.split(), path),
    )
    samples, meta = waveform(path)
    np.testing.assert_array_equal(samples, decoded_by_ffmpeg(path, meta["source_channels"]))
    for track in range(2):
        expected = np.frombuffer(ffmpeg("-i", path, "-map", f"0:a:{track}", "-f", "f32le", "-"), np.float32)
        np.testing.assert_array_equal(waveform(path, track=track)[0].T.ravel(), expected)


def test_a_track_that_is_not_there(tmp_path):
    path = write_wav(tmp_path / "a.wav", noise(RATE))
    assert np.array_equal(waveform(path, track=0)[0], waveform(path)[0])
    with pytest.raises(
        MediaError, match="track is 1, but the file's audio tracks are numbered 0 to 0"
    ) as refusal:
        features(path, track=1)
    assert refusal.value.status == INVALID_ARGUMENT


def id3_tag(picture_bytes):
    def size(count):
        return bytes(count >> shift & 127 for shift in (21, 14, 7, 0))

    picture = b"\0image/png\0\3\0\x89PNG\r\n\x1a\n" + random.Random(1).randbytes(picture_bytes)
    frame = b"APIC" + size(len(picture)) + b"\0\0" + picture
    return b"ID3\4\0\0" + size(len(frame)) + frame


@pytest.mark.parametrize("name", ["a.flac", "a.wav", "a.aac", "a.mp3", "a.ogg", "a.ac3", "a.tta"])
def test_large_tags_hide_no_format(tmp_path, name):
    path = encode(tmp_path / name, noise(96000), rate=48000)
    content, (expected, _) = path.read_bytes(), waveform(path)
    for tags in (id3_tag(1_100_000), id3_tag(5_000_000), id3_tag(400_000) * 3):
        path.write_bytes(tags + content)
        samples, meta = waveform(path)
        np.testing.assert_allclose(samples, expected, rtol=0, atol=1e-5)
        assert meta["warnings"] == []


@pytest.mark.parametrize("riff_size", [0, 36])
@pytest.mark.parametrize("samples", [noise(16001), noise(777, 2), noise(5001, 3).astype(np.float32) / 32768])
def test_a_wav_whose_sizes_are_zero_is_whole(tmp_path, samples, riff_size):
    content = bytearray(wav_bytes(samples))
    content[4:8], content[40:44] = riff_size.to_bytes(4, "little"), bytes(4)
    path = tmp_path / "a.wav"
    path.write_bytes(content)
    read, meta = waveform(path)
    np.testing.assert_array_equal(read.T, samples / (32768 if samples.dtype == np.int16 else 1))
    assert meta["warnings"] == []
    path.write_bytes(content[:-1])
    assert "damaged" in waveform(path)[1]["warnings"][0]


@pytest.mark.parametrize("form", ["wav", "au", "caf", "aiff"])
def test_sound_that_was_written_to_a_pipe_is_whole(tmp_path, form):
    samples = noise(16001, 2)
    (tmp_path / "piped").write_bytes(ffmpeg("-i", write_wav(tmp_path / "a.wav", samples), "-f", form, "-"))
    read, meta = waveform(tmp_path / "piped")
    assert np.array_equal(read.T[:16001], samples / 32768) and meta["warnings"] == []


def test_the_waveform_preset(tmp_path):
    samples = noise(5001, 2) + 2000
    path = write_wav(tmp_path / "a.wav", samples)
    mono = samples.mean(axis=1) / 32768
    tensors, meta = features(path, "waveform")
    assert list(tensors) == ["input_values"] and meta["warnings"] == []
    np.testing.assert_array_equal(tensors["input_values"], mono.astype(np.float32))
    normalized = features(path, "waveform", normalize=True, dtype="float16")[0]["input_values"]
    np.testing.assert_allclose(normalized, (mono - mono.mean()) / mono.std(), rtol=1e-3, atol=1e-6)
    for length in (0, 100):
        silence = write_wav(tmp_path / "silence.wav", np.zeros(length, np.int16))
        assert features(silence, "waveform", normalize=True)[0]["input_values"].tolist() == [0] * length
    with pytest.raises(MediaError, match='unknown option "normalize"'):
        features(path, "whisper", normalize=True)
