"""Sound: SGLang fetches the file, and the daemon decodes, mixes and resamples it as torchcodec would."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from sglang.srt.multimodal import media_budget, media_io

from .._errors import Error
from ..transformers._fallback import NotReproduced
from ..transformers._sound_files import from_daemon
from ._media_link import MediaLink, count, load_or_take

if TYPE_CHECKING:
    from .._serving.metrics import Outcome

_DEFAULT_RATE = 16000
# SGLang gives most others to PyAV, and torchcodec starts the rest at other samples than the daemon.
_CONTAINERS = ("wav", "aiff", "flac", "mp3", "ogg", "aac")
_STEREO_WEIGHT = np.float32(0.5**0.5)
_MOST_ROUNDING = 1e-6


class Sounds:
    def __init__(self, link: MediaLink) -> None:
        self._link = link

    def load(
        self, load: Callable[..., Any], audio_file: Any, sr: int | None = None, mono: bool = True
    ) -> Any:
        """Around load_audio."""

        def take(file: bytes | str) -> Any:
            outcomes: set[Outcome] = set()
            try:
                return self._samples_of(file, _DEFAULT_RATE if sr is None else sr, mono, outcomes)
            except (Error, NotReproduced, OSError) as error:
                self._link.gave_up(error, outcomes)
                return None
            finally:
                count("audio", outcomes)

        return load_or_take(lambda: load(audio_file, sr, mono), take)

    def _samples_of(self, file: bytes | str, rate: int, mono: bool, outcomes: set[Outcome]) -> Any:
        if media_io._BACKEND != "torchcodec" or not mono:
            raise NotReproduced("sound is decoded as torchcodec does it in mono, and SGLang has another way")
        daemon = self._link.daemon(outcomes)
        about = daemon.client.probe(file, timeout=self._link.timeout)
        tracks = [stream for stream in about["streams"] if stream["type"] == "audio"]
        if about["container"] not in _CONTAINERS or len(tracks) != 1:
            raise NotReproduced("only one track of WAV, AIFF, FLAC, MP3, Ogg or ADTS is decoded as in SGLang")
        mixes_last = tracks[0]["channels"] > 1 and tracks[0]["rate"] != rate
        if mixes_last and tracks[0]["channels"] > 2:
            raise NotReproduced("more than two channels are not resampled as in SGLang")
        samples = from_daemon(daemon, file, rate, "torchcodec", stereo=False)
        if not 0 < samples.nbytes <= media_budget.MAX_DECODED_BYTES:
            raise NotReproduced("a clip is empty, or beyond SGLang's limit")
        if mixes_last:
            samples = _mixed(from_daemon(daemon, file, rate, "torchcodec", stereo=True), samples)
        daemon.served(was_cached=False)
        return samples


def _mixed(channels: Any, mixed_first: Any) -> Any:
    """FFmpeg mixes after it has resampled, and the daemon before, which gives other last bits."""
    samples = channels[0] * _STEREO_WEIGHT + channels[-1] * _STEREO_WEIGHT
    if samples.shape != mixed_first.shape or np.abs(samples - mixed_first).max() > _MOST_ROUNDING:
        raise NotReproduced("two channels that are not left and right are not mixed as in SGLang")
    return samples
