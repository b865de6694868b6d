"""Loading sound, and Whisper's log-mel features, through the daemon."""

import copy
import functools
from typing import Any

import numpy as np

from ._fallback import Daemon, NotReproduced, is_local, side_by_side

_RATE, _HOP, _FRAME = 16000, 160, 400
_SOURCE_KEYS = ("audio", "url", "path")


def load(daemon: Daemon, sources: list[Any], rate: int, backend: str = "auto") -> list[Any]:
    """Each local file as its samples. Anything else stays as it is, for transformers to load."""

    def samples_of(source: str) -> Any:
        if rate != _RATE or backend not in ("auto", "soundfile", "librosa"):
            raise NotReproduced(f"sound at {rate} Hz by the back end {backend} is not reproduced")
        # transformers fills no gap and no late start.
        with daemon.client.audio(source, "waveform", align=False) as sound:
            return sound["input_values"].numpy()

    def load_one(source: Any) -> Any:
        return daemon.or_original(lambda: samples_of(source), lambda: source) if is_local(source) else source

    return side_by_side(load_one, sources)


def through_daemon(original: Any, daemon: Daemon) -> Any:
    """A copy of a feature extractor, for one call."""

    def fetch_audio(audio: Any, sampling_rate: int | None = None) -> Any:
        is_list = isinstance(audio, list | tuple) and any(
            map(is_local, audio[:1] if audio and isinstance(audio[0], float) else audio)
        )
        if is_list or is_local(audio):
            loaded = load(
                daemon, list(audio) if is_list else [audio], sampling_rate or original.sampling_rate
            )
            audio = loaded if is_list else loaded[0]
        return type(original).fetch_audio(hooked, audio, sampling_rate=sampling_rate)

    def extract(waveforms: Any, device: Any = "cpu") -> Any:
        return daemon.or_original(
            lambda: _log_mel(original, daemon, waveforms),
            lambda: original._torch_extract_fbank_features(waveforms, device),
        )

    hooked = copy.copy(original)
    hooked.fetch_audio = fetch_audio
    if (
        f"{type(original).__module__.split('.')[0]}.{type(original).__name__}"
        == "transformers.WhisperFeatureExtractor"
    ):
        hooked._torch_extract_fbank_features = extract
    return hooked


def _log_mel(extractor: Any, daemon: Daemon, waveforms: Any) -> Any:
    """The features of clips that are padded to one length."""
    mels, length = extractor.feature_size, waveforms.shape[-1]
    framing = (extractor.sampling_rate, extractor.hop_length, extractor.n_fft, extractor.dither)
    if (
        framing != (_RATE, _HOP, _FRAME, 0)
        or length < _FRAME
        or not (mels == 128 or (mels, length) == (80, 30 * _RATE))
    ):
        raise NotReproduced(f"{type(extractor).__name__} with these settings is not reproduced")
    features = np.empty((len(waveforms), mels, length // _HOP), np.float32)

    def compute(index: int) -> None:
        # Sends only enough padding for one silent frame. The rest of the padding repeats that frame.
        samples = waveforms[index]
        sounding = length - int(np.argmax(samples[::-1] != 0))
        with daemon.client.audio(
            samples[: sounding + 2 * _FRAME], "qwen3-omni" if mels == 128 else "whisper", rate=_RATE
        ) as clip:
            computed = clip["input_features"].numpy(copy=False)
            features[index, :, : computed.shape[1]] = computed
            features[index, :, computed.shape[1] :] = computed[:, -1:]

    side_by_side(compute, range(len(waveforms)))
    return features


def hook_conversations(processor: Any, daemon: Daemon) -> None:
    """Has this copy of a processor take the sound in conversations from the daemon."""
    gather = getattr(processor, "_multimodal_inputs_from_conversations", None)
    if gather is not None:
        processor._multimodal_inputs_from_conversations = functools.partial(_gather, gather, daemon)


def _gather(gather: Any, daemon: Daemon, conversations: Any, loading: Any, from_video: bool = False) -> Any:
    """The samples stand in for their paths only here, since the template may print those."""
    if from_video:
        daemon.warn("a video's sound is decoded as torchcodec decodes it")
    messages = [
        message
        for conversation in conversations
        for message in conversation
        if isinstance(message.get("content"), list)
    ]
    places = [
        (block, key)
        for message in messages
        for block in message["content"]
        if block["type"] == "audio"
        for key in _SOURCE_KEYS
        if key in block
    ]
    loaded = load(daemon, [block[key] for block, key in places], loading["sampling_rate"], loading["backend"])
    stand_ins = {id(block): dict(block) for block, _ in places}
    for (block, key), samples in zip(places, loaded, strict=True):
        stand_ins[id(block)][key] = samples
    originals = {id(stand_ins[id(block)]): block for block, _ in places}
    copies = {
        id(message): {**message, "content": [stand_ins.get(id(block), block) for block in message["content"]]}
        for message in messages
    }

    inputs = gather(
        [[copies.get(id(message), message) for message in conversation] for conversation in conversations],
        loading,
        from_video,
    )
    for message in messages:  # transformers may have added blocks
        message["content"] = [originals.get(id(block), block) for block in copies[id(message)]["content"]]
    return inputs
