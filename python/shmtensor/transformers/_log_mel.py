"""Whisper's log-mel features, through the daemon."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._client import Client
from ._fallback import NotReproduced, side_by_side

_RATE, _HOP, _FRAME = 16000, 160, 400
_WINDOW = 30 * _RATE


class Clip(NamedTuple):
    """What the preset "waveform" gives with the option `mels`."""

    samples: Any
    features: Any


def is_whispers(extractor: Any) -> bool:
    kind = type(extractor)
    return kind.__name__ == "WhisperFeatureExtractor" and kind.__module__.startswith("transformers.models.")


def is_reproduced(extractor: Any) -> bool:
    return (
        is_whispers(extractor)
        and extractor.feature_size in (80, 128)
        and (extractor.sampling_rate, extractor.hop_length, extractor.n_fft) == (_RATE, _HOP, _FRAME)
        and extractor.dither == 0
    )


def log_mel(
    extractor: Any, client: Client, waveforms: Any, known: Sequence[Clip] = (), timeout: float | None = None
) -> Any:
    """The features of clips that are padded to one length. Those of `known` clips are not asked for again."""
    mels, length = extractor.feature_size, waveforms.shape[-1]
    if not is_reproduced(extractor) or length < _FRAME or (mels == 80 and length != _WINDOW):
        raise NotReproduced(f"{type(extractor).__name__} with these settings is not reproduced")
    features = np.empty((len(waveforms), mels, length // _HOP), np.float32)

    def fill(index: int, computed: Any) -> None:
        """The last frame that was computed is silent, and the rest of the padding repeats it."""
        features[index, :, : computed.shape[1]] = computed
        features[index, :, computed.shape[1] :] = computed[:, -1:]

    def compute(index: int) -> None:
        samples = waveforms[index]
        sounding = length - int(np.argmax(samples[::-1] != 0))
        preset = "qwen3-omni" if mels == 128 else "whisper"
        with client.audio(samples[: sounding + 2 * _FRAME], preset, rate=_RATE, timeout=timeout) as clip:
            fill(index, clip["input_features"].numpy(copy=False))

    unknown = []
    for index, padded in enumerate(waveforms):
        if clip := next((clip for clip in known if _has_features_of(clip, padded, mels)), None):
            fill(index, clip.features)
        else:
            unknown.append(index)
    side_by_side(compute, unknown)
    return features


def _has_features_of(clip: Clip, padded: Any, mels: int) -> bool:
    """Its features are for 30 s. They hold for another length if the clip is clear of both ends."""
    samples = clip.samples[:_WINDOW]
    return (
        len(clip.features) == mels
        and (len(padded) == _WINDOW or len(samples) + 2 * _FRAME <= min(len(padded), _WINDOW))
        and np.array_equal(padded[: len(samples)], samples)
        and not padded[len(samples) :].any()
    )
