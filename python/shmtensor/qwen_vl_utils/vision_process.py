"""The names of qwen_vl_utils.vision_process 0.0.14, and the rules by which it sizes and samples.

Frameworks replace these settings and functions, so each is looked up here whenever it is used.
qwen_omni_utils has a second instance of this module.
"""

import functools
import importlib.util
import logging
import math
import os
from typing import Any

import torch
from PIL import Image

from .._qwen import back_ends as _back_ends
from .._qwen import images as _images
from .._qwen import videos as _videos
from .._qwen.fallback import link
from .._qwen.messages import Conversations, Element, elements_of, images_in
from ..transformers._fallback import side_by_side

SPATIAL_MERGE_SIZE = 2  # patches on the side of a token
MAX_RATIO = 200
IMAGE_MIN_TOKEN_NUM, IMAGE_MAX_TOKEN_NUM = 4, 16384
VIDEO_MIN_TOKEN_NUM, VIDEO_MAX_TOKEN_NUM = 128, 768  # of a frame
MODEL_SEQ_LEN = int(float(os.environ.get("MODEL_SEQ_LEN", 128000)))  # a video gets nine tenths of it

FPS = 2.0
FPS_MIN_FRAMES, FPS_MAX_FRAMES = 4, 768
FRAME_FACTOR = 2  # frames in a token
MAX_NUM_WORKERS_FETCH_VIDEO = 8  # threads for a list of frames
FORCE_QWENVL_VIDEO_READER = os.environ.get("FORCE_QWENVL_VIDEO_READER")

logger = logging.getLogger(__name__)
to_rgb = _images.to_rgb


def process_vision_info(
    conversations: Conversations,
    return_video_kwargs: bool = False,
    return_video_metadata: bool = False,
    image_patch_size: int = 14,
) -> tuple[Any, ...]:
    """The images and the videos of one conversation or of several, and on request the processor's keywords.

    Either list is None if it would be empty.
    """

    def is_image(element: Element) -> bool:
        return "image" in element or "image_url" in element

    def fetch(element: Element) -> Any:
        if is_image(element):
            return fetch_image(element, image_patch_size=image_patch_size)
        if "video" not in element:
            raise ValueError(
                f'an element of type {element.get("type")!r} lacks "image", "image_url" or "video"'
            )
        wanted = {"return_video_sample_fps": True, "return_video_metadata": return_video_metadata}
        return fetch_video(element, image_patch_size=image_patch_size, **wanted)

    elements = extract_vision_info(conversations)
    _images.load_repeated(source for element in elements for source in images_in(element))
    fetched = list(zip(map(is_image, elements), side_by_side(fetch, elements), strict=True))
    images = [result for of_image, result in fetched if of_image]
    videos = [result for of_image, result in fetched if not of_image]
    keywords: dict[str, Any] = {"do_sample_frames": False}
    if not return_video_metadata:
        keywords["fps"] = [rate for _, rate in videos]
    media = images or None, [video for video, _ in videos] or None
    return (*media, keywords) if return_video_kwargs else media


def extract_vision_info(conversations: Conversations) -> list[Element]:
    """The elements that are images or videos, in their order."""
    kinds = ("image", "image_url", "video")
    return [
        element
        for element in elements_of(conversations)
        if any(kind in element for kind in kinds) or element.get("type") in kinds
    ]


def fetch_image(ele: Element, image_patch_size: int = 14) -> Image.Image:
    """In RGB, with sides that are whole tokens. The EXIF orientation is not applied."""
    side = int(image_patch_size * SPATIAL_MERGE_SIZE)

    def size_for(height: int, width: int) -> tuple[int, int]:
        least = ele.get("min_pixels", IMAGE_MIN_TOKEN_NUM * side**2)
        return _size_of(ele, height, width, side, least, ele.get("max_pixels", IMAGE_MAX_TOKEN_NUM * side**2))

    return _images.fetch(ele["image" if "image" in ele else "image_url"], size_for, to_rgb)


