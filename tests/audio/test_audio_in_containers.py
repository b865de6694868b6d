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
    loud, meta = loud_seconds(path, align=False)
    assert loud + meta["source_start"] == pytest.approx([1 + offset, 2 + offset], abs=0.08)
    assert meta["source_start"] == pytest.approx(offset, abs=0.1)
    assert [("after" if offset > 0 else "before") in warning for warning in meta["warnings"]] == [
        True
    ] * bool(offset)

    filled, default = loud_seconds(path)
    assert filled == pytest.approx(loud + (meta["source_start"] if offset > 0 else 0), abs=1e-3)
    assert default["warnings"] == (meta["warnings"] if offset < 0 else [])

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
    loud, meta = loud_seconds(path)
    assert loud == pytest.approx([41, 42], abs=0.08) and meta["warnings"] == []


@pytest.mark.parametrize("container", ["mkv", "mp4", "ts", "webm", "mka"])
def test_silence_fills_a_gap(tmp_path, container):
    path = tmp_path / f"clip.{container}"
    dropping = "noise=drop=between(n\\,10\\,34)"
    ffmpeg("-i", burst(tmp_path), "-c:a", "libopus", "-bsf:a", dropping, tmp_path / "sound.mka")
    picture = (*PICTURE, *CONTAINERS[container].split()[:2]) if container in CONTAINERS else ()
    ffmpeg("-i", tmp_path / "sound.mka", *picture, "-c:a", "copy", path)
    assert loud_seconds(path, align=False)[0][0] < 0.6
    for align in (None, True):
        loud, meta = loud_seconds(path, align=align)
        assert loud == pytest.approx([1, 2], abs=0.02) and "0.50 s are missing" in meta["warnings"][0]


def test_a_gap_between_ogg_pages(tmp_path):
    dropping = ("-c:a", "libopus", "-bsf:a", "noise=drop=between(n\\,100\\,199)")
    ffmpeg("-i", encode(tmp_path / "a.mka", noise(6 * RATE), *dropping), "-c", "copy", tmp_path / "a.opus")
    assert waveform(tmp_path / "a.opus", align=False)[0].shape[1] == pytest.approx(4 * RATE, abs=400)
    assert waveform(tmp_path / "a.opus")[0].shape[1] == pytest.approx(6 * RATE, abs=400)


def test_many_small_gaps_are_filled_once_they_add_up(tmp_path):
    dropping = ("-c:a", "libopus", "-bsf:a", "noise=drop=not(mod(n+1\\,20))")
    path = encode(tmp_path / "call.webm", noise(8 * RATE), *dropping)
    assert waveform(path, align=False)[0].shape[1] < 7.7 * RATE
    sound, meta = waveform(path)
    assert sound.shape[1] == pytest.approx(8 * RATE, abs=0.07 * RATE) and "gaps" in meta["warnings"][0]


@pytest.mark.parametrize("offset", [0, 2, 3600])
def test_no_silence_is_put_where_a_joined_files_clock_starts_anew(tmp_path, offset):
    first = encode(tmp_path / "1.ts", noise(2 * RATE), "-c:a", "aac")
    second = encode(tmp_path / "2.ts", noise(2 * RATE), "-c:a", "aac", "-output_ts_offset", offset)
    first.write_bytes(first.read_bytes() + second.read_bytes())
    np.testing.assert_array_equal(waveform(first)[0], decoded_by_ffmpeg(first, 1))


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
    np.testing.assert_array_equal(waveform(path)[0], read[:, :-1])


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
