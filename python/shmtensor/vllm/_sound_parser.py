"""Stands before a model's parser, which would resample each clip before vLLM hashes it."""

from collections.abc import Callable
from typing import Any

from vllm.multimodal.parse import AudioProcessorItems
from vllm.multimodal.processing import BaseProcessingInfo

from .._errors import Error
from .._serving.link import Link
from ..transformers import _log_mel
from ..transformers._fallback import NotReproduced, side_by_side
from ._clips import UnreadSound
from ._passes import off_thread
from ._waveforms import Target, Waveforms, report


class WholeRequest(list[Any]):
    """All of a request's clips. vLLM parses those that its cache lacks again, in a plain list."""


def target_of(info: Any) -> Target | None:
    """None for a model whose resampling is not reproduced."""
    parser = info.data_parser
    rate, method = parser.audio_resampler.target_sr, parser.audio_resampler.method
    if not rate or rate != int(rate) or method not in ("torchaudio", "scipy"):
        return None
    if parser.target_channels not in (None, 1):
        return None
    extractor = info.get_feature_extractor() if hasattr(info, "get_feature_extractor") else None
    has_whispers_features = rate == 16000 and _log_mel.is_reproduced(extractor)
    return Target(int(rate), method, extractor.feature_size if extractor and has_whispers_features else None)


class SoundParser:
    def __init__(self, info: Any, waveforms: Waveforms, link: Link) -> None:
        self._parse, self._waveforms, self._link = info.parse_mm_data, waveforms, link
        self.target = target_of(info)
        self._mixes = info.data_parser.target_channels == 1
        # A model with a parser of its own may check the samples there.
        self._defers = type(info).parse_mm_data is BaseProcessingInfo.parse_mm_data

    def __call__(self, mm_data: Any, **keywords: Any) -> Any:
        given = mm_data.get("audio")
        if not isinstance(given, list) or not any(isinstance(item, UnreadSound) for item in given):
            return self._parse(mm_data, **keywords)
        clips = [item.as_stock() if self._leaves(item) else item for item in given]
        unread = {index: clip for index, clip in enumerate(clips) if isinstance(clip, UnreadSound)}
        if not (self._defers and isinstance(given, WholeRequest)):
            return self._parse({**mm_data, "audio": self._samples_of(clips)}, **keywords)
        # vLLM takes None for a clip that it should have cached.
        others = [None if index in unread else clip for index, clip in enumerate(clips)]
        items = self._parse({**mm_data, "audio": others}, **keywords)
        if unread:
            parsed = [unread.get(index, samples) for index, samples in enumerate(items["audio"].data)]
            items["audio"] = _UnreadItems(parsed, self._samples_of)
        return items

    def fetch(self, sound: UnreadSound) -> None:
        """From the daemon, or else as vLLM reads it. It is for other threads than vLLM's processor."""
        if self.target is None or sound.fetched_for == self.target:
            return
        try:
            sound.pair = sound.from_daemon(self._waveforms, self.target), self.target.rate
            sound.outcome = "miss"
        except (Error, NotReproduced) as error:
            report(self._link, error)
            sound.pair = sound.as_stock()
        sound.fetched_for = self.target

    def _leaves(self, item: Any) -> bool:
        return isinstance(item, UnreadSound) and not (self.target and item.suits(self.target, self._mixes))

    def _samples_of(self, clips: list[Any]) -> list[Any]:
        sounds = [clip for clip in clips if isinstance(clip, UnreadSound)]
        if any(sound.fetched_for != self.target for sound in sounds):
            off_thread(tuple(map(id, sounds)), lambda: side_by_side(self.fetch, sounds))
        for sound in sounds:
            # vLLM's resampler changes torch's settings for all threads, so it stays on its own.
            if self.target and sound.pair[1] != self.target.rate:
                items = self._parse({"audio": [sound.pair]}, validate=False)
                sound.pair = items["audio"].get(0), self.target.rate
        return [clip.pair[0] if isinstance(clip, UnreadSound) else clip for clip in clips]


class _UnreadItems(AudioProcessorItems):
    """vLLM checks the items and gathers its misses by indexing. Models ask for samples with get()."""

    def __init__(self, data: list[Any], samples_of: Callable[[list[Any]], list[Any]]) -> None:
        super().__init__(data)
        self.samples_of = samples_of

    def __getitem__(self, index: int) -> Any:
        return self.data[index]

    def get(self, index: int) -> Any:
        return self.samples_of(self.data)[index]

    def get_item_for_hash(self, index: int) -> Any:
        item = self.data[index]
        return item.name if isinstance(item, UnreadSound) else item
