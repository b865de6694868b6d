"""Video: the daemon decodes the frames that the model's own loader chooses."""

import copy
import functools
from typing import Any, ClassVar

from vllm.multimodal.media import MediaWithBytes, VideoMediaIO
from vllm.multimodal.video import VideoBackend
from vllm.multimodal.video_decoders import (
    VideoSourceMetadata,
    VideoTargetMetadata,
    check_frame_pixel_limit,
    resolve_video_backend_kwargs,
)

from .._errors import BadMedia, Error
from . import _private
from ._frames import UnreadFrames
from ._medium import Medium
from ._metrics import Outcome


class Videos(Medium):
    modality = "video"
    parts = ("video_processor",)

    def reader(self, media_io: Any) -> Any:
        if not isinstance(media_io, VideoMediaIO):
            return media_io
        loader: Any = type(media_io.video_loader)
        if not issubclass(loader, VideoBackend):
            self.link.report(f"the loader {loader.__name__} does its own decoding")
            return media_io
        ours = copy.copy(media_io)
        ours.load_bytes = functools.partial(self._read, media_io)
        return ours

    def call(self, part: Any, method: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        return getattr(part, method)(*_with_frames(arguments), **_with_frames(keywords))

    def as_stock(self, item: Any) -> Any:
        frames = _frames_in(item)
        return item if frames is None else frames.as_stock()

    def outcome_of(self, item: Any) -> Outcome | None:
        frames = _frames_in(item)
        return super().outcome_of(item) if frames is None else frames.outcome

    def _read(self, media_io: Any, content: bytes) -> Any:
        ours = copy.copy(media_io)
        ours.video_loader = _with_our_decoder(type(media_io.video_loader), self)()
        try:
            video = ours.load_bytes(content)
            frames = _frames_in(video)
            if frames is None:
                return video
            if not self.defers:
                video.media = frames.read(), video.media[1]
        except Error as error:
            self.link.report(error)
            return media_io.load_bytes(content)
        charged = copy.copy(media_io)
        charged.image_io = copy.copy(media_io.image_io)
        charged.image_io.decoded_budget = None
        frames.as_stock = functools.partial(charged.load_bytes, content)
        return video


def _frames_in(item: Any) -> UnreadFrames | None:
    frames = item.media[0] if isinstance(item, MediaWithBytes) and isinstance(item.media, tuple) else None
    return frames if type(frames) is UnreadFrames else None


def _with_frames(value: Any) -> Any:
    if type(value) is dict:
        return {name: _with_frames(item) for name, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_with_frames, value))
    return value.read() if type(value) is UnreadFrames else value


@functools.cache
def _with_our_decoder(loader: type, videos: Videos) -> type:
    """The loader's load_bytes still runs, with its defaults. Its call of super() then comes to ours."""
    bases = (_Decoder,) if loader is VideoBackend else (loader, _Decoder)
    return type(loader.__name__, bases, {"videos": videos})


class _Decoder(VideoBackend):
    videos: ClassVar[Videos]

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
            return cls._choose(data, VideoTargetMetadata(num_frames, fps, max_duration), keywords)
        return super().load_bytes(
            data, num_frames, fps, max_duration, frame_recovery, backend=backend, **keywords
        )

    @classmethod
    def _choose(cls, data: bytes, target: Any, keywords: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        about = cls.videos.link.client().probe(data, timeout=cls.videos.options.timeout)
        if not about["frames"]:
            raise BadMedia("the file has no video")
        if about["warnings"]:  # vLLM has its own way with a damaged or untidy file
            raise BadMedia(about["warnings"][0])
        check_frame_pixel_limit(about["width"], about["height"])

        source = VideoSourceMetadata(about["frames"], about["fps"], about["frames"] / about["fps"])
        source = _private.source_for_sampling(cls, source)
        sampling, _ = resolve_video_backend_kwargs("opencv", keywords)
        chosen = cls.compute_frames_index_to_sample(source=source, target=target, **sampling)
        # As vLLM's decoder reads them: in order, and each once.
        indices = sorted({int(index) for index in chosen if 0 <= index < about["frames"]})
        decode = functools.partial(cls._decode, data, indices)
        # vLLM hashes the metadata with the file, and for some files our frames differ from its own.
        name = f"shmtensor{_private.sampling_suffix(cls)}"
        metadata = cls.create_hf_metadata(source=source, valid_frame_indices=indices, video_backend=name)
        return UnreadFrames(data, indices, about["height"], about["width"], decode), metadata

    @classmethod
    def _decode(cls, data: bytes, indices: list[int]) -> Any:
        client, timeout = cls.videos.link.client(), cls.videos.options.timeout
        with client.video(
            data, "frame-cache", size="source", indices=indices, channels_last=True, timeout=timeout
        ) as video:
            return video["frame_tensor"].numpy(copy=False)
