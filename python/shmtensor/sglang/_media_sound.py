"""Sound: SGLang fetches the file, and the daemon decodes, mixes and resamples it as torchcodec would."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from sglang.srt.multimodal import audio_from_video, media_budget, media_io

from .._errors import Error
from ..transformers._fallback import NotReproduced
from ..transformers._sound_files import from_daemon
from ._media_link import MediaLink, count, load_or_take

if TYPE_CHECKING:
    from .._serving.metrics import Outcome

_DEFAULT_RATE = 16000
_HEAD_BYTES = 16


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
        if audio_from_video.is_audio_container(_head_of(file)):
            raise NotReproduced("SGLang decodes the sound in MP4, Matroska, AVI and AMR files with PyAV")
        daemon = self._link.daemon(outcomes)
        samples = from_daemon(daemon, file, rate, "torchcodec", stereo=False)
        if not 0 < samples.nbytes <= media_budget.MAX_DECODED_BYTES:
            raise NotReproduced("a clip is empty, or beyond SGLang's limit")
        daemon.served(was_cached=False)
        return samples


def _head_of(file: bytes | str) -> bytes:
    if isinstance(file, bytes):
        return file[:_HEAD_BYTES]
    with open(file, "rb") as opened:
        return opened.read(_HEAD_BYTES)
