"""Video: the daemon decodes the frames that the model's own loader chooses."""

import copy
import functools
from typing import Any, ClassVar

from vllm.multimodal import video_decoders
from vllm.multimodal.media import MediaWithBytes, VideoMediaIO
from vllm.multimodal.video import VideoBackend
from vllm.multimodal.video_decoders import (
    VideoSourceMetadata,
    VideoTargetMetadata,
    check_frame_pixel_limit,
    resolve_video_backend_kwargs,
)

from .._errors import BadMedia, Error
from .._serving.metrics import Outcome
from ..transformers._served import worst_of
from ..transformers._unread import UnreadVideo
from ..transformers._wrapper import wrap_with
from . import _private
from ._frames import UnreadArray, UnreadFrames
from ._medium import Call, Medium
from ._passes import off_thread

_BACKEND = "shmtensor"


class Videos(Medium):
    modality = "video"
    parts = ("video_processor",)

    def reader(self, media_io: Any) -> Any:
        if not isinstance(media_io, VideoMediaIO):
            return media_io
        loader: Any = type(media_io.video_loader)
        if not issubclass(loader, VideoBackend):
            self.link.report_once(f"the loader {loader.__name__} does its own decoding")
            return media_io
        ours = copy.copy(media_io)
        ours.load_bytes = functools.partial(self._read, media_io)
        return ours

    def call(self, part: Any, method: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        """The daemon's errors are raised, so that vLLM's own decoder reads the file."""
        call = Call(part, method, arguments, keywords)
        videos = [leaf for leaf in call.leaves() if hasattr(leaf, "shape")]
        if (
            not videos
            or not all(type(video) is UnreadFrames for video in videos)
            or not hasattr(part, "backend")
        ):
            for video in videos:
                if type(video) is UnreadFrames:
                    video.foresee()
            return call.mapped(_pixels_of).on(part)
        key = (tuple(map(id, videos)), call.described())
        prepare = functools.partial(self._prepare, videos)
        return call.finish(*off_thread(key, lambda: call.apart(prepare), Call.copy_of))

    def as_stock(self, item: Any) -> Any:
        frames = _frames_in(item)
        return item if frames is None else frames.as_stock()

    def note_failure(self, cause: Exception) -> None:
        super().note_failure(cause)
        if isinstance(cause, TypeError) and "Unread" in str(cause):
            self.defers = False  # this model needs true arrays, which the daemon then decodes at once

    def outcome_of(self, item: Any) -> Outcome | None:
        frames = _frames_in(item)
        if frames is not None:
            return worst_of(frames.outcomes)
        is_ours = _BACKEND in str(_video_in(item)[1].get("video_backend"))
        return "miss" if is_ours else super().outcome_of(item)

    def decode(self, frames: UnreadFrames) -> Any:
        """In the source's size, for whoever looks at the pixels."""
        daemon = self.reporting(frames.outcomes)
        options: dict[str, Any] = {"size": "source", "indices": frames.indices, "channels_last": True}
        with daemon.client.video(frames.content, "frame-cache", **options) as video:
            daemon.served(was_cached=False)
            return video["frame_tensor"].numpy(copy=False)

    def _prepare(self, videos: list[UnreadFrames], call: Call) -> Any:
        outcomes: set[Outcome] = set()
        result = call.mapped(_for_wrapper).on(wrap_with(call.part, self.reporting(outcomes)))
        for video in videos:
            video.outcomes |= outcomes
        return result

    def _read(self, media_io: Any, content: bytes) -> Any:
        reader = _Reader(media_io, content)
        loader: Any = type(media_io.video_loader)
        try:
            video = reader.load(_with_our_decoder(loader, self)())
            frames = _frames_in(video)
            if frames is not None and not self.defers:
                video.media = frames.read(), video.media[1]
        except Error as error:
            self.link.report(error)
            return reader.load(media_io.video_loader)
        if frames is not None:  # or the loader has read them, to repeat some, or has used another back end
            frames.as_stock = functools.partial(reader.load, media_io.video_loader)
        return video


class _Reader:
    """Stands for the request's budget, which pays once for the file however often that is read."""

    def __init__(self, media_io: Any, content: bytes) -> None:
        self._media_io, self._content = media_io, content
        self._paid = self._due = 0

    def load(self, loader: Any) -> Any:
        twin = copy.copy(self._media_io)
        twin.video_loader, twin.image_io = loader, copy.copy(twin.image_io)
        if twin.image_io.decoded_budget is not None:
            twin.image_io.decoded_budget = self
        self._due = 0
        return twin.load_bytes(self._content)

    def charge(self, decoded_bytes: int) -> None:
        self._due += decoded_bytes
        if self._due > self._paid:
            self._media_io.image_io.decoded_budget.charge(self._due - self._paid)
            self._paid = self._due


def _video_in(item: Any) -> tuple[Any, Any]:
    """The frames and the metadata, if a connector has read it."""
    return item.media if isinstance(item, MediaWithBytes) and isinstance(item.media, tuple) else (None, {})


def _frames_in(item: Any) -> UnreadFrames | None:
    frames, _ = _video_in(item)
    return frames if type(frames) is UnreadFrames else None


def _pixels_of(leaf: Any) -> Any:
    return leaf.read() if issubclass(type(leaf), UnreadArray) else leaf


def _for_wrapper(leaf: Any) -> Any:
    return UnreadVideo(leaf.content, leaf.indices, *leaf.shape[1:3]) if type(leaf) is UnreadFrames else leaf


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
        about = cls.videos.link.client().probe(data, kind="video", timeout=cls.videos.options.timeout)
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
        if hasattr(video_decoders, "charge_sampled_frames"):  # 0.33 charges only after decoding
            video_decoders.charge_sampled_frames(len(indices), about["width"], about["height"])
        # vLLM hashes the metadata with the file, and for some files our frames differ from its own.
        name = f"{_BACKEND}{_private.sampling_suffix(cls)}"
        metadata = cls.create_hf_metadata(source=source, valid_frame_indices=indices, video_backend=name)
        return UnreadFrames(data, indices, about["height"], about["width"], cls.videos.decode), metadata
