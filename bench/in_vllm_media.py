"""Images and video inside vLLM, which is imported late: in_vllm_media.py PHOTO VIDEO RESULTS."""

import asyncio
import contextlib
import itertools
import json
import pickle
import sys
import tempfile
import threading
import time
import urllib.request
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from measure import Clock, cpu_seconds, in_turns, on_cores, seconds_of, workers_of
from report import Comparison, Rows, Samples

import shmtensor
from servers import chats, engines, environment

STOCK = "stock vLLM"
PHOTO_PIXELS = 1280 * 28 * 28  # 1 MP, which Qwen2.5-VL's authors suggest
FRAME_PIXELS = 768 * 28 * 28  # as in its own settings
SECONDS_BETWEEN_PHOTOS = 1.0
numbers = itertools.count()


def cpu_clock(daemon: shmtensor.Daemon) -> Clock:
    return lambda: time.process_time() + sum(map(cpu_seconds, [daemon.pid, *workers_of(daemon.pid)]))


@contextlib.contextmanager
def running_daemon(workers: int | None = None) -> Iterator[shmtensor.Daemon]:
    """As after some time in use: its pool is full, so each new result evicts an old one."""
    with shmtensor.Daemon("256M", workers=workers) as daemon, shmtensor.Client(daemon) as client:
        for number in range(40):
            client.put(f"old/{number}", np.zeros(8 << 20, np.uint8), evictable=True, ttl=None)
        yield daemon


def about_new_photo(photo: bytes) -> Any:
    comment = b"\xff\xfe\0\x0a" + next(numbers).to_bytes(8, "big")
    return chats.about("image", chats.data_url("image/jpeg", photo[:2] + comment + photo[2:]))


def about_new_video(video: bytes) -> Any:
    box = b"\0\0\0\x10free" + next(numbers).to_bytes(8, "big")
    return chats.about("video", chats.data_url("video/mp4", video + box))


def up_to_the_engine(model: str, daemon: shmtensor.Daemon, photo: bytes, video: bytes) -> Rows:
    """From a chat with data URLs to the engine's input, as a server does it, with vLLM's caches on."""
    from servers.renderers import Renderer

    renderers = {"stock": Renderer(model), "ours": Renderer(model, daemon.socket)}
    loop, clock = asyncio.new_event_loop(), cpu_clock(daemon)

    def in_both(rounds: int, new_chats: Callable[[], list[Any]]) -> dict[str, list[Samples]]:
        """The samples of each of the chats, which are sent one after another."""
        lengths: set[tuple[int, int]] = set()

        def send(renderer: Any, index: int, chat: Any) -> None:
            lengths.add((index, len(loop.run_until_complete(renderer.serve(chat))["prompt_token_ids"])))

        def one_round(renderer: Any) -> Samples:
            with renderer.chosen():
                return [seconds_of(lambda: send(renderer, *pair), clock) for pair in enumerate(new_chats())]  # noqa: B023

        ways = {name: lambda renderer=renderer: one_round(renderer) for name, renderer in renderers.items()}
        in_turns(1, ways)
        times, count = in_turns(rounds, ways), len(new_chats())
        assert len(lengths) == count, "the token counts differ"
        return {name: [samples[index::count] for index in range(count)] for name, samples in times.items()}

    def row(work: str, times: dict[str, list[Samples]], index: int, target: float) -> Comparison:
        work = f"{work} up to vLLM's engine, CPU time"
        return Comparison(work, times["ours"][index], STOCK, times["stock"][index], target)

    times = in_both(7, lambda: [about_new_photo(photo)] * 2)
    yield row("new 12 MP JPEG", times, 0, 2.5)
    yield row("repeated 12 MP JPEG", times, 1, 12)
    times = in_both(3, lambda: list(itertools.accumulate(about_new_photo(photo) for _ in range(5))))
    yield row("fifth turn of a chat with a photo in each", times, 4, 7)
    times = in_both(5, lambda: [about_new_video(video)] * 2)
    yield row("new 10 s 1080p video", times, 0, 1.8)
    yield row("repeated 10 s 1080p video", times, 1, 30)


