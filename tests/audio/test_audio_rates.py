"""The options for a rate, a resampler and a decoder. Other suites compare them with the libraries."""

import numpy as np
import pytest

import shmtensor
from audio.sounds import encode, features, noise, wav_bytes, write_wav
from support.media_dump import simd_targets


def tone(rate, seconds=0.5):
    return (0.5 * np.sin(2 * np.pi * 440 * np.arange(int(rate * seconds)) / rate)).astype(np.float32)


@pytest.mark.parametrize("resampler", ["soxr", "ffmpeg", "torchaudio", "torchaudio-functional", "scipy"])
@pytest.mark.parametrize(("rate", "new_rate"), [(44100, 24000), (8000, 48000)])
def test_a_tone_keeps_its_pitch_and_phase(tmp_path, resampler, rate, new_rate):
    path = write_wav(tmp_path / "a.wav", np.stack([tone(rate), -tone(rate)], axis=1), rate)
    for target in simd_targets() if resampler == "torchaudio" else ["best"]:
        options = {"sampling_rate": new_rate, "resampler": resampler, "spatial": True, "target": target}
        tensors, _ = features(path, "waveform", **options)
        left, right = tensors["spatial_audio"]
        np.testing.assert_allclose(left[999:-999], tone(new_rate)[999:-999], rtol=0, atol=1e-3)
        assert np.array_equal(left, -right) and not tensors["input_values"].any()


def test_seconds_and_a_models_settings_follow_the_rate(client):
    content = wav_bytes(tone(44100), 44100)
    with client.audio(content, "waveform", sampling_rate=8000, max_seconds=0.25) as cut:
        assert cut["input_values"].shape == (2000,) and cut.meta["truncated"]
    settings = {"model_type": "wav2vec2", "sampling_rate": 8000}
    assert client.audio(content, settings)["input_values"].shape == (4000,)


def test_the_defaults_share_the_result_of_a_request_without_them(client):
    content = wav_bytes(noise(5000, 2), 44100)
    client.audio(content, "waveform")
    client.audio(content, "waveform", sampling_rate=16000, resampler="soxr", decoder="auto")
    assert len(client.list()) == 1


@pytest.mark.parametrize("length", [1000, 479_500, 500_000])
def test_a_waveform_with_its_features(client, length):
    content = wav_bytes(noise(length))
    with client.audio(content, "waveform", mels=80) as sound:
        assert sound["input_values"].shape == (length,)
        brief = sound["input_features"].numpy()
    padded = np.pad(brief, [(0, 0), (0, 3000 - brief.shape[1])], mode="edge")
    assert np.array_equal(padded, client.audio(content, "whisper", max_seconds=30)["input_features"].numpy())


@pytest.mark.parametrize("name", ["a.wav", "a.aac"])
def test_the_bounds_on_what_is_decoded(client, tmp_path, name):
    path = encode(tmp_path / name, noise(9000, 2))
    assert client.audio(path, "waveform", max_decoded_samples=21_000)["input_values"].shape[0] >= 9000
    with pytest.raises(shmtensor.BadMedia, match="max_decoded_samples, 17999"):
        client.audio(path, "waveform", max_decoded_samples=17_999)
    assert client.audio(path, "waveform", max_decoded_seconds=0.7)["input_values"].shape[0] >= 9000
    with pytest.raises(shmtensor.BadMedia, match=r"max_decoded_seconds, 0\.56"):
        client.audio(path, "waveform", max_decoded_seconds=0.56)


def test_refusals(client):
    content = wav_bytes(noise(5000), 44101)
    for preset, options, text in [
        ("whisper", {"sampling_rate": 8000}, "unknown option"),
        ("waveform", {"sampling_rate": 999}, "from 1000 to 768000"),
        ("waveform", {"resampler": "best"}, "unknown resampler"),
        ("waveform", {"mels": 80, "sampling_rate": 8000}, "needs a sampling_rate of 16000"),
        ("waveform", {"mels": 100}, "80 or 128"),
        ("waveform", {"channel": "downmix", "spatial": True}, "drop one of them"),
        ("waveform", {"decoder": "torchcodec", "align": True}, "drop one of them"),
    ]:
        with pytest.raises(shmtensor.InvalidArgument, match=text):
            client.audio(content, preset, **options)
    with pytest.raises(shmtensor.Unsupported, match="too few common factors"):
        client.audio(content, "waveform", resampler="torchaudio")
