"""The options `decoder` and `resampler` against torchcodec, soundfile, torchaudio and SciPy."""

import numpy as np
import pytest
import scipy.signal
import soundfile
from torchcodec.decoders import AudioDecoder

import shmtensor
from audio.sounds import encode, noise, write_wav
from support.ffmpeg import ffmpeg

PICTURE = ("-f", "lavfi", "-i", "testsrc=d=1.2:s=64x48")
FILES = [
    ("a.wav",),
    ("u8.wav", "-c:a", "pcm_u8"),
    ("s24.wav", "-c:a", "pcm_s24le"),
    ("adpcm.wav", "-c:a", "adpcm_ms"),
    ("six.flac", "-ac", 6),
    ("a.aiff",),
    ("a.mp3",),
    ("a.ogg",),
    ("a.opus", "-ar", 16000),
    ("a.webm",),
    ("a.m4a",),
    ("a.aac",),
    ("a.ac3",),
    ("a.flv", "-c:a", "aac"),
    ("a.ts", "-c:a", "aac"),
    ("a.mp4", *PICTURE),
    ("a.avi", *PICTURE),
]
RATES = [(44100, 16000), (48000, 16000), (8000, 16000), (22050, 24000), (16000, 44100), (96000, 8000)]


def samples(client, source, **options):
    return client.audio(source, "waveform", **options)["input_values"].numpy()


def assert_close(ours, theirs, name=""):
    assert ours.shape == theirs.shape, name
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-6, err_msg=name)


def test_files_as_torchcodec_and_soundfile_read_them(client, tmp_path):
    for name, *options in FILES:
        path = encode(tmp_path / name, noise(50_011, 2), *options, rate=44100)
        for rate in (16000, 48000):
            call = {"decoder": "torchcodec", "resampler": "ffmpeg", "sampling_rate": rate}
            channels = AudioDecoder(path, sample_rate=rate).get_all_samples().data.numpy()
            assert_close(samples(client, path, **call), channels.mean(axis=0), name)
            mixed = AudioDecoder(path, sample_rate=rate, num_channels=1).get_all_samples().data.numpy()
            assert_close(samples(client, path, **call, channel="downmix"), mixed[0], name)
        try:
            channels, rate = soundfile.read(path, dtype="float32")
        except soundfile.LibsndfileError:
            with pytest.raises(shmtensor.Unsupported, match="libsndfile does not read"):
                samples(client, path, decoder="soundfile")
            continue
        with client.audio(path, "waveform", decoder="soundfile", sampling_rate=rate) as sound:
            assert_close(sound["input_values"].numpy(), channels.mean(axis=1), name)
            assert sound.meta["source_frames"] == len(channels)


def test_what_torchcodec_reads_in_its_own_way_is_refused(client, tmp_path):
    source = write_wav(tmp_path / "source.wav", noise(30_011, 2), 44100)
    for name, options, cause in [
        ("a.wma", [], "first sample"),
        ("late.mka", ["-output_ts_offset", 700], "clock"),
        ("a.au", [], "format is au"),
    ]:
        ffmpeg("-i", source, *options, tmp_path / name)
        with pytest.raises(shmtensor.Unsupported, match=cause):
            samples(client, tmp_path / name, decoder="torchcodec", resampler="ffmpeg")
    with pytest.raises(shmtensor.Unsupported, match="untidy"):
        samples(client, source.read_bytes() + bytes(3000), decoder="torchcodec")
    as_read = AudioDecoder(tmp_path / "a.wma").get_all_samples().data.numpy().mean(axis=0)
    assert_close(samples(client, tmp_path / "a.wma", decoder="torchcodec", sampling_rate=44100), as_read)


@pytest.mark.parametrize(("rate", "new_rate"), RATES)
def test_resamplers(client, tmp_path, rate, new_rate):
    for length in (300, 441, 70_001):
        path = write_wav(tmp_path / "a.wav", noise(length), rate)
        expected = {
            "scipy": scipy.signal.resample_poly(soundfile.read(path, dtype="float32")[0], new_rate, rate),
            "ffmpeg": AudioDecoder(path, sample_rate=new_rate).get_all_samples().data[0].numpy(),
        }
        for name, theirs in expected.items():
            assert_close(samples(client, path, resampler=name, sampling_rate=new_rate), theirs, name)