def over_http(model: str, daemon: shmtensor.Daemon, photo: bytes, scratch: Path) -> Rows:
    plugged_in = {"VLLM_MEDIA_CONNECTOR": "shmtensor", "SHMTENSOR_SOCKET": daemon.socket}
    options = {
        "skip_mm_profiling": True,
        "distributed_executor_backend": "uni",
        "trust_request_mm_kwargs": True,
    }
    with (
        engines.serving(model, scratch / "stock.log", **options) as stock,
        engines.serving(model, scratch / "ours.log", plugged_in, **options) as ours,
    ):

        def compare(work: str, rounds: int, measure: Callable[[Any], Samples], target: float) -> Comparison:
            times = in_turns(rounds, {"stock": lambda: measure(stock), "ours": lambda: measure(ours)})
            return Comparison(work, times["ours"], STOCK, times["stock"], target)

        def own_cpu_time(server: Any) -> Samples:
            body = body_of(about_new_photo(photo))
            return [seconds_of(lambda: post(server, body), lambda: cpu_seconds(server.process.pid))]

        def slowest_text(server: Any) -> Samples:
            texts = [[{"role": "user", "content": f"Question {next(numbers)}"}] for _ in range(100)]
            with photos_arriving(server, photo):
                return [max(seconds_of(lambda: post(server, body)) for body in map(body_of, texts))]  # noqa: B023

        compare("warming up", 2, own_cpu_time, 0)
        yield compare("new 12 MP JPEG over HTTP, the API server's own CPU time", 7, own_cpu_time, 5)
        yield compare("slowest of 100 text requests while a photo arrives each second", 5, slowest_text, 1)
        assert not ours.counts("image")["fallback"]


def body_of(chat: Any, **more: Any) -> bytes:
    return json.dumps({"messages": chat, "temperature": 0, "max_tokens": 1, **more}).encode()


def post(server: Any, body: bytes) -> None:
    headers = {"Content-Type": "application/json"}
    request = urllib.request.Request(f"{server.url}/v1/chat/completions", body, headers)
    with urllib.request.urlopen(request, timeout=120) as reply:
        reply.read()


@contextlib.contextmanager
def photos_arriving(server: Any, photo: bytes) -> Iterator[None]:
    """They get few tokens, or texts would wait only for the engine, whose step takes long on a CPU."""
    small = {"size": {"shortest_edge": 3136, "longest_edge": 16 * 28 * 28}}
    bodies = [body_of(about_new_photo(photo), mm_processor_kwargs=small) for _ in range(30)]
    has_ended = threading.Event()

    def send() -> None:
        for body in bodies:
            due = time.monotonic() + SECONDS_BETWEEN_PHOTOS
            post(server, body)
            if has_ended.wait(due - time.monotonic()):
                return

    with ThreadPoolExecutor(1) as thread:
        sending = thread.submit(send)
        try:
            yield
        finally:
            has_ended.set()
        sending.result()


def qwen_in(folder: Path) -> str:
    from servers import tiny_models

    model: str = tiny_models.qwen_vl(folder, min_pixels=3136, max_pixels=FRAME_PIXELS)
    files = [folder / "processor_config.json", folder / "config.json"]
    processor, config = (json.loads(file.read_text()) for file in files)
    processor["image_processor"]["size"]["longest_edge"] = PHOTO_PIXELS
    # On a CPU, attention over a whole photo would hide all that the API server does.
    config["vision_config"]["fullatt_block_indexes"] = []
    for file, settings in zip(files, (processor, config), strict=True):
        file.write_text(json.dumps(settings))
    return model


def main(photo: Path, video: Path, results: Path) -> None:
    with tempfile.TemporaryDirectory(dir=results.parent) as folder:
        scratch = Path(folder)
        environment.prepare(scratch)
        model = qwen_in(scratch / "qwen")
        with on_cores(1), running_daemon(workers=1) as daemon:
            rows = list(up_to_the_engine(model, daemon, photo.read_bytes(), video.read_bytes()))
        with running_daemon() as daemon:
            rows += over_http(model, daemon, photo.read_bytes(), scratch)
    results.write_bytes(pickle.dumps(rows))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
