"""A request's sound, which is decoded and resampled only if vLLM's cache lacks it."""

import abc
import copy
import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from blake3 import blake3
from vllm import envs

from ..transformers._fallback import NotReproduced
from ._metrics import Outcome
from ._waveforms import Limits, Target, Waveforms

_MOST_REMEMBERED = 1 << 16
_charges: dict[str, int] = {}  # the decoded bytes of files that were read before, by their digest


class UnreadSound(abc.ABC):
    """It stands for vLLM's pair of samples and their rate, and can be unpacked as that."""

    pair: Any = None  # once it is fetched
    fetched_for: Target | None = None
    outcome: Outcome = "hit"

    @property
    @abc.abstractmethod
    def name(self) -> tuple[Any, ...]:
        """What vLLM hashes in place of the samples. No client's uuid, which is a text, has the same hash."""

    @abc.abstractmethod
    def as_stock(self) -> Any:
        """vLLM's own pair, or its error."""

    @abc.abstractmethod
    def suits(self, target: Target, mixes: bool) -> bool:
        """Whether the daemon has work to do for such a model. One that `mixes` takes the mean of channels."""

    @abc.abstractmethod
    def from_daemon(self, waveforms: Waveforms, target: Target) -> Any: ...

    def __iter__(self) -> Iterator[Any]:
        yield from self.as_stock()

    def __getitem__(self, index: int) -> Any:
        return self.as_stock()[index]


class SoundFile(UnreadSound):
    def __init__(self, source: bytes | Path, media_io: Any, decoder: str) -> None:
        self._source, self._media_io, self._decoder = source, media_io, decoder
        self._content = source if isinstance(source, bytes) else source.read_bytes()
        self._digest = str(blake3(self._content).hexdigest())
        self._stock: Any = None
        self.was_read_before = self._digest in _charges
        if self.was_read_before:  # it counts for the request's limit even if vLLM has cached it
            self._charge(_charges.get(self._digest, 0))

    @property
    def name(self) -> tuple[Any, ...]:
        return "file", self._digest, self._decoder

    def as_stock(self) -> Any:
        if self._stock is None:
            load = self._media_io.load_bytes if isinstance(self._source, bytes) else self._media_io.load_file
            self._stock, self.outcome = load(self._source), "fallback"
            self._drop_budget()
            self._remember(_charges.get(self._digest, self._stock[0].nbytes))
        return self._stock

    def suits(self, target: Target, mixes: bool) -> bool:
        return True

    def from_daemon(self, waveforms: Waveforms, target: Target) -> Any:
        limits = Limits(envs.VLLM_MAX_AUDIO_DECODE_DURATION_S, envs.VLLM_MAX_AUDIO_DECODE_BYTES)
        return waveforms.of_file(self._content, target, self._decoder, limits, self._admit)

    def _admit(self, decoded_bytes: int) -> None:
        self._remember(decoded_bytes)
        self._charge(decoded_bytes)

    def _remember(self, decoded_bytes: int) -> None:
        if len(_charges) >= _MOST_REMEMBERED:
            _charges.clear()
        _charges[self._digest] = decoded_bytes

    def _charge(self, decoded_bytes: int) -> None:
        if (budget := self._media_io.decoded_budget) is None:
            return
        try:
            budget.charge(decoded_bytes)
        except ValueError as error:
            raise NotReproduced(str(error)) from None
        self._drop_budget()

    def _drop_budget(self) -> None:
        """A request is charged once for the file, whoever reads it."""
        self._media_io = copy.copy(self._media_io)
        self._media_io.decoded_budget = None


class Recording(UnreadSound):
    """Samples that the caller has decoded."""

    def __init__(self, samples: Any, rate: float) -> None:
        self._given, self._rate = samples, rate

    @staticmethod
    def of(item: Any) -> Any:
        is_pair = type(item) is tuple and len(item) == 2
        is_plain = is_pair and type(item[0]) is np.ndarray and isinstance(item[1], int | float | np.integer)
        return Recording(*item) if is_plain else item

    @functools.cached_property
    def name(self) -> tuple[Any, ...]:
        return "samples", digest_of(self._given), int(self._rate)

    def as_stock(self) -> Any:
        return self._given, self._rate

    def suits(self, target: Target, mixes: bool) -> bool:
        given = self._given
        is_mono = given.ndim == 1 or (mixes and given.ndim == 2 and len(given) == 2 and given.shape[1] > 1000)
        # SciPy keeps the precision that it is given.
        is_float = given.dtype == np.float32 or (given.dtype == np.float64 and target.resampler != "scipy")
        return is_mono and is_float and float(self._rate).is_integer() and self._rate != target.rate

    def from_daemon(self, waveforms: Waveforms, target: Target) -> Any:
        return waveforms.of_samples(self._given, int(self._rate), target)


def digest_of(samples: Any) -> str:
    digest = blake3(f"{samples.dtype.str}{samples.shape}".encode())
    digest.update(np.ascontiguousarray(samples).reshape(-1).view(np.uint8).data)
    return str(digest.hexdigest())
