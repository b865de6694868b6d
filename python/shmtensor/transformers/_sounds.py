"""The hooks by which a feature extractor, and the processor around it, get their sound from the daemon."""

import copy
import functools
import inspect
from typing import Any

from . import _log_mel
from ._fallback import Daemon
from ._sound_files import has_files, load

_SOURCE_KEYS = ("audio", "url", "path")
_SOUND_PARAMETERS = ("audio", "audios", "audio_target", "raw_audio", "raw_speech")


def through_daemon(original: Any, daemon: Daemon) -> Any:
    """A copy of a feature extractor, for one call."""

    def samples_of(sounds: Any, rate: int | None) -> Any:
        return load(daemon, sounds, rate or original.sampling_rate, stereo=_wants_stereo(original))

    def fetch_audio(audio: Any, sampling_rate: int | None = None) -> Any:
        return original.fetch_audio(samples_of(audio, sampling_rate), sampling_rate=sampling_rate)

    def load_arguments(arguments: dict[str, Any], names: tuple[str, ...]) -> None:
        rate = arguments.get("sampling_rate")
        for name in {*names[:1], *_SOUND_PARAMETERS}:
            if has_files(arguments.get(name)):
                arguments[name] = samples_of(arguments[name], rate if isinstance(rate, int) else None)
                if "sampling_rate" in names and rate is None:
                    arguments["sampling_rate"] = original.sampling_rate

    def extract(own: Any, waveforms: Any, device: Any = "cpu") -> Any:
        return daemon.or_original(
            lambda: _log_mel.log_mel(original, lambda: daemon.client, waveforms),
            lambda: own(waveforms, device),
        )

    hooked = copy.copy(original)
    _hook_calls(hooked, load_arguments)
    if hasattr(original, "fetch_audio"):
        hooked.fetch_audio = fetch_audio
    if _log_mel.is_whispers(original):
        _log_mel.hook(hooked, extract)
    return hooked


def hook_conversations(processor: Any, daemon: Daemon) -> None:
    """Has this copy of a processor take the sound in its calls and in conversations from the daemon."""
    extractor = vars(processor).get("audio_processor") or vars(processor).get("feature_extractor")
    stereo = _wants_stereo(extractor)

    def load_arguments(arguments: dict[str, Any], names: tuple[str, ...]) -> None:
        for name in arguments.keys() & _SOUND_PARAMETERS:
            arguments[name] = load(daemon, arguments[name], rate, stereo=stereo)

    if rate := getattr(extractor, "sampling_rate", 0):
        _hook_calls(processor, load_arguments)
    gather = getattr(processor, "_multimodal_inputs_from_conversations", None)
    if gather is not None:
        processor._multimodal_inputs_from_conversations = functools.partial(_gather, gather, daemon, stereo)


def _wants_stereo(extractor: Any) -> bool:
    """A codec's feature_size counts its channels. Dia's takes mono all the same."""
    return getattr(extractor, "feature_size", 1) == 2 and type(extractor).__name__ != "DiaFeatureExtractor"


def _hook_calls(part: Any, load_arguments: Any) -> None:
    """`load_arguments` gets a call's arguments by name, to change them, and the parameters' names."""
    vars(part).update(_shmtensor_unhooked=copy.copy(part), _shmtensor_load_arguments=load_arguments)
    kind: Any = type(part)
    part.__class__ = _with_hooked_calls(kind)


@functools.cache
def _with_hooked_calls(kind: Any) -> type:
    """Python looks for __call__ only in the class."""
    parameters = list(inspect.signature(kind.__call__).parameters.values())[1:]
    names = tuple(each.name for each in parameters if each.kind is each.POSITIONAL_OR_KEYWORD)

    @functools.wraps(kind.__call__)
    def call(self: Any, *arguments: Any, **keywords: Any) -> Any:
        given = dict(zip(names, arguments, strict=False))
        named = {**keywords, **given}
        self._shmtensor_load_arguments(named, names)
        positional = [named[name] if name in keywords else named.pop(name) for name in given]
        return kind.__call__(self, *positional, *arguments[len(given) :], **named)

    def describe(self: Any) -> str:
        """Errors quote it, and transformers' own fails on the hooks."""
        return repr(self._shmtensor_unhooked)

    return type(
        kind.__name__, (kind,), {"__call__": call, "__repr__": describe, "__module__": kind.__module__}
    )


def _gather(
    gather: Any, daemon: Daemon, stereo: bool, conversations: Any, loading: Any, from_video: bool = False
) -> Any:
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
    sounds = [block[key] for block, key in places]
    loaded = load(daemon, sounds, loading["sampling_rate"], loading["backend"], stereo)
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