def fetch_video(
    ele: Element,
    image_patch_size: int = 14,
    return_video_sample_fps: bool = False,
    return_video_metadata: bool = False,
) -> Any:
    """float32 [n, 3, H, W] from 0 to 255. On request (that, its metadata), and then (that, its rate)."""
    side = image_patch_size * SPATIAL_MERGE_SIZE

    def size_for(count: int, height: int, width: int) -> tuple[int, int]:
        least = ele.get("min_pixels", VIDEO_MIN_TOKEN_NUM * side**2)
        share = ele.get("total_pixels", MODEL_SEQ_LEN * side**2 * 0.9) / count * FRAME_FACTOR
        ceiling = max(min(VIDEO_MAX_TOKEN_NUM * side**2, share), int(least * 1.05))
        most = ele.get("max_pixels", ceiling)
        if most > ceiling:
            logger.warning("max_pixels is %s, but a frame of this video gets at most %s", most, ceiling)
        return _size_of(ele, height, width, side, least, min(most, ceiling))

    if isinstance(ele["video"], str):
        frames, metadata, rate = _videos.prepare(lambda: _read_video(ele), size_for)
    else:
        images = _fetch_frames(ele, side)
        frames = _videos.join(images, size_for(len(images), images[0].height, images[0].width))
        rate = ele.get("sample_fps", 2.0)
        source_rate, indices = ele.get("raw_fps", rate), list(range(len(images)))
        total = len(images) / rate * source_rate
        metadata = {"fps": source_rate, "frames_indices": indices, "total_num_frames": total}
    video = (frames, metadata) if return_video_metadata else frames
    return (video, rate) if return_video_sample_fps else video


def smart_resize(
    height: int, width: int, factor: int, min_pixels: float | None = None, max_pixels: float | None = None
) -> tuple[int, int]:
    """The nearest height and width that are multiples of `factor`, scaled to an area within the bounds."""
    least = IMAGE_MIN_TOKEN_NUM * factor**2 if min_pixels is None else min_pixels
    most = IMAGE_MAX_TOKEN_NUM * factor**2 if max_pixels is None else max_pixels
    assert most >= least, f"max_pixels ({most}) is less than min_pixels ({least})"
    if max(height, width) / min(height, width) > MAX_RATIO:
        raise ValueError(f"{width}x{height} has an aspect ratio over {MAX_RATIO} (crop or pad it)")
    rows, columns = (max(round_by_factor(side, factor), factor) for side in (height, width))
    if rows * columns > most:
        shrink = math.sqrt(height * width / most)
        return floor_by_factor(height / shrink, factor), floor_by_factor(width / shrink, factor)
    if rows * columns < least:
        grow = math.sqrt(least / (height * width))
        return ceil_by_factor(height * grow, factor), ceil_by_factor(width * grow, factor)
    return rows, columns


def smart_nframes(ele: Element, total_frames: int, video_fps: float) -> int:
    """How many frames to take: by "nframes", or else by "fps" within "min_frames" and "max_frames"."""
    assert "fps" not in ele or "nframes" not in ele, 'a video takes "fps" or "nframes", and not both'
    if "nframes" in ele:
        count = round_by_factor(ele["nframes"], FRAME_FACTOR)
    else:
        fewest = ceil_by_factor(ele.get("min_frames", FPS_MIN_FRAMES), FRAME_FACTOR)
        most = floor_by_factor(ele.get("max_frames", min(FPS_MAX_FRAMES, total_frames)), FRAME_FACTOR)
        at_rate = total_frames / video_fps * ele.get("fps", FPS)
        count = floor_by_factor(min(max(at_rate, fewest), most, total_frames), FRAME_FACTOR)
    if not FRAME_FACTOR <= count <= total_frames:
        raise ValueError(f"nframes comes to {count}, and must be from {FRAME_FACTOR} to {total_frames}")
    return count


def calculate_video_frame_range(ele: Element, total_frames: int, video_fps: float) -> tuple[int, int, int]:
    """The first and the last frame from "video_start" to "video_end", and how many frames those are."""
    if video_fps <= 0 or total_frames <= 0:
        raise ValueError(f"a video cannot have {total_frames} frames at {video_fps} a second")
    start, end, duration = ele.get("video_start"), ele.get("video_end"), total_frames / video_fps
    first, last = 0, total_frames - 1
    if start is not None:
        first = math.ceil(min(max(start, 0), duration) * video_fps)
    if end is not None:
        last = min(math.floor(min(max(end, 0), duration) * video_fps), last)
    if first >= last and (start, end) != (None, None):
        raise ValueError(f"from {start} s to {end} s, this video of {duration:.2f} s has under two frames")
    return first, last, last - first + 1


