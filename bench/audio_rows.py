"""Log-mel features, on one core."""

import ctypes
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pipelines
import torch
from measure import BUILD, in_turns, on_cores, repeated, seconds_of, settle
from report import Bound, Comparison, Rows

import shmtensor


def transform_of(samples: np.ndarray, features: np.ndarray) -> Callable[[], object]:
    library = ctypes.CDLL(str(BUILD / "lib" / "libbench-log-mel.so"))
    return lambda: library.log_mel(samples.ctypes, ctypes.c_size_t(len(samples)), features.ctypes)


def kernel() -> Comparison:
    samples = np.random.default_rng(0).uniform(-0.3, 0.3, 20 * pipelines.RATE).astype(np.float32)
    features = np.empty((128, 2000), np.float32)
    ours = transform_of(samples, features)

    def theirs() -> torch.Tensor:
        return pipelines.log_mel(samples)

    times = in_turns(5, {"ours": repeated(200, ours), "theirs": repeated(40, theirs)})
    # With no padding, torch reflects the right edge, which the last frame sees.
    np.testing.assert_allclose(features[:, :-1], theirs()[:, :-1], atol=1e-4)
    return Comparison(
        "log-mel of 20 s in memory", times["ours"], "torch.stft and a product", times["theirs"], 8
    )


def through_daemon(clip: Path) -> Rows:
    with shmtensor.Daemon(workers=1) as daemon, shmtensor.Client(daemon.socket) as client:

        def request() -> shmtensor.Object:
            return client.audio(clip, "qwen2.5-omni", channel=0, dtype="float16")

        def uncached() -> float:
            client.remove(request().key)
            return seconds_of(request)

        features = request()["input_features"].numpy()
        np.testing.assert_allclose(features, pipelines.padded_features(clip), atol=1.1e-3)
        # All but the last frame, as in kernel().
        np.testing.assert_allclose(features[:, :-1], pipelines.unpadded_features(clip)[:, :-1], atol=1.1e-3)
        times = in_turns(
            5,
            {
                "ours": lambda: [uncached() for _ in range(100)],
                "transform": repeated(
                    100, transform_of(pipelines.first_channel(clip).copy(), np.empty((128, 2000), np.float32))
                ),
                "unpadded": repeated(40, lambda: pipelines.unpadded_features(clip)),
                "padded": repeated(3, lambda: pipelines.padded_features(clip)),
            },
        )
    work = "20 s four-channel WAV to float16, through the daemon"
    share = float(np.median(times["ours"]) / np.median(times["transform"]))
    yield Bound(f"{work}, over its transform", share, 2, " times")
    yield Comparison(work, times["ours"], pipelines.UNPADDED, times["unpadded"])
    yield Comparison(work, times["ours"], pipelines.PADDED, times["padded"], 250)


def audio(scratch: Path) -> Rows:
    clip = pipelines.write_clip(scratch / "clip.wav")
    settle()
    with on_cores(1):
        yield kernel()
        yield from through_daemon(clip)
