"""Every feature extractor of transformers takes files through the daemon, and gives what it would have."""

import base64
import importlib
import pathlib
from importlib.util import find_spec

import numpy as np
import pytest
import torch
import transformers
from torchcodec.decoders import AudioDecoder
from transformers.audio_utils import load_audio

from audio.sounds import encode, noise, write_wav
from models.test_wrapped_processors import asked, assert_same, chat, qwen
from shmtensor.transformers import FallbackWarning, wrap

pytestmark = pytest.mark.filterwarnings("error::shmtensor.transformers.FallbackWarning")


def extractors():
    """With their default settings. Those that need a library which is not installed are left out."""
    for path in sorted(pathlib.Path(transformers.__file__).parent.glob("models/*/feature_extraction_*.py")):
        try:
            module = importlib.import_module(f"transformers.models.{path.parent.name}.{path.stem}")
            kind = getattr(module, module.__all__[-1])
            needs = [name for name in ("torchaudio", "essentia") if f"{name}." in path.read_text()]
            if issubclass(kind, transformers.SequenceFeatureExtractor) and all(map(find_spec, needs)):
                yield kind()
        except ImportError:
            continue


def assert_near(ours, theirs, name):
    """Their features have scales of their own."""
    if isinstance(theirs, transformers.BatchFeature):
        assert list(ours) == list(theirs), name
        for key in theirs:
            assert_near(ours[key], theirs[key], f"{name}: {key}")
    elif theirs is None or (isinstance(theirs, list | tuple) and not isinstance(theirs[0], float | int)):
        for pair in zip(ours or [], theirs or [], strict=True):
            assert_near(*pair, name)
    else:
        ours, theirs = np.asarray(ours, float), np.asarray(theirs, float)
        assert ours.shape == theirs.shape, name
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-4 * max(1, abs(theirs).max()), err_msg=name)


def as_datasets_decodes(path, rate):
    return AudioDecoder(path, sample_rate=rate).get_all_samples().data.numpy().mean(axis=0)


def test_every_extractor(client, tmp_path):
    path = write_wav(tmp_path / "a.wav", noise(30_000, 2), 44100)
    rates, names = set(), set()
    for extractor in extractors():
        rate, name = extractor.sampling_rate, type(extractor).__name__
        keywords = {} if name.startswith("GraniteSpeechF") else {"sampling_rate": rate}
        keywords |= {"return_noise": False} if name.startswith("UnivNet") else {}
        results = []
        for call, sound in [(wrap(extractor, client), str(path)), (extractor, load_audio(str(path), rate))]:
            np.random.seed(0)
            torch.manual_seed(0)
            results.append(call([sound], **keywords))
        assert_near(*results, name)
        rates.add(rate)
        names.add(name)
    assert len(names) >= 28 and len(rates) >= 4
    assert len(client.list("@audio")) >= len(rates)


def test_the_forms_of_a_file(client, tmp_path):
    path, extractor = (
        encode(tmp_path / "a.mp3", noise(30_000, 2), rate=44100),
        transformers.EncodecFeatureExtractor(),
    )
    content, rate = path.read_bytes(), extractor.sampling_rate
    loaded, decoded = load_audio(str(path), rate), as_datasets_decodes(path, rate)
    given = [str(path), path, content, f"data:audio/mp3;base64,{base64.b64encode(content).decode()}", loaded]
    rows = [{"path": "gone.mp3", "bytes": content}, {"path": str(path), "bytes": None}]
    expected = extractor([loaded] * len(given) + [decoded] * len(rows), sampling_rate=rate)
    assert_same(wrap(extractor, client)(raw_audio=given + rows), expected)
    assert client.stats()["cache_misses"] == 2


def test_an_extractor_that_wants_stereo(client, tmp_path):
    extractor = transformers.EncodecFeatureExtractor(feature_size=2, sampling_rate=48000)
    paths = [write_wav(tmp_path / f"{channels}.wav", noise(9000, channels), 44100) for channels in (2, 1)]
    paths.append(encode(tmp_path / "a.au", noise(9000, 2), rate=44100))
    sounds = [
        AudioDecoder(path, sample_rate=48000).get_all_samples().data.expand(2, -1).numpy() for path in paths
    ]
    with pytest.warns(FallbackWarning, match="format is au"):
        assert_same(wrap(extractor, client)(paths), extractor(sounds, sampling_rate=48000))


@pytest.mark.parametrize("backend", ["auto", "soundfile"])
def test_a_processor_at_another_rate(client, tmp_path, backend):
    processor, path = qwen("Qwen2_5Omni"), encode(tmp_path / "a.flac", noise(30_000, 2), rate=44100)
    processor.feature_extractor = transformers.WhisperFeatureExtractor(128, 24000, chunk_length=2)
    wrapped, conversation = wrap(processor, client), asked({"type": "audio", "path": str(path)})
    with pytest.warns(FallbackWarning, match="with these settings"):  # only the log-mel is left to it
        result = chat(wrapped, conversation, load_audio_backend=backend)
    assert_same(result, chat(processor, conversation, load_audio_backend=backend))
    assert len(client.list("@audio")) == 1


def test_bytes_and_rows_in_calls_and_conversations(client, tmp_path):
    processor, path = qwen("Qwen2_5Omni"), write_wav(tmp_path / "a.wav", noise(30_000, 2), 44100)
    processor.feature_extractor = transformers.WhisperFeatureExtractor(feature_size=128, chunk_length=2)
    wrapped, text = wrap(processor, client), "<|audio_bos|><|AUDIO|><|audio_eos|>"
    row = {"path": None, "bytes": path.read_bytes()}
    for given, same in [(row["bytes"], str(path)), (row, as_datasets_decodes(path, 16000))]:
        assert_same(wrapped(text=text, audio=[given]), processor(text=text, audio=[same]))
        ours, theirs = (asked({"type": "audio", "audio": sound}) for sound in (given, same))
        assert_same(chat(wrapped, ours), chat(processor, theirs))


def test_a_file_that_the_daemon_refuses_is_decoded_as_before(client, tmp_path):
    extractor, path = transformers.Wav2Vec2FeatureExtractor(), encode(tmp_path / "a.au", noise(9000, 2))
    sounds = [load_audio(str(path), 16000), as_datasets_decodes(path, 16000)]
    with pytest.warns(FallbackWarning, match="format is au"):
        result = wrap(extractor, client)([path.read_bytes(), {"path": str(path), "bytes": None}])
    assert_same(result, extractor(sounds, sampling_rate=16000))