def round_by_factor(number: float, factor: int) -> int:
    return factor * round(number / factor)


def ceil_by_factor(number: float, factor: int) -> int:
    return factor * math.ceil(number / factor)


def floor_by_factor(number: float, factor: int) -> int:
    return factor * math.floor(number / factor)


def is_torchcodec_available() -> bool:
    return importlib.util.find_spec("torchcodec") is not None


def is_decord_available() -> bool:
    return importlib.util.find_spec("decord") is not None


@functools.lru_cache(maxsize=1)
def get_video_reader_backend() -> str:
    """The library whose frames are given."""
    if FORCE_QWENVL_VIDEO_READER is not None:
        return FORCE_QWENVL_VIDEO_READER
    return "torchcodec" if is_torchcodec_available() else "decord" if is_decord_available() else "torchvision"


def _size_of(ele: Element, height: int, width: int, side: int, least: float, most: float) -> tuple[int, int]:
    if "resized_height" in ele and "resized_width" in ele:
        return smart_resize(ele["resized_height"], ele["resized_width"], factor=side)
    return smart_resize(height, width, factor=side, min_pixels=least, max_pixels=most)


def _fetch_frames(ele: Element, side: int) -> list[Image.Image]:
    frames = ele["video"]
    assert isinstance(frames, list | tuple), f"a video is a str or a list, not a {type(frames).__name__}"
    if not frames:
        raise ValueError("a video's list of images is empty")
    options = {name: value for name, value in ele.items() if name not in ("type", "video")}
    _images.load_repeated(frames)
    # The original gives a token's side for a patch's, so each image first goes to multiples of two tokens.
    images = side_by_side(
        lambda frame: fetch_image({"image": frame, **options}, side), frames, MAX_NUM_WORKERS_FETCH_VIDEO
    )
    return images + images[-1:] * (-len(images) % FRAME_FACTOR)


def _read_video(ele: Element) -> _videos.Reading:
    name = get_video_reader_backend()
    try:
        return VIDEO_READER_BACKENDS[name](ele)
    except Exception as error:
        if name == "torchvision" or not _back_ends.has_torchvision_reader():
            raise
        logger.warning("torchvision reads a video on which %s has failed: %s", name, error)
    return VIDEO_READER_BACKENDS["torchvision"](ele)


def _choose(
    ele: Element, name: str, frames: int, fps: float, is_cut: bool = False
) -> tuple[dict[str, Any], float]:
    first, last, total = (0, frames - 1, frames) if is_cut else calculate_video_frame_range(ele, frames, fps)
    count = smart_nframes(ele, total_frames=total, video_fps=fps)
    indices = torch.linspace(first, last, count).round().long().tolist()
    metadata = {"fps": fps, "frames_indices": indices, "total_num_frames": total, "video_backend": name}
    return metadata, count / total * fps


def _read_video_torchcodec(ele: Element) -> _videos.Reading:
    return _videos.read(ele["video"], _back_ends.Torchcodec, functools.partial(_choose, ele, "torchcodec"))


def _read_video_decord(ele: Element) -> _videos.Reading:
    return _videos.read(ele["video"], _back_ends.Decord, functools.partial(_choose, ele, "decord"))


def _read_video_torchvision(ele: Element) -> _videos.Reading:
    if not _back_ends.has_torchvision_reader():
        return _videos.read(ele["video"], None, functools.partial(_choose, ele, "shmtensor"))
    link.warn("torchvision's frames are not reproduced (install torchcodec or decord)")
    _videos.wait_for_turn()
    frames, fps = _back_ends.read_by_torchvision(
        ele["video"], ele.get("video_start", 0.0), ele.get("video_end")
    )
    metadata, rate = _choose(ele, "torchvision", len(frames), fps, is_cut=True)
    metadata["frames_indices"] = torch.tensor(metadata["frames_indices"])
    return frames[metadata["frames_indices"]], metadata, rate


VIDEO_READER_BACKENDS = {
    "torchcodec": _read_video_torchcodec,
    "decord": _read_video_decord,
    "torchvision": _read_video_torchvision,
}
