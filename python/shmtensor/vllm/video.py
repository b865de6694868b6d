"""VLLM_MEDIA_CONNECTOR=shmtensor: the daemon decodes the frames that the model's own loader chooses."""

import functools
import json
import os
from typing import Any

from vllm.multimodal.media import MEDIA_CONNECTOR_REGISTRY, MediaConnector, VideoMediaIO
from vllm.multimodal.video import VideoBackend
from vllm.multimodal.video_decoders import (
    VideoSourceMetadata,
    VideoTargetMetadata,
    check_frame_pixel_limit,
    resolve_video_backend_kwargs,
)

from .. import _presets
from .._deadline import Deadline
from .._errors import BadMedia, Error, InvalidArgument
from ._link import Link
from ._options import Options

_VARIABLE = "SHMTENSOR_VLLM_VIDEO"
_SOURCE_SIZE: dict[str, Any] = {"preset": "frame-cache", "size": "source"}


class _Daemon:
    """Its options come from a variable, because any client of the server can change --media-io-kwargs."""

    def __init__(self) -> None:
        try:
            given = json.loads(os.environ.get(_VARIABLE) or "{}")
        except ValueError as error:
            raise InvalidArgument(f"{_VARIABLE} is not JSON: {error}") from None
        if not isinstance(given, dict):
            raise InvalidArgument(f"{_VARIABLE} is not a JSON object")
        self.options = Options().updated(given, ("socket", "timeout", "resize"))
        self.link = Link(self.options.socket, "video goes to vLLM's own decoder")
        self.recipe = _recipe_of(given.get("resize"))


def _recipe_of(resize: Any) -> dict[str, Any]:
    if resize is None:
        return _SOURCE_SIZE
    recipe = {"preset": resize} if isinstance(resize, str) else resize
    if not isinstance(recipe, dict) or "preset" not in recipe:
        raise InvalidArgument('shmtensor\'s option resize is a model, or {"preset": a model, ...its options}')
    return {**recipe, "preset": _presets.resolve(recipe["preset"], Deadline(None)), "resized_again": True}


_daemon = functools.cache(_Daemon)


def register() -> None:
    _daemon().link.start()
    MEDIA_CONNECTOR_REGISTRY.register("shmtensor")(ShmtensorMediaConnector)


class ShmtensorMediaConnector(MediaConnector):
    """Hooks in here, because by now vLLM has chosen the video loader for the model and the flags."""

    def load_from_url(self, url: str, media_io: Any, **keywords: Any) -> Any:
        return super().load_from_url(url, _through_daemon(media_io), **keywords)

    async def load_from_url_async(self, url: str, media_io: Any, **keywords: Any) -> Any:
        return await super().load_from_url_async(url, _through_daemon(media_io), **keywords)


def _through_daemon(media_io: Any) -> Any:
    if isinstance(media_io, VideoMediaIO):
        loader: Any = type(media_io.video_loader)
        if issubclass(loader, VideoBackend):
            media_io.video_loader = _with_our_decoder(loader)()
        else:
            _daemon().link.report(f"the loader {loader.__name__} does its own decoding")
    return media_io


@functools.cache
def _with_our_decoder(loader: type) -> type:
    """The loader's load_bytes still runs, with its defaults. Its call of super() then comes to ours."""
    return _Decoder if loader is VideoBackend else type(loader.__name__, (loader, _Decoder), {})


class _Decoder(VideoBackend):
    @classmethod
    def load_bytes(
        cls,
        data: bytes,
        num_frames: int = -1,
        fps: float = -1,
        max_duration: float = 300,
        frame_recovery: bool = False,
        *,
        backend: str = "opencv",
        **keywords: Any,
    ) -> Any:
        if backend == "opencv":  # the default; a user who names another back end gets that one
            try:
                return cls._decode(data, VideoTargetMetadata(num_frames, fps, max_duration), keywords)
            except Error as error:
                _daemon().link.report(error)
        return super().load_bytes(
            data, num_frames, fps, max_duration, frame_recovery, backend=backend, **keywords
        )

    @classmethod
    def _decode(cls, data: bytes, target: Any, keywords: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        daemon = _daemon()
        deadline, client = Deadline(daemon.options.timeout), daemon.link.client()
        about = client.probe(data, timeout=deadline.timeout_left())
        if not about["frames"]:
            raise BadMedia("the file has no video")
        if about["warnings"]:  # vLLM has its own way with a damaged or untidy file
            raise BadMedia(about["warnings"][0])
        check_frame_pixel_limit(about["width"], about["height"])

        source = VideoSourceMetadata(about["frames"], about["fps"], about["frames"] / about["fps"])
        source = cls._prepare_source(source)
        sampling, _ = resolve_video_backend_kwargs("opencv", keywords)
        chosen = cls.compute_frames_index_to_sample(source=source, target=target, **sampling)
        # As vLLM's decoder reads them: in order, and each once.
        indices = sorted({int(index) for index in chosen if 0 <= index < about["frames"]})
        # Versions of transformers disagree on the size of an odd number of frames.
        recipe = _SOURCE_SIZE if len(indices) % 2 else daemon.recipe
        timeout = deadline.timeout_left()
        with client.video(data, **recipe, indices=indices, channels_last=True, timeout=timeout) as video:
            frames = video["frame_tensor"].numpy(copy=False)
        # vLLM hashes the metadata with the file, so frames of another size must differ in it.
        name = f"shmtensor{cls._sampling_suffix}_{frames.shape[2]}x{frames.shape[1]}"
        return frames, cls.create_hf_metadata(source=source, valid_frame_indices=indices, video_backend=name)
