"""Log-mel features, on one core."""

import ctypes
from pathlib import Path

import numpy as np
import pipelines
import torch
from measure import BUILD, in_turns, on_cores, repeated, seconds_of, settle
from report import Comparison, Rows

import shmtensor


def kernel() -> Comparison:
    samples = np.random.default_rng(0).uniform(-0.3, 0.3, 20 * pipelines.RATE).astype(np.float32)
    features = np.empty((128, 2000), np.float32)
    library = ctypes.CDLL(str(BUILD / "lib" / "libbench-log-mel.so"))
    window, bank = (
        torch.hann_window(400),
        torch.from_numpy(pipelines.extractor().mel_filters).float().T.contiguous(),
    )

    def ours() -> None:
        library.log_mel(samples.ctypes, ctypes.c_size_t(len(samples)), features.ctypes)

    def theirs() -> torch.Tensor:
        spectrum = torch.stft(torch.from_numpy(samples), 400, 160, window=window, return_complex=True)[:, :-1]
        levels = (bank @ (spectrum.real.square() + spectrum.imag.square())).clamp_(min=1e-10).log10_()
        return levels.clamp_(min=levels.max() - 8).add_(4).div_(4)

    times = in_turns(5, {"ours": repeated(200, ours), "theirs": repeated(40, theirs)})
    # With no padding, torch reflects the right edge, which the last frame sees.
    np.testing.assert_allclose(features[:, :-1], theirs()[:, :-1], atol=1e-4)
    return Comparison(
        "log-mel of 20 s in memory", times["ours"], "torch.stft and a product", times["theirs"], 8
    )


def through_daemon(clip: Path) -> Comparison:
    with shmtensor.Daemon(workers=1) as daemon, shmtensor.Client(daemon.socket) as client:

        def request() -> shmtensor.Object:
            return client.audio(clip, "qwen2.5-omni", channel=0, dtype="float16")

        def uncached() -> float:
            client.remove(request().key)
            return seconds_of(request)

        np.testing.assert_allclose(
            request()["input_features"].numpy(), pipelines.audio_features(clip), atol=1.1e-3
        )
        theirs = repeated(3, lambda: pipelines.audio_features(clip))
        times = in_turns(5, {"ours": lambda: [uncached() for _ in range(100)], "theirs": theirs})
    work = "20 s four-channel WAV to float16, through the daemon"
    return Comparison(work, times["ours"], "soundfile and transformers", times["theirs"], 250)


def audio(scratch: Path) -> Rows:
    clip = pipelines.write_clip(scratch / "clip.wav")
    settle()
    with on_cores(1):
        yield kernel()
        yield through_daemon(clip)
