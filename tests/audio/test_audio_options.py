"""Presets' shapes, and what each option does."""

import numpy as np
import pytest

from audio.sounds import RATE, features, noise, waveform, write_wav
from support.media_dump import INVALID_ARGUMENT, MediaError, simd_targets


@pytest.mark.parametrize(
    ("preset", "samples", "shape", "frames", "tokens"),
    [
        ("qwen2.5-omni", 0, (128, 0), 0, 0),
        ("qwen2.5-omni", 320, (128, 2), 2, 0),
        ("qwen2.5-omni", 801, (128, 6), 6, 1),
        ("qwen3-omni", 0, (128, 0), 0, 0),
        ("qwen3-omni", 159, (128, 0), 0, 0),
        ("qwen3-omni", 160, (128, 1), 1, 1),
        ("qwen3-omni", 17599, (128, 109), 109, 15),
        ("qwen2-audio", 801, (128, 3000), 6, 1),
        ("whisper", 0, (80, 3000), 0, 1500),
        ("whisper-large-v3", 801, (128, 3000), 6, 1500),
        ("whisper", 480_001, (80, 3000), 3000, 1500),
        ("whisper", 500_159, (80, 3125), 3125, 1563),
    ],
)
def test_shapes_and_lengths(tmp_path, preset, samples, shape, frames, tokens):
    tensors, meta = features(write_wav(tmp_path / "a.wav", noise(samples)), preset)
    assert list(tensors) == ["input_features", "feature_length", "audio_token_length"]
    assert tensors["input_features"].shape == shape
    assert (np.abs(tensors["input_features"]) <= 1.5).all()
    assert (tensors["feature_length"].shape, tensors["feature_length"].dtype) == ((), np.int64)
    assert (tensors["feature_length"], tensors["audio_token_length"]) == (frames, tokens)
    assert len(meta["warnings"]) == (tokens == 0 or samples == 0)


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize("dtype", [np.int16, np.float32])
def test_channel_picks_one_and_the_default_is_the_mean(tmp_path, channels, dtype):
    samples = noise(3001, channels)
    floats = samples.astype(np.float32) / 32768
    path = write_wav(tmp_path / "all.wav", samples if dtype == np.int16 else floats)
    for options, mono in [({}, floats.mean(axis=1)), ({"channel": channels - 1}, floats[:, -1])]:
        expected = features(write_wav(tmp_path / "mono.wav", mono))[0]["input_features"]
        for spatial in (False, True):
            got = features(path, spatial=spatial, **options)[0]["input_features"]
            np.testing.assert_array_equal(got, expected)


@pytest.mark.parametrize(
    ("rate", "frames", "length"), [(44100, 44100, 16000), (44100, 442, 161), (8000, 1, 2)]
)
def test_other_rates_give_the_length_rounded_up(tmp_path, rate, frames, length):
    sound, meta = waveform(write_wav(tmp_path / "a.wav", noise(frames, 2), rate))
    assert (sound.shape, meta["source_rate"]) == ((2, length), rate)


@pytest.mark.parametrize("rate", [RATE, 48000])
@pytest.mark.parametrize(("extra", "truncated"), [(0, False), (1, True), (200000, True)])
def test_max_seconds_cuts_after_resampling_and_says_so(tmp_path, rate, extra, truncated):
    path = write_wav(tmp_path / "a.wav", noise(rate + extra), rate)
    sound, meta = waveform(path, max_seconds=1)
    np.testing.assert_array_equal(sound, waveform(path)[0][:, :RATE])
    assert meta["truncated"] is truncated


