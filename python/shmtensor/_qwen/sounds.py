"""Sound as librosa loads it: by soundfile, or through audioread from the ffmpeg command, in 16 bits."""

import io
import os
from typing import Any

from ..transformers._fallback import NotReproduced
from .downloads import download_for_daemon, is_url
from .fallback import link

# audioread takes the number of channels from the name of their layout, and misreads most others.
_CHANNELS_READ_RIGHTLY = (1, 2, 6)


def load_file(file: str | bytes, rate: int, start: float, end: float | None) -> Any:
    """A path, or a file's content. A path that soundfile cannot open goes to ffmpeg."""

    def by_daemon() -> Any:
        _require_file(file)
        subtype = _subtype_of(file)
        if subtype is None and isinstance(file, str):
            return _as_ffmpeg(file, link.client().probe(file), rate, start, end)
        if start and subtype in ("OPUS", "VORBIS"):
            raise NotReproduced("soundfile has its own way to seek in an Ogg file")
        return _request(file, "soundfile", rate, start, end)

    def here() -> Any:
        return _by_librosa(file if isinstance(file, str) else io.BytesIO(file), rate, start, end)

    return link.or_here(by_daemon, here)


def load_by_ffmpeg(source: str, rate: int, start: float, end: float | None, *, is_video: bool) -> Any:
    """A path or a URL."""

    def require_sound(has_sound: bool) -> None:
        assert has_sound or not is_video, f"use_audio_in_video is set, but {source!r} has no sound"

    def by_daemon() -> Any:
        client = link.client()
        file = download_for_daemon(source) if is_url(source) else source
        _require_file(file)
        about = client.probe(file, kind="video")
        require_sound(any(stream["type"] == "audio" for stream in about["streams"]))
        return _as_ffmpeg(file, about, rate, start, end)

    def here() -> Any:
        from audioread.ffdec import FFmpegAudioFile

        if is_video:
            import av

            with av.open(source) as container:
                require_sound(bool(container.streams.audio))
        return _by_librosa(FFmpegAudioFile(source), rate, start, end)

    return link.or_here(by_daemon, here)


def _require_file(file: str | bytes) -> None:
    """The client would also take base64 and URLs, which librosa does not."""
    if isinstance(file, str) and not os.path.isfile(file):
        raise NotReproduced("a sound is neither a file nor at an http(s) URL")


def _subtype_of(file: str | bytes) -> str | None:
    """soundfile's name of the encoding, or None if that does not open it, or is not installed."""
    try:
        import soundfile

        with soundfile.SoundFile(file if isinstance(file, str) else io.BytesIO(file)) as sound:
            return str(sound.subtype)
    except (ImportError, RuntimeError):
        return None


def _as_ffmpeg(file: str | bytes, about: dict[str, Any], rate: int, start: float, end: float | None) -> Any:
    # audioread takes the format of the first track for that of the one which ffmpeg chooses.
    tracks = [stream for stream in about.get("streams", ()) if stream["type"] == "audio"]
    formats = {(track["rate"], track["channels"]) for track in tracks}
    if len(formats) != 1 or tracks[0]["channels"] not in _CHANNELS_READ_RIGHTLY:
        raise NotReproduced("audioread has its own way with tracks that differ, and with rare layouts")
    return _request(file, "audioread", rate, start, end)


def _request(file: str | bytes, decoder: str, rate: int, start: float, end: float | None) -> Any:
    with link.client().audio(
        file, "waveform", decoder=decoder, sampling_rate=rate, start=start, end=end
    ) as sound:
        return sound["input_values"].numpy()


def _by_librosa(file: Any, rate: int, start: float, end: float | None) -> Any:
    import librosa

    return librosa.load(file, sr=rate, offset=start, duration=None if end is None else end - start)[0]
