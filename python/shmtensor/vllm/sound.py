"""Sound: vLLM hashes the file, and only what its cache lacks goes to the daemon."""

import copy
import functools
import threading
from pathlib import Path
from typing import Any

import numpy as np
from vllm.multimodal.media import AudioMediaIO

from .._errors import Error
from .._serving import metrics
from .._serving.link import Link
from .._serving.metrics import Outcome
from .._serving.options import Options
from ..transformers import _log_mel
from ..transformers._fallback import NotReproduced
from . import _private
from ._clips import Recording, SoundFile, UnreadSound, digest_of
from ._medium import Medium
from ._passes import in_turn, off_thread
from ._sound_parser import SoundParser, WholeRequest
from ._waveforms import Limits, Target, Waveforms, clip_of, decoder_for, report, usable_decoders

_SPEECH_KEYWORDS = {"sr", "mono", "max_duration_s", "max_decode_bytes"}


class Sounds(Medium):
    modality = "audio"
    parts = ("feature_extractor", "audio_processor")

    def __init__(self, options: Options, link: Link) -> None:
        super().__init__(options, link)
        self._waveforms = Waveforms(link, options.timeout)
        self._parser: SoundParser | None = None  # the latest model's

    def attach(self, info: Any) -> None:
        usable_decoders()
        info.parse_mm_data = self._parser = SoundParser(info, self._waveforms, self.link)
        mels = self._parser.target.mels if self._parser.target else None
        if _private.TRANSCRIPTIONS.is_there:
            _private.hook_speech_loader(functools.partial(self._load_speech, mels))

    def reader(self, media_io: Any) -> Any:
        parser = self._parser
        if parser is None or parser.target is None or type(media_io) is not AudioMediaIO:
            return media_io
        ours = copy.copy(media_io)
        ours.load_bytes = functools.partial(self._read, parser, media_io, media_io.load_bytes)
        ours.load_file = functools.partial(self._read, parser, media_io, media_io.load_file)
        return ours

    def request(self, mm_data: Any, mm_uuids: Any) -> tuple[Any, Any]:
        given = mm_data.get("audio")
        if isinstance(given, tuple | UnreadSound):
            given = [given]
        if not isinstance(given, list) or not given or isinstance(given[0], float):
            return mm_data, mm_uuids
        return {**mm_data, "audio": WholeRequest(map(Recording.of, given))}, mm_uuids

    def call(self, part: Any, method: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        given = arguments[0] if arguments else None
        waveforms = given if isinstance(given, list) else [given]
        if not all(type(samples) is np.ndarray for samples in waveforms):
            return getattr(part, method)(*arguments, **keywords)
        clips = [clip for clip in map(clip_of, waveforms) if clip is not None]
        is_known = len(arguments) == 1 and len(clips) == len(waveforms) and _log_mel.is_reproduced(part)
        if is_known and (result := _log_mel.result_for(part, clips, keywords)) is not None:
            return result

        def work() -> Any:
            if not _log_mel.is_reproduced(part):
                with in_turn():
                    return getattr(part, method)(*arguments, **keywords)
            hooked = copy.copy(part)
            _log_mel.hook(hooked, functools.partial(self._log_mel, part))
            return getattr(hooked, method)(*arguments, **keywords)

        names = tuple(map(digest_of, waveforms))
        key = id(part), method, names, repr(arguments[1:]), repr(keywords)
        return off_thread(key, work, copy.deepcopy)

    def as_stock(self, item: Any) -> Any:
        return item.as_stock() if isinstance(item, UnreadSound) else item

    def outcome_of(self, item: Any) -> Outcome | None:
        return item.outcome if isinstance(item, UnreadSound) else None

    def _read(self, parser: SoundParser, media_io: Any, load_as_stock: Any, source: bytes | Path) -> Any:
        size = len(source) if isinstance(source, bytes) else source.stat().st_size
        if size == 0 or size > (media_io.get_max_bytes() or size):
            return load_as_stock(source)
        try:
            sound = SoundFile(source, media_io, decoder_for(media_io.audio_backend))
        except (NotReproduced, OSError) as error:
            report(self.link, error)
        else:
            # vLLM cannot have cached a new file. A server reads each on a thread of its own, and expects
            # a bad one's error here. The offline LLM reads them in turn, so they are fetched together later.
            if not sound.was_read_before and threading.current_thread() is not threading.main_thread():
                parser.fetch(sound)
            return sound
        metrics.count("audio", "fallback")
        return load_as_stock(source)

    def _load_speech(self, mels: int | None, load_as_stock: Any, file: Any, **keywords: Any) -> Any:
        """For transcriptions and translations, on their own threads."""
        rate = keywords.get("sr")
        try:
            if not rate or not keywords.get("mono") or not keywords.keys() <= _SPEECH_KEYWORDS:
                raise NotReproduced("this model's way of loading speech is not reproduced")
            target = Target(rate, "ffmpeg", mels if rate == 16000 else None)
            limits = Limits(keywords.get("max_duration_s"), keywords.get("max_decode_bytes"))
            samples = self._waveforms.of_speech(file.getvalue(), target, decoder_for(None), limits)
        except (Error, NotReproduced) as error:
            report(self.link, error)
        else:
            metrics.count("audio", "miss")
            return samples, rate
        metrics.count("audio", "fallback")
        return load_as_stock(file, **keywords)

    def _log_mel(self, extractor: Any, original: Any, waveforms: Any, device: Any = "cpu") -> Any:
        try:
            return _log_mel.log_mel(extractor, self.link.client, waveforms, self.options.timeout)
        except (Error, NotReproduced) as error:
            report(self.link, error)
        return original(waveforms, device)