@pytest.mark.parametrize(("preset", "seconds"), [("qwen2-audio", 30), ("qwen2.5-omni", 300)])
def test_a_clip_that_the_model_cannot_take_is_cut_only_on_request(tmp_path, preset, seconds):
    path = write_wav(tmp_path / "a.wav", noise(seconds * RATE + 1))
    for options in ({}, {"max_seconds": seconds + 1}):
        with pytest.raises(MediaError, match=f"split=True.*max_seconds={seconds}") as caught:
            features(path, preset, **options)
        assert caught.value.status == INVALID_ARGUMENT
    (cut, meta), (part, _) = features(path, preset, max_seconds=seconds), features(path, preset, end=seconds)
    assert meta["truncated"] and np.array_equal(cut["input_features"], part["input_features"])


@pytest.mark.parametrize(
    ("preset", "window", "length", "lengths"),
    [
        ("qwen2-audio", 30, 70, [3000, 3000, 1000]),
        ("whisper", 30, 60, [3000, 3000]),
        ("whisper", 30, 1, [100]),
        ("qwen2.5-omni", 300, 301, [30000, 100]),
    ],
)
def test_split_gives_each_piece_as_a_clip_of_its_own(tmp_path, preset, window, length, lengths):
    path = write_wav(tmp_path / "a.wav", noise(length * RATE))
    pieces, meta = features(path, preset, split=True, dtype="float16")
    assert pieces["feature_length"].tolist() == lengths and not meta["truncated"]
    assert len(pieces["input_features"]) == len(lengths)
    for index, piece in enumerate(pieces["input_features"]):
        alone, _ = features(path, preset, start=index * window, end=(index + 1) * window, dtype="float16")
        np.testing.assert_array_equal(piece[:, : alone["input_features"].shape[1]], alone["input_features"])
        assert pieces["audio_token_length"][index] == alone["audio_token_length"]


def test_a_range_is_not_truncation(tmp_path):
    path = write_wav(tmp_path / "a.wav", noise(RATE))
    for end, length in [(0.75, 4000), (99, 8000)]:
        sound, meta = waveform(path, start=0.5, end=end)
        assert (sound.shape, meta["truncated"]) == ((1, length), False)


@pytest.mark.parametrize("target", simd_targets())
@pytest.mark.parametrize("gain", [1e-3, 1, 1e4])  # puts the floor below zero, near it and above it
def test_narrow_types_round_float32_to_nearest_even(tmp_path, target, gain):
    fading = noise(7001, 2) * (gain * np.logspace(0, -7, 7001)[:, None] / 32768)
    path = write_wav(tmp_path / "a.wav", fading.astype(np.float32))
    wide, half, brain = (
        features(path, target=target, spatial=True, dtype=dtype)[0]
        for dtype in ("float32", "float16", "bfloat16")
    )
    for name in ("input_features", "spatial_audio"):
        np.testing.assert_array_equal(half[name], wide[name].astype(np.float16))
        fraction, exponent = np.frexp(wide[name])
        expected = np.ldexp(np.rint(fraction * 256) / 256, exponent)
        np.testing.assert_array_equal((brain[name].astype(np.uint32) << 16).view(np.float32), expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"preset": "wisper"}, 'unknown preset "wisper"'),
        ({"preset": None}, "needs a preset"),
        ({"dtype": "int8"}, "unknown dtype"),
        ({"channel": "left"}, "unknown channel"),
        ({"channel": 2}, "numbered 0 to 1"),
        ({"start": -1}, "option start is -1"),
        ({"start": 1}, "the sound ends at 1.000 s"),
        ({"start": 0.5, "end": 0.5}, "must be after start"),
        ({"max_seconds": 0}, "option max_seconds is 0"),
        ({"preset": "waveform", "split": True}, "drop split"),
        ({"damaged": "ignore"}, "known: refuse, use"),
        ({"fps": 2}, 'unknown option "fps"'),
    ],
)
def test_bad_options_are_named(tmp_path, options, message):
    with pytest.raises(MediaError, match=message) as caught:
        features(write_wav(tmp_path / "a.wav", noise(RATE, 2)), **options)
    assert caught.value.status == INVALID_ARGUMENT
