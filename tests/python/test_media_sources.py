"""What can be given as audio or video."""

import base64
import gzip
import io
import mmap
import os
import tarfile
import tempfile
import zipfile

import numpy as np
import pytest

import shmtensor
from audio.sounds import noise, wav_bytes, write_wav
from support.media import pattern_video

SAMPLES = noise(4001)[:, 0]
CONTENT = wav_bytes(SAMPLES)


def values(client, source, **options):
    return client.audio(source, "waveform", **options)["input_values"].numpy()


class Reader:
    def __init__(self):
        self.file = io.BytesIO(CONTENT)


class ShortReads(Reader):
    def read(self, size):
        return self.file.read(min(size, 1000))


class OneRead(Reader):
    def read(self):
        return self.file.read()


def test_any_binary_file_is_a_source(client, tmp_path):
    path = write_wav(tmp_path / "a.wav", SAMPLES)
    with (
        tarfile.open(tmp_path / "shard.tar.gz", "w:gz") as tar,
        zipfile.ZipFile(tmp_path / "a.zip", "w") as archive,
    ):
        tar.add(path, "a.wav")
        archive.write(path, "a.wav")
    reading, writing = os.pipe()
    os.write(writing, gzip.compress(CONTENT))
    os.close(writing)
    with (
        tarfile.open(tmp_path / "shard.tar.gz", "r|*") as streamed,
        tarfile.open(tmp_path / "shard.tar.gz") as tar,
        zipfile.ZipFile(tmp_path / "a.zip") as archive,
        open(reading, "rb") as pipe,
        path.open("rb") as file,
        tempfile.SpooledTemporaryFile() as spooled,
    ):
        spooled.write(CONTENT)
        for source in [
            streamed.extractfile(streamed.next()),
            tar.extractfile("a.wav"),
            archive.open("a.wav"),
            gzip.GzipFile(fileobj=pipe),
            mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ),
            spooled,
            ShortReads(),
            OneRead(),
        ]:
            assert np.array_equal(values(client, source), SAMPLES / 32768), source
        assert spooled.tell() == len(CONTENT)


def test_urls(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = write_wav(tmp_path / "é #1?%20.wav", SAMPLES)
    for source in [
        "data:audio/wav;base64," + base64.b64encode(CONTENT).decode(),
        "DATA:;base64," + base64.encodebytes(CONTENT).decode(),
        path.as_uri(),
        path.as_uri().replace("file://", "file://localhost"),
        write_wav(tmp_path / "data:1.wav", SAMPLES).name,
    ]:
        assert np.array_equal(values(client, source), SAMPLES / 32768)
    assert client.probe(pattern_video(tmp_path / "a b.mp4").as_uri())["frames"] == 20


class Row:
    """As the datasets library's decoder, which is no mapping."""

    def __getitem__(self, name):
        return {"array": SAMPLES / 32768, "sampling_rate": np.int64(16000)}[name]


@pytest.mark.parametrize("rate", [16000, 44100])
def test_samples_equal_their_file(client, rate):
    samples = noise(20001, 3)
    expected = client.audio(wav_bytes(samples, rate), "whisper", spatial=True).numpy()
    for source in [
        samples.T,
        samples.T.astype(">i2"),
        samples.T / 32768,
        np.ascontiguousarray(samples.T, np.float32) / 32768,
    ]:
        result = client.audio(source, "whisper", rate=rate, spatial=True).numpy()
        assert np.array_equal(result["spatial_audio"], expected["spatial_audio"])
        np.testing.assert_allclose(result["input_features"], expected["input_features"], rtol=0, atol=1e-6)
    client.prefetch("audio", samples[::2, 0], "waveform", rate=rate)
    assert len(values(client, samples[::2, 0], rate=rate)) == np.ceil(10001 * 16000 / rate)
    assert client.stats()["cache_misses"] == 3  # int16, floats, and the prefetch


def test_rows_and_empty_samples(client):
    for row in [Row(), {"array": (SAMPLES / 32768).tolist(), "sampling_rate": 16000, "path": None}]:
        assert np.array_equal(values(client, row), SAMPLES / 32768)
    assert client.audio(np.zeros(0), "whisper", rate=16000).meta["warnings"] == ["the clip has no samples"]


class Upload:
    async def read(self):
        return CONTENT


LONG = "QUJD" * 50_000


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (SAMPLES, {}, "need their rate"),
        (SAMPLES, {"rate": 0}, "rate is a whole number"),
        (SAMPLES, {"rate": 999}, "sample rate is 999 Hz"),
        (noise(4000, 2), {"rate": 16000}, r"looks like \[L, channels\].*samples\.T"),
        (noise(4000, 1), {"rate": 16000}, r"looks like \[L, channels\]"),
        (np.zeros((1, 2, 3)), {"rate": 16000}, r"not \[1, 2, 3\]"),
        (np.zeros((300, 400)), {"rate": 16000}, "300 channels"),
        (np.zeros(9, np.int32), {"rate": 16000}, "floats or int16, not int32"),
        (np.full(9, np.nan), {"rate": 16000}, "NaN"),
        (Row(), {"rate": 8000}, "differs"),
        (CONTENT, {"rate": 16000}, "a file has its own"),
        ({"file": LONG}, {}, 'needs a file under "bytes" or "path"'),
        ({"bytes": None, "path": None}, {}, "needs a file"),
        (io.StringIO("text"), {}, "not a StringIO"),
        (Upload(), {}, "must be awaited"),
        ("https://user:secret@example.invalid/" + LONG, {}, "fetches nothing"),
        ("s3://bucket/a.wav", {}, "fetches nothing"),
        ("file://example.invalid/a.wav", {}, "names a host"),
        ("data:audio/wav;base64," + LONG + "A", {}, "malformed"),
        ("data:" + LONG, {}, "malformed"),
        ("data:;base64," + LONG, {}, "not audio or video"),
        (LONG, {}, "not audio or video"),
        (LONG + "A", {}, "base64 text is cut short"),
        (LONG + ".wav", {}, "File name too long"),
        ("absent/recordings/0123456789abcdef", {}, "No such file"),
        ("file:///" + LONG, {}, "File name too long"),
        ("é" * 999, {}, r"é\.\.\.é"),
        (CONTENT, {"channel": LONG[:9999]}, "unknown channel"),
        (CONTENT, {LONG[:9999]: 1}, "unknown option"),
        (CONTENT, {"placement": LONG}, "unknown placement"),
        (CONTENT, {"dtype": LONG}, "not a type"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_refusal_names_its_cause_in_one_line(client, source, options, message):
    with pytest.raises(shmtensor.Error, match=message) as refusal:
        values(client, source, **options)
    cause = str(refusal.value).partition(" (known: ")[0]
    assert len(cause) < 300 and "secret" not in str(refusal.value)
