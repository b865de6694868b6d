"""Sound inside vLLM, which is imported late: in_vllm_sound.py RESULTS."""

import asyncio
import itertools
import pickle
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from measure import cpu_seconds, in_turns, on_cores, seconds_of, workers_of
from report import Comparison, Rows, Samples

import shmtensor
from audio.sounds import speech
from servers import chats, environment
from support.ffmpeg import ffmpeg

SECONDS, ROUNDS = 20, 9
TARGETS = {"wav": 3, "flac": 1.7}
LAYOUTS = {"mono": 1, "stereo": 2}


def new_clips(scratch: Path, suffix: str, channels: int) -> list[bytes]:
    """Speech at 44.1 kHz over a little noise. vLLM hashes the samples, so those have to differ."""
    spoken, clips = speech(scratch / "speech.wav"), []
    for seed in range(ROUNDS + 2):
        hiss = [f"anoisesrc=r=44100:a=0.01:c=pink:seed={2 * seed + side}" for side in (0, 1)]
        voice = "[0]aresample=44100,pan=stereo|c0=c0|c1=c0"
        graph = f"{hiss[0]}[l];{hiss[1]}[r];[l][r]join[n];{voice}[s];[s][n]amix"
        path = scratch / f"clip.{suffix}"
        output = ["-t", SECONDS, "-ac", channels, "-sample_fmt", "s16", path]
        ffmpeg("-stream_loop", -1, "-i", spoken, "-filter_complex", graph, *output)
        clips.append(path.read_bytes())
    return clips


def fill(daemon: shmtensor.Daemon) -> None:
    """As a server's pool soon is. Else the daemon would be getting new pages ready during vLLM's turn."""
    with shmtensor.Client(daemon) as client:
        for level in range(32):
            client.audio(np.full(300_000, level, np.int16), "waveform", rate=16000).release()


def up_to_the_engine(daemon: shmtensor.Daemon, scratch: Path) -> Rows:
    """From a chat with a data URL to the engine's input, as a server does it, with vLLM's caches on."""
    from servers import sound_models
    from servers.renderers import Renderer

    model, loop = sound_models.qwen_audio(scratch / "qwen"), asyncio.new_event_loop()
    renderers = {"stock": Renderer(model), "ours": Renderer(model, daemon.socket)}

    def clock() -> float:
        return time.process_time() + sum(map(cpu_seconds, [daemon.pid, *workers_of(daemon.pid)]))

    def sender(renderer: Any, clips: list[bytes]) -> Callable[[], Samples]:
        unsent = iter(clips)
        renderer.inner.clear_mm_cache()  # to stock vLLM a FLAC is the WAV that had its samples

        def new_and_again() -> Samples:
            chat = chats.about_sounds(next(unsent))
            with renderer.chosen():
                return [
                    seconds_of(lambda: loop.run_until_complete(renderer.serve(chat)), clock) for _ in range(2)
                ]

        return new_and_again

    for (suffix, target), (layout, channels) in itertools.product(TARGETS.items(), LAYOUTS.items()):
        clips = new_clips(scratch, suffix, channels)
        ways = {name: sender(renderer, clips) for name, renderer in renderers.items()}
        in_turns(2, ways)
        times = in_turns(ROUNDS, ways)
        for turn, which in enumerate(["new", "repeated"]):
            work = f"{which} 20 s of 44.1 kHz {layout} {suffix.upper()} up to vLLM's engine, CPU time"
            ours, theirs = times["ours"][turn::2], times["stock"][turn::2]
            yield Comparison(work, ours, "stock vLLM", theirs, target if which == "new" else None)


def main(results: Path) -> None:
    with tempfile.TemporaryDirectory(dir=results.parent) as folder:
        environment.prepare(Path(folder))
        with on_cores(1), shmtensor.Daemon("32M", workers=1) as daemon:
            fill(daemon)
            rows = list(up_to_the_engine(daemon, Path(folder)))
    results.write_bytes(pickle.dumps(rows))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
