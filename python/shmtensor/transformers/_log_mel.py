"""Whisper's log-mel features, through the daemon."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._client import Client
from ._fallback import NotReproduced, is_genuine, side_by_side

_RATE, _HOP, _FRAME = 16000, 160, 400
_WINDOW = 30 * _RATE
_USUAL_KEYWORDS = {"sampling_rate": _RATE, "padding": "max_length", "truncation": True}
_FOLLOWED_KEYWORDS = {*_USUAL_KEYWORDS, "max_length", "return_attention_mask", "return_tensors"}


class Clip(NamedTuple):
    """What the preset "waveform" gives with the option `mels`."""

    samples: Any
    features: Any


def is_whispers(extractor: Any) -> bool:
    return type(extractor).__name__ == "WhisperFeatureExtractor" and is_genuine(extractor)


def is_reproduced(extractor: Any) -> bool:
    return (
        is_whispers(extractor)
        and extractor.feature_size in (80, 128)
        and (extractor.sampling_rate, extractor.hop_length, extractor.n_fft) == (_RATE, _HOP, _FRAME)
        and extractor.dither == 0
    )


def hook(extractor: Any, compute: Callable[..., Any]) -> None:
    """`compute` gets the extractor's own method, the padded clips and a device."""
    own = extractor._torch_extract_fbank_features
    extractor._torch_extract_fbank_features = functools.partial(compute, own)


def result_for(extractor: Any, clips: Sequence[Clip], keywords: Mapping[str, Any]) -> Any:
    """What the extractor's call gives, without padding any samples. None unless it is the usual call."""
    from transformers import BatchFeature

    length, has_mask = (
        keywords.get("max_length") or extractor.n_samples,
        keywords.get("return_attention_mask"),
    )
    kind: Any = type(extractor)
    is_usual = (
        all(keywords.get(name, value) == value for name, value in _USUAL_KEYWORDS.items())
        and not any(keywords.get(name) for name in _parameters_of(kind) - _FOLLOWED_KEYWORDS)
        and (extractor.padding_side, extractor.padding_value) == ("right", 0)
        and (has_mask or not extractor.return_attention_mask)  # else the mask is of the samples
        and length % _HOP == 0
    )
    if not (is_usual and all(_holds_for(clip, length, extractor.feature_size) for clip in clips)):
        return None
    features = np.empty((len(clips), extractor.feature_size, length // _HOP), np.float32)
    for row, clip in zip(features, clips, strict=True):
        _fill(row, clip.features)
    result = {"input_features": features}
    if has_mask:
        lengths = np.array([[len(clip.samples)] for clip in clips])
        result["attention_mask"] = (np.arange(0, length, _HOP) < lengths).astype(np.int32)
    return BatchFeature(result, tensor_type=keywords.get("return_tensors"))


@functools.cache
def _parameters_of(kind: Any) -> set[str]:
    return set(inspect.signature(kind.__call__).parameters)


def log_mel(
    extractor: Any,
    client: Callable[[], Client],
    waveforms: Any,
    timeout: float | None = None,
) -> Any:
    """The features of clips that are padded to one length."""
    mels, length = extractor.feature_size, waveforms.shape[-1]
    if not is_reproduced(extractor) or length < _FRAME or (mels == 80 and length != _WINDOW):
        raise NotReproduced(f"{type(extractor).__name__} with these settings is not reproduced")
    features = np.empty((len(waveforms), mels, length // _HOP), np.float32)

    def compute(index: int) -> None:
        samples = waveforms[index]
        sounding = length - int(np.argmax(samples[::-1] != 0))
        preset = "qwen3-omni" if mels == 128 else "whisper"
        with client().audio(samples[: sounding + 2 * _FRAME], preset, rate=_RATE, timeout=timeout) as clip:
            _fill(features[index], clip["input_features"].numpy(copy=False))

    side_by_side(compute, range(len(waveforms)))
    return features


def _fill(features: Any, computed: Any) -> None:
    """The last frame that was computed is silent, and the rest of the padding repeats it."""
    features[:, : computed.shape[1]] = computed
    features[:, computed.shape[1] :] = computed[:, -1:]


def _holds_for(clip: Clip, length: int, mels: int) -> bool:
    """Its features are for 30 s. They hold for another length if the clip is clear of both ends."""
    is_clear = len(clip.samples) + 2 * _FRAME <= min(length, _WINDOW)
    return len(clip.features) == mels and (length == _WINDOW or is_clear)
