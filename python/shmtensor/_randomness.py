"""Tells whether a call has drawn random numbers."""

import os
import random
import sys
import types
from typing import Any

import numpy as np

from . import _accelerators

# With these, code can have a generator that is seeded by the system.
SOURCES_OF_ENTROPY = frozenset(
    "Generator MT19937 PCG64 PCG64DXSM Philox Random RandomState SFC64 SeedSequence SystemRandom default_rng "  # noqa: SIM905
    "choice randbelow randbits secrets seed token_bytes token_hex urandom uuid4".split()
)


def random_state() -> object:
    """It differs after a call that drew from Python's, NumPy's or torch's own generators."""
    _, words, *rest = np.random.get_state()
    torch = sys.modules.get("torch")
    of_torch = [torch.get_rng_state(), *_accelerators.random_states()] if torch else []
    return (
        random.getstate(),
        np.asarray(words).tobytes(),
        rest,
        [state.numpy().tobytes() for state in of_torch],
    )


class EntropyWatch:
    """Sees this thread seed a generator from the system, which leaves no other trace. It slows Python."""

    def __init__(self) -> None:
        self.has_seen = False

    def __enter__(self) -> None:
        self._outer = sys.getprofile()
        if self._outer is None or isinstance(self._outer, EntropyWatch):
            sys.setprofile(self)
        else:  # a profiler has the hook, so nothing can be ruled out
            self.has_seen = True

    def __exit__(self, *exception: object) -> None:
        if sys.getprofile() is self:
            sys.setprofile(self._outer)
        if isinstance(self._outer, EntropyWatch):
            self._outer.has_seen |= self.has_seen

    def __call__(self, frame: types.FrameType, event: str, called: Any) -> None:
        if event == "c_call" and (called is os.urandom or _is_unseeded(frame, called)):
            self.has_seen |= not _is_importing(frame)


def _is_unseeded(frame: types.FrameType, called: Any) -> bool:
    """random.Random.seed(None), or a torch.Generator's seed(), which takes no number."""
    if getattr(called, "__name__", "") != "seed":
        return False
    return frame.f_code is not random.Random.seed.__code__ or frame.f_locals["a"] is None


def _is_importing(frame: types.FrameType | None) -> bool:
    """Whether the cached function is importing a module, which may make a generator for its own use."""
    while frame is not None:
        if frame.f_globals.get("__name__") == "shmtensor._cached":
            return False
        if frame.f_code.co_filename.startswith("<frozen importlib"):
            return True
        frame = frame.f_back
    return False
