"""Audio presets against soundfile, librosa and transformers."""

import subprocess

import librosa
import numpy as np
import pytest
import soundfile
import torch
from transformers import Wav2Vec2ForCTC, Wav2Vec2Processor, WhisperFeatureExtractor
from transformers.models.qwen2_5_omni.modeling_qwen2_5_omni import Qwen2_5OmniAudioEncoder
from transformers.models.qwen2_audio.modeling_qwen2_audio import Qwen2AudioEncoder
from transformers.models.qwen3_omni_moe.processing_qwen3_omni_moe import _get_feat_extract_output_lengths

from audio.sounds import RATE, encode, features, noise, speech, waveform, write_wav
from support.media_dump import simd_targets

TOLERANCE = 1e-4
TONE_TOLERANCE = 5e-4  # on pure tones the reference's own error exceeds TOLERANCE

# Mels, window in seconds, whether the padding is emitted, and the model's count of tokens.
PRESETS = {
    "qwen2.5-omni": (
        128,
        300,
        False,
        lambda n: Qwen2_5OmniAudioEncoder._get_feat_extract_output_lengths(None, n)[1],
    ),
    "qwen2-audio": (128, 30, True, lambda n: Qwen2AudioEncoder._get_feat_extract_output_lengths(None, n)[1]),
    "qwen3-omni": (128, None, False, _get_feat_extract_output_lengths),
    "whisper": (80, 30, True, lambda n: max(1500, (n + 1) // 2)),
    "whisper-large-v3": (128, 30, True, lambda n: 1500),
}


def assert_matches(path, preset, samples, tolerance=TOLERANCE, targets=("best",), **options):
    mels, window, emits_padding, tokens = PRESETS[preset]
    extractor = WhisperFeatureExtractor(feature_size=mels, chunk_length=window or 30)
    fits = window and len(samples) <= window * RATE
    padding = {"padding": "max_length"} if fits else {"padding": True, "truncation": False}
    reference = extractor(samples, sampling_rate=RATE, return_attention_mask=True, **padding)
    frames = int(reference["attention_mask"].sum())
    expected = reference["input_features"][0][:, : None if emits_padding else frames]
    for target in targets:
        tensors, _ = features(path, preset, target=target, **options)
        np.testing.assert_allclose(
            tensors["input_features"], expected, rtol=0, atol=tolerance, err_msg=target
        )
        assert (tensors["feature_length"], tensors["audio_token_length"]) == (frames, tokens(frames))


def write_signal(kind, path):
    if kind == "speech":
        return speech(path)
    if kind == "tone":
        return write_wav(path, (0.5 * np.sin(2 * np.pi * 440 * np.arange(RATE) / RATE)).astype(np.float32))
    if kind == "noise":
        return write_wav(path, noise(20011))
    samples = np.zeros(8000, np.int16)
    samples[-1] = 30000 if kind == "last-click" else 0  # loudest in a frame that is not emitted
    return write_wav(path, samples)


@pytest.mark.parametrize("kind", ["speech", "noise", "tone", "last-click", "silence"])
@pytest.mark.parametrize("preset", PRESETS)
def test_each_preset_on_each_simd_target(tmp_path, preset, kind):
    path = write_signal(kind, tmp_path / "a.wav")
    samples, _ = soundfile.read(path, dtype="float32")
    assert_matches(path, preset, samples, TONE_TOLERANCE if kind == "tone" else TOLERANCE, simd_targets())


@pytest.mark.parametrize("preset", ["whisper", "qwen3-omni"])
def test_lengths_around_frames_batches_and_the_window(tmp_path, preset):
    drawn = np.random.default_rng(1).integers(201, 9000, 3)
    for length in [
        201,
        2360,
        2361,
        2560,
        5160,
        *drawn,
        30 * RATE - 41,
        30 * RATE,
        30 * RATE + 1,
        41 * RATE + 159,
    ]:
        samples = noise(length, seed=length)[:, 0]
        path = write_wav(tmp_path / "a.wav", samples)
        assert_matches(path, preset, samples.astype(np.float32) / 32768, targets=simd_targets())


@pytest.mark.parametrize("rate", [8000, 11025, 22050, 44100, 48000, 96000])
def test_resampling_and_ranges_equal_librosa(tmp_path, rate):
    path = write_wav(tmp_path / "a.wav", noise(2 * rate + 37, 2), rate)
    np.testing.assert_allclose(
        waveform(path)[0], librosa.load(path, sr=RATE, mono=False)[0], rtol=0, atol=1e-6
    )
    part, _ = librosa.load(path, sr=RATE, offset=0.29, duration=1.7 - 0.29)
    assert_matches(path, "whisper", part, start=0.29, end=1.7)


@pytest.mark.parametrize("name", ["a.flac", "a.ogg", "a.opus"])
def test_compressed_files_equal_soundfile(tmp_path, name):
    path = encode(tmp_path / name, noise(RATE, 6))
    samples, _ = soundfile.read(path, dtype="float32")
    np.testing.assert_allclose(waveform(path)[0], samples.T, rtol=0, atol=1e-5)


def test_wav2vec2_transcribes_the_waveform(client, tmp_path):
    name, path = "facebook/wav2vec2-base-960h", tmp_path / "speech.wav"
    subprocess.run(["espeak-ng", "-v", "en-us", "-s", "140", "-w", path, "Thank you very much."], check=True)
    processor = Wav2Vec2Processor.from_pretrained(name)
    values = client.audio(path, "waveform", normalize=True)["input_values"].torch()
    expected = processor(audio=librosa.load(path, sr=RATE)[0], sampling_rate=RATE)["input_values"][0]
    np.testing.assert_allclose(values, expected, rtol=0, atol=2e-5)
    with torch.inference_mode():
        logits = Wav2Vec2ForCTC.from_pretrained(name)(values[None]).logits[0]
    assert "THANK YOU VERY" in processor.decode(logits.argmax(-1))


@pytest.mark.parametrize("dtype", [torch.int16, torch.float64, torch.bfloat16])
def test_torch_samples(client, dtype):
    whole = torch.from_numpy(noise(5000, 2) // 256 * 256).T
    samples = whole if dtype == torch.int16 else (whole / 32768).to(dtype).requires_grad_()
    values = client.audio(samples, "waveform", rate=RATE, channel=1)["input_values"].torch()
    assert torch.equal(values, whole[1] / 32768)
