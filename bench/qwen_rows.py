"""The drop-ins for Qwen's utilities beside the originals, from a conversation to its media, in CPU time."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import clips
import numpy as np
import qwen_omni_utils
import qwen_vl_utils
from image_rows import photograph
from measure import in_turns, repeated, seconds_of, settle
from PIL import Image
from report import Comparison, Rows, Samples
from video_rows import Sampler, sampler

import shmtensor.qwen_omni_utils
import shmtensor.qwen_vl_utils

ORIGINAL = "the original"


def compare(
    ours: Sampler,
    work: str,
    calls: tuple[Callable[[], Any], Callable[[], Any]],
    rounds: int,
    tolerance: float,
    targets: tuple[float, float],
) -> Rows:
    """`calls` are the drop-in's and the original's, and `targets` are for a new medium and a repeated one."""
    drop_in, original = calls

    def new() -> Samples:
        for key in ours.client.list():
            ours.client.remove(key)
        return [seconds_of(drop_in, ours.cpu)]

    new()
    assert ours.client.list(), f"the daemon took no part in {work}"
    given, wanted = (np.asarray(call(), np.float32) for call in calls)
    assert given.shape == wanted.shape and np.abs(given - wanted).max() <= tolerance, (
        f"another result for {work}"
    )
    del given, wanted
    times = in_turns(
        rounds,
        {ORIGINAL: repeated(1, original, ours.cpu), "new": new, "again": repeated(1, drop_in, ours.cpu)},
    )
    yield Comparison(f"{work}, new, CPU time", times["new"], ORIGINAL, times[ORIGINAL], targets[0])
    yield Comparison(f"{work}, again, CPU time", times["again"], ORIGINAL, times[ORIGINAL], targets[1])


def vision(kind: str, source: Any, **options: Any) -> tuple[Callable[[], Any], Callable[[], Any]]:
    chat = [{"role": "user", "content": [{"type": kind, kind: source, **options}]}]
    return (
        lambda: shmtensor.qwen_vl_utils.process_vision_info(chat)[kind == "video"][0],
        lambda: qwen_vl_utils.process_vision_info(chat)[kind == "video"][0],
    )


def sound(path: Path) -> tuple[Callable[[], Any], Callable[[], Any]]:
    chat = [{"role": "user", "content": [{"type": "video", "video": str(path)}]}]
    return (
        lambda: shmtensor.qwen_omni_utils.process_audio_info(chat, True),
        lambda: qwen_omni_utils.process_audio_info(chat, True),
    )


def qwen(scratch: Path) -> Rows:
    photo, small = photograph(scratch / "12mp.jpg", 4000, 3000), photograph(scratch / "1080p.jpg", 1920, 1080)
    video, film = clips.clip(scratch, "H.264", 720, 8), scratch / "film.mp4"
    clips.ffmpeg(
        "-i", video, "-f", "lavfi", "-i", "anoisesrc=r=48000:d=60:a=0.2", "-ac", 2, "-c:v", "copy", film
    )
    megapixel = {"max_pixels": 1280 * 28 * 28}
    settle()
    with sampler(1) as ours, mock.patch.dict(os.environ, SHMTENSOR_SOCKET=ours.client.socket):
        for work, calls, targets in [
            ("a 12 MP JPEG", vision("image", str(photo)), (3, 10)),
            ("a 12 MP JPEG to 1 MP", vision("image", str(photo), **megapixel), (3, 10)),
            ("a 1080p JPEG", vision("image", str(small)), (3, 10)),
            ("a 1080p PIL image", vision("image", Image.open(small).convert("RGB")), (1, 1)),
        ]:
            yield from compare(ours, f"{work} for Qwen", calls, 7, 0, targets)
        for back_end in ("torchcodec", "decord"):
            chosen = {"get_video_reader_backend": mock.Mock(return_value=back_end)}
            with (
                mock.patch.multiple(qwen_vl_utils.vision_process, **chosen),
                mock.patch.multiple(shmtensor.qwen_vl_utils.vision_process, **chosen),
            ):
                work = f"8 s of 720p for Qwen, as by {back_end}"
                yield from compare(ours, work, vision("video", str(video)), 3, 1, (1 / 0.65, 10))
        # The original's ffmpeg is a child process.
        own_cpu = ours.cpu
        with mock.patch.object(ours, "cpu", lambda: own_cpu() + sum(os.times()[2:4])):
            yield from compare(ours, "60 s of a video's sound for Qwen", sound(film), 5, 1e-6, (1, 10))
