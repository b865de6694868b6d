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

from .._serving.metrics import Outcome
from ..transformers._fallback import NotReproduced
from ._waveforms import IS_OLDEST, Limits, Target, Waveforms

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
        self._budget = media_io.decoded_budget  # until it has been charged for this file
        charge = _charges.get(self._digest)
        self.was_read_before = charge is not None
        if charge is not None and self._budget is not None:  # it counts even if vLLM has cached it
            try:
                self._budget.charge(charge)
            except ValueError:
                raise NotReproduced("a request is beyond VLLM_MAX_MEDIA_REQUEST_DECODE_BYTES") from None
            self._budget = None

    @property
    def name(self) -> tuple[Any, ...]:
        return "file", self._digest, self._decoder

    def as_stock(self) -> Any:
        if self._stock is None:
            media_io = copy.copy(self._media_io)
            media_io.decoded_budget = None if self._budget is None else self
            load = media_io.load_bytes if isinstance(self._source, bytes) else media_io.load_file
            self._stock, self.outcome = load(self._source), "fallback"
            if self._budget is not None:  # vLLM has no limit to charge for
                self._note_paid(0)
        return self._stock

    def suits(self, target: Target, mixes: bool) -> bool:
        return True

    def from_daemon(self, waveforms: Waveforms, target: Target) -> Any:
        most, sizes = envs.VLLM_MAX_AUDIO_DECODE_BYTES, [0]
        if has_to_pay := self._budget is not None:
            most = self.reserve(most if most or IS_OLDEST else envs.VLLM_MAX_MEDIA_REQUEST_DECODE_BYTES)
        try:
            limits = Limits(envs.VLLM_MAX_AUDIO_DECODE_DURATION_S, most)
            return waveforms.of_file(self._content, target, self._decoder, limits, sizes.append)
        finally:
            if has_to_pay:
                self.settle(most, sizes[-1])

    # It stands for the request's budget, to learn the charge whoever decodes the file.

    def reserve(self, most_bytes: int) -> int:
        return int(self._budget.reserve(most_bytes))

    def settle(self, reserved: int, decoded_bytes: int) -> None:
        self._budget.settle(reserved, decoded_bytes)
        if decoded_bytes > 0:
            self._note_paid(decoded_bytes)

    def _note_paid(self, decoded_bytes: int) -> None:
        if len(_charges) >= _MOST_REMEMBERED:
            _charges.clear()
        _charges[self._digest], self._budget = decoded_bytes, None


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
