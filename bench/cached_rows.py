"""Hits of cached functions, beside computing again and beside joblib's cache on disk, in CPU time."""

import functools
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import torch
from measure import cpu_seconds, in_turns, repeated
from report import Comparison, Rows
from transformers import AutoTokenizer, T5EncoderModel

import shmtensor

MODEL = "google-t5/t5-small"
PROMPT = "a red fox in the snow, seen from afar at dusk, with a lighthouse and two boats behind it " * 3


def latents(name: str, rows: int) -> Any:
    return np.full((rows, 1024), len(name), np.float32)


def cached(scratch: Path) -> Rows:
    torch.set_num_threads(1)
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    encoder = T5EncoderModel.from_pretrained(MODEL).eval().requires_grad_(False)

    def encode(prompt: str) -> Any:
        return encoder(**tokenizer(prompt, return_tensors="pt")).last_hidden_state

    disk = scratch / "cached"
    with shmtensor.Daemon(disk=disk, disk_capacity="1G") as daemon, shmtensor.Client(daemon) as client:

        def cpu() -> float:
            return time.process_time() + cpu_seconds(daemon.pid)

        def beside(work: str, ours: Callable[[], Any], peer: str, theirs: Callable[[], Any]) -> Comparison:
            assert np.array_equal(ours(), theirs()) and np.array_equal(ours(), theirs())
            times = in_turns(5, {"ours": repeated(20, ours, cpu), "theirs": repeated(20, theirs, cpu)})
            return Comparison(f"{work}, CPU time", times["ours"], peer, times["theirs"], 1)

        kept = shmtensor.cached(encode, version=MODEL, client=client)
        work = f"T5-small's states for {len(tokenizer(PROMPT).input_ids)} tokens"
        yield beside(f"{work} again", lambda: kept(PROMPT), "encoding again", lambda: encode(PROMPT))

        def from_disk() -> Any:
            client.remove(key)
            return kept(PROMPT)

        (key,) = client.list("cached/")
        while not any(disk.glob("??/*.safetensors")):
            time.sleep(0.01)
        yield beside(f"{work} from disk", from_disk, "encoding again", lambda: encode(PROMPT))

        ours = shmtensor.cached(latents, client=client)
        theirs = joblib.Memory(scratch / "joblib", verbose=0).cache(latents)
        for size, rows in [("4 KiB", 1), ("4 MiB", 1024)]:
            yield beside(
                f"a cached function's {size} again",
                functools.partial(ours, "a", rows),
                "joblib.Memory",
                functools.partial(theirs, "a", rows),
            )
