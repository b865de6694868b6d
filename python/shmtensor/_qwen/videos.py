"""A video's frames at a size.

Frameworks put functions of their own around a reader, which gives frames in the source's size. So under
prepare() a reader gives a tensor with no pixels yet, and the daemon decodes and resizes in one request.
"""

import contextlib
import contextvars
import io
import os
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from .. import _torch_memory
from .._pil import array_of
from ..transformers._fallback import NotReproduced
from ..transformers._lazy import lazy_tensor, source_of
from ..transformers._pixel_sources import Resize, Source
from ..transformers._results import plain
from .back_ends import BackEnd
from .downloads import download_for_daemon, is_url
from .fallback import link
from .images import Size

Reading = tuple[torch.Tensor, dict[str, Any], float]  # uint8 frames, their metadata, and their rate
# From a video's number of frames and rate to the chosen frames' metadata and rate.
Choice = Callable[[int, float], tuple[dict[str, Any], float]]

# What is held until prepare() ends: the videos' files, and this process's turn to decode.
_held: contextvars.ContextVar[contextlib.ExitStack] = contextvars.ContextVar("held")
_may_put_off = contextvars.ContextVar("may_put_off", default=False)


class _Turn:
    """Frames in the source's size can take gigabytes, so this process decodes one video at a time."""

    def __init__(self) -> None:
        self.reset()
        os.register_at_fork(after_in_child=self.reset)

    def reset(self) -> None:
        self.lock = threading.RLock()


_turn = _Turn()


class _Frames(Source):
    def __init__(self, file: Any, indices: list[int], about: dict[str, Any], video: BackEnd | None) -> None:
        super().__init__((len(indices), 3, about["height"], about["width"]))
        self._file, self._indices, self._video = file, list(indices), video

    def in_floats(self, size: Size) -> torch.Tensor:
        return _floats_of(self._request(size))

    def fetch(self, resizes: list[Resize]) -> list[Any]:
        """For a function around the reader that looks at the frames."""

        def by_daemon() -> Any:
            return self._request(self.own_size[:2], channels_last=True)

        def here() -> Any:
            assert self._video is not None
            wait_for_turn()
            return self._video.decode(self._indices).permute(0, 2, 3, 1).contiguous().numpy()

        frames = by_daemon() if self._video is None else link.or_here(by_daemon, here)
        return [frames if each == self.own_size else each.by_torch(frames) for each in resizes]

    def _request(self, size: Size, **options: Any) -> Any:
        options |= {"indices": self._indices, "size": "source" if size == self.shape[2:] else size}
        with link.client().video(self._file, "frame-cache", **options) as result:
            if result.meta["warnings"] and self._video is not None:
                raise NotReproduced("the back end has its own way to decode a damaged video")
            return result["frame_tensor"].numpy(copy=False)


def prepare(read: Callable[[], Reading], size_for: Callable[[int, int, int], Size]) -> Reading:
    """What `read` gives, with the frames resized and as floats. `size_for` takes their number and size."""

    def finished(may_put_off: bool) -> Reading:
        with contextlib.ExitStack() as held:
            held.callback(_held.reset, _held.set(held))
            held.callback(_may_put_off.reset, _may_put_off.set(may_put_off))
            frames, metadata, rate = read()
            size = size_for(frames.shape[0], *frames.shape[2:])
            if not isinstance(source := source_of(frames), _Frames):
                return _resized_here(plain(frames), size), metadata, rate
            # Reading again lets the reader see the back end's errors, and perhaps try another.
            return link.or_here(lambda: (source.in_floats(size), metadata, rate), lambda: finished(False))

    return finished(True)


def read(source: Any, back_end: type[BackEnd] | None, choose: Choice) -> Reading:
    """Nothing but the back end's own errors is raised. With no back end, only the daemon can read it."""

    def by_daemon() -> Reading:
        client = link.client()
        given = io.BytesIO(download_for_daemon(source)) if is_url(source) else source
        file = _for_daemon(given)
        about = client.probe(file, kind="video")
        video = back_end(_rewound(given)) if back_end else None
        if video and (kind := video.own_way(about)):
            raise NotReproduced(f"{type(video).__name__.lower()} has its own way to decode {kind}")
        metadata, rate = (
            choose(video.frames, video.fps) if video else choose(about["frames"], about["fps"] or 0)
        )
        frames = _Frames(file, metadata["frames_indices"], about, video)
        return lazy_tensor(frames, channels_last=True), metadata, rate

    def here() -> Reading:
        assert back_end is not None
        wait_for_turn()
        video = back_end(_rewound(source))
        metadata, rate = choose(video.frames, video.fps)
        return video.decode(metadata["frames_indices"]), metadata, rate

    if back_end is None:
        return by_daemon() if _may_put_off.get() else plain(by_daemon())
    return link.or_here(by_daemon, here) if _may_put_off.get() else here()


def wait_for_turn() -> None:
    if (held := _held.get(None)) is not None:
        held.enter_context(_turn.lock)


def join(images: Sequence[Any], size: Size) -> torch.Tensor:
    """RGB images as resized frames, in floats."""
    if len({image.size for image in images}) > 1:
        sizes = sorted({image.size for image in images})
        raise RuntimeError(f"a video's images must come to one size, and these come to {sizes}")
    arrays = [array_of(image) for image in images]

    def here() -> torch.Tensor:
        return _resized_here(torch.from_numpy(np.stack(arrays)).permute(0, 3, 1, 2), size)

    def by_daemon() -> torch.Tensor:
        with link.client().video(arrays, "frame-cache", indices=range(len(arrays)), size=size) as result:
            return _floats_of(result["frame_tensor"].numpy(copy=False))

    return here() if size == arrays[0].shape[:2] else link.or_here(by_daemon, here)


def _rewound(source: Any) -> Any:
    if isinstance(source, io.BytesIO):
        source.seek(0)
    return source


def _for_daemon(source: Any) -> Any:
    """A path is opened now, since whoever has called the reader may delete the file afterwards."""
    if isinstance(source, io.BytesIO):
        return source.getvalue()
    if isinstance(source, str) and os.path.isfile(path := source.removeprefix("file://")):
        held = _held.get(None)
        return path if held is None else held.enter_context(open(path, "rb"))
    raise NotReproduced("a video is neither a file nor at an http(s) URL")


def _floats_of(frames: Any) -> torch.Tensor:
    floats = torch.empty(frames.shape, dtype=torch.float32, device="cpu")
    _torch_memory.back(floats)
    # Not by torch, whose threads would spin, nor into numpy(), after which the memory cannot be used again.
    np.copyto(np.from_dlpack(floats), frames)
    return floats


def _resized_here(frames: torch.Tensor, size: Size) -> torch.Tensor:
    """As torchvision's first `resize` does it."""
    wait_for_turn()
    floats = frames.float()
    if tuple(size) == frames.shape[2:]:
        return floats
    resized = torch.nn.functional.interpolate(floats, size, mode="bicubic", antialias=True)
    return resized.clamp_(0, 255).round_() if frames.dtype == torch.uint8 else resized
