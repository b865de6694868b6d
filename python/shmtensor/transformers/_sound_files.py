"""Sound files as the samples that transformers or datasets would make of them."""

import base64
import io
import math
import os
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ._fallback import Daemon, NotReproduced, is_local, side_by_side

# None of transformers' back ends fills a gap or a late start.
_OPTIONS: dict[str, dict[str, Any]] = {
    "soundfile": {"align": False},
    "librosa": {"align": False},
    "torchcodec": {"decoder": "torchcodec", "resampler": "ffmpeg"},
    "torchaudio": {"decoder": "torchcodec", "resampler": "torchaudio-functional"},
}


def has_files(sounds: Any) -> bool:
    return next(_files_in(sounds), None) is not None


def load(daemon: Daemon, sounds: Any, rate: int, backend: str = "auto", stereo: bool = False) -> Any:
    """One sound or nested lists of them, with each local file as its samples and all else as it is."""
    files = list(_files_in(sounds))
    if not files:
        return sounds
    backend = _default_backend() if backend == "auto" else backend

    def load_one(file: Any) -> Any:
        samples = daemon.or_original(
            lambda: from_daemon(daemon, file, rate, backend, stereo),
            lambda: _decoded_here(file, rate, backend, stereo),
        )
        return np.repeat(samples, 2, axis=0) if stereo and len(samples) == 1 else samples

    return _replaced(sounds, iter(side_by_side(load_one, files)))


def _is_row(sound: Any) -> bool:
    """Of datasets' Audio(decode=False)."""
    return isinstance(sound, Mapping) and sound.keys() == {"path", "bytes"}


def _content_of(sound: Any) -> Any:
    if _is_row(sound):
        return sound["path"] if sound["bytes"] is None else sound["bytes"]
    return os.fspath(sound) if isinstance(sound, os.PathLike) else sound


def _is_file(sound: Any) -> bool:
    content = _content_of(sound)
    return isinstance(content, bytes | bytearray) or is_local(content)


def _is_batch(sounds: Any) -> bool:
    return (
        isinstance(sounds, list | tuple)
        and len(sounds) > 0
        and not isinstance(sounds[0], float | int | np.number)
    )


def _files_in(sounds: Any) -> Iterator[Any]:
    if _is_batch(sounds):
        for sound in sounds:
            yield from _files_in(sound)
    elif _is_file(sounds):
        yield sounds


def _replaced(sounds: Any, loaded: Iterator[Any]) -> Any:
    if _is_batch(sounds):
        return [_replaced(sound, loaded) for sound in sounds]
    return next(loaded) if _is_file(sounds) else sounds


def _default_backend() -> str:
    from transformers import utils

    if hasattr(utils, "is_torchcodec_usable"):
        return "torchcodec" if utils.is_torchcodec_usable(decode="audio") else "soundfile"
    return "torchcodec" if utils.is_torchcodec_available() else "soundfile"


def from_daemon(daemon: Daemon, file: Any, rate: int, backend: str, stereo: bool) -> Any:
    if backend not in _OPTIONS:
        raise NotReproduced(f"sound by the back end {backend} is not reproduced")
    # transformers lets FFmpeg mix the channels, where datasets takes their mean.
    downmixes = backend == "torchcodec" and not stereo and not _is_row(file)
    options = {**_OPTIONS[backend], "channel": "downmix" if downmixes else "mean", "spatial": stereo}
    with daemon.client.audio(_content_of(file), "waveform", sampling_rate=rate, **options) as sound:
        return sound["spatial_audio" if stereo else "input_values"].numpy()


def _decoded_here(file: Any, rate: int, backend: str, stereo: bool) -> Any:
    from transformers.audio_utils import load_audio

    content = _content_of(file)
    if stereo or (_is_row(file) and backend == "torchcodec"):
        channels = _channels_of(content, rate, backend)
        return channels if stereo else channels.mean(axis=0)
    source = content if isinstance(content, str) else base64.b64encode(content).decode()
    return (
        load_audio(source, rate)
        if backend == _default_backend()
        else load_audio(source, rate, backend=backend)
    )


def _channels_of(content: Any, rate: int, backend: str) -> Any:
    if isinstance(content, str) and not os.path.isfile(content):
        content = base64.b64decode(content.partition(",")[2])
    if backend == "torchcodec":
        from torchcodec.decoders import AudioDecoder

        source = content if isinstance(content, str) else bytes(content)
        return AudioDecoder(source, sample_rate=rate).get_all_samples().data.numpy()
    import soundfile
    import soxr

    file = content if isinstance(content, str) else io.BytesIO(content)
    frames, own_rate = soundfile.read(file, dtype="float32", always_2d=True)
    length = math.ceil(len(frames) * rate / own_rate)
    if own_rate != rate:
        frames = soxr.resample(frames, own_rate, rate)[:length]
    return np.pad(frames.T, [(0, 0), (0, length - len(frames))])
