"""The daemon's samples for what vLLM would decode, mix and resample."""

import functools
import importlib.util
import io
import math
import wave
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import vllm
from vllm.multimodal.media.audio import load_audio_torchcodec

from .._serving.link import Link
from ..transformers._fallback import NotReproduced
from ..transformers._log_mel import Clip

# It takes a limit of 0 as it stands, and charges a request for the samples after they are mixed.
IS_OLDEST = vllm.__version_tuple__ < (0, 34)

_SECONDS_IN_DOUBT = 2  # vLLM measures a duration on the file's clock, which may start this late
_LEAST_PYAV_FRAMES = 1024  # vLLM pads a shorter clip before PyAV resamples it
_features: dict[int, Any] = {}  # by the id of their samples, for as long as those live


@dataclass(frozen=True)
class Target:
    """What a model takes. With `mels`, the log-mel is computed in the same request."""

    rate: int
    resampler: str
    mels: int | None


@dataclass(frozen=True)
class Limits:
    """vLLM's, on one file."""

    seconds: float | None
    decoded_bytes: int | None

    def as_options(self) -> dict[str, Any]:
        if IS_OLDEST and 0 in (self.seconds, self.decoded_bytes):
            raise NotReproduced("a limit of 0 is not reproduced")
        return {
            "max_decoded_seconds": self.seconds - _SECONDS_IN_DOUBT if self.seconds else None,
            "max_decoded_samples": self.decoded_bytes // 4 if self.decoded_bytes else None,
        }


class Waveforms:
    """Each method raises Error or NotReproduced for what has to be left to vLLM."""

    def __init__(self, link: Link, timeout: float | None) -> None:
        self._link, self._timeout = link, timeout

    def of_file(
        self, content: bytes, target: Target, decoder: str, limits: Limits, admit: Callable[[int], None]
    ) -> Any:
        """As the connector and the parser give it. `admit` gets the bytes that vLLM would charge."""
        with self._ask(content, target, decoder=decoder, **limits.as_options()) as sound:
            meta = sound.meta
            if _vorbis_padding(meta, meta["source_frames"], meta["source_rate"]) > 0:
                raise NotReproduced("vLLM cuts the end of this Vorbis stream before it resamples it")
            admit(4 * meta["source_frames"] * (1 if IS_OLDEST else meta["source_channels"]))
            return _samples_of(sound)

    def of_speech(self, content: bytes, target: Target, decoder: str, limits: Limits) -> Any:
        """As load_audio gives it at a rate. That resamples before it mixes, which comes to the same."""
        with self._ask(content, target, decoder=decoder, **limits.as_options()) as sound:
            meta, (length,) = sound.meta, sound["input_values"].shape
            if limits.decoded_bytes and 4 * length * meta["source_channels"] > limits.decoded_bytes:
                raise NotReproduced("the resampled sound is beyond VLLM_MAX_AUDIO_DECODE_BYTES")
            if decoder == "torchcodec":
                padding = _vorbis_padding(meta, length, target.rate)
            elif meta["source_frames"] >= _LEAST_PYAV_FRAMES:
                padding = length - math.ceil(meta["source_frames"] * target.rate / meta["source_rate"])
            else:
                raise NotReproduced("the clip is too short for PyAV's resampler")
            if padding > target.rate // 1000:
                raise NotReproduced("the file states less sound than it has")
            return _samples_of(sound) if padding <= 0 else sound["input_values"].numpy()[:-padding]

    def of_samples(self, samples: Any, rate: int, target: Target) -> Any:
        with self._ask(samples, target, rate=rate) as sound:
            return _samples_of(sound)

    def _ask(self, source: Any, target: Target, **options: Any) -> Any:
        options |= {"sampling_rate": target.rate, "resampler": target.resampler, "mels": target.mels}
        return self._link.client().audio(source, "waveform", timeout=self._timeout, **options)


def report(link: Link, error: Exception) -> None:
    """What is not reproduced will not change, so it is told only once."""
    if isinstance(error, NotReproduced):
        link.report_once(str(error))
    else:
        link.report(error)


def _vorbis_padding(meta: dict[str, Any], length: int, rate: int) -> int:
    return length - round(meta["vorbis_seconds"] * rate) if "vorbis_seconds" in meta else 0


def _samples_of(sound: Any) -> Any:
    """A copy, because vLLM may keep it in its cache."""
    samples = sound["input_values"].numpy()
    if len(samples) == 0:
        raise NotReproduced("the clip has no samples")
    if "input_features" in sound:
        samples.flags.writeable = False  # or the features might no longer be theirs
        _features[id(samples)] = sound["input_features"].numpy()
        weakref.finalize(samples, _features.pop, id(samples))
    return samples


def clip_of(samples: Any) -> Clip | None:
    """The samples with their log-mel, if the daemon gave that with them."""
    features = _features.get(id(samples))
    return None if features is None else Clip(samples, features)


def decoder_for(backend: str | None) -> str:
    """The daemon's option for vLLM's audio_backend."""
    wanted = ("torchcodec", "soundfile") if backend in (None, "auto") else (backend,)
    for name in wanted:
        if name in usable_decoders():
            return name
    raise NotReproduced("sound is decoded as torchcodec or soundfile does it, and vLLM uses neither")


@functools.cache
def usable_decoders() -> tuple[str, ...]:
    """torchcodec may find that it has no FFmpeg only when it opens a file."""
    others = ("soundfile",) if importlib.util.find_spec("soundfile") else ()
    file = io.BytesIO()
    with wave.open(file, "wb") as writer:
        writer.setparams((1, 2, 8000, 0, "NONE", ""))
        writer.writeframes(bytes(64))
    try:
        load_audio_torchcodec(io.BytesIO(file.getvalue()), sr=None)
    except ImportError:
        return others
    return ("torchcodec", *others)
