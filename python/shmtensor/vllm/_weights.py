"""Whether an engine's weights are still those that it loaded, and if not, which they are.

A trainer can change them in many ways, of which vLLM tells a connector none. But each is, or is followed by,
one of a few calls into the engine. After such a call, the workers take a checksum before the next look-up.
"""

import functools
import weakref
from typing import Any

import torch
from blake3 import blake3

from .._errors import Unsupported
from .._serving.borrowed import around
from . import _config

_CALLS_AROUND_UPDATES = ("collective_rpc", "reset_encoder_cache", "reset_prefix_cache", "wake_up")
_WORDS_AT_ONCE = 1 << 21


class Weights:
    """The scheduler's view."""

    def __init__(self) -> None:
        _watch_engines()
        self._version: str | None = ""
        self._executor: Any = None  # set while the version is in doubt

    def doubt(self, executor: Any) -> None:
        self._executor = executor

    def version(self) -> str:
        """Empty for the weights as loaded. Ask only when the model is about to run, since it may sleep."""
        if self._executor is not None:
            changes, self._executor = self._executor.collective_rpc(_change_in), None
            if None in changes:
                self._version = None
            else:
                self._version = f"{blake3(repr(changes).encode()).hexdigest(16)}/" if any(changes) else ""
        if self._version is None:
            raise Unsupported("the model's weights cannot be read, so they may have changed")
        return self._version


@functools.cache
def _watch_engines() -> None:
    from vllm.v1.engine.core import EngineCore

    def doubting(original: Any, engine: Any, *arguments: Any, **keywords: Any) -> Any:
        connector = getattr(getattr(engine, "scheduler", None), "ec_connector", None)
        if isinstance(weights := getattr(connector, "weights", None), Weights):
            weights.doubt(engine.model_executor)
        return original(engine, *arguments, **keywords)

    for name in _CALLS_AROUND_UPDATES:
        around(EngineCore, name)(doubting)


# The workers' side.

_as_loaded: weakref.WeakKeyDictionary[Any, str | None] = weakref.WeakKeyDictionary()


@functools.cache
def watch_loading() -> None:
    from vllm.v1.worker.gpu_worker import Worker

    @around(Worker, "load_model")
    def load_model(original: Any, worker: Any, *arguments: Any, **keywords: Any) -> None:
        original(worker, *arguments, **keywords)
        if _config.has_encoder_cache(worker.vllm_config):
            _as_loaded[worker.get_model()] = _checksum_of(worker.get_model())


def _change_in(worker: Any) -> str | None:
    """Empty if there is none, and None if that cannot be told."""
    model = worker.get_model()
    checksum = _checksum_of(model)
    return "" if checksum is not None and checksum == _as_loaded.get(model) else checksum


def _checksum_of(model: torch.nn.Module) -> str | None:
    """Of all weights, since some encoders use the language model's. It is computed where they lie."""
    try:
        with torch.inference_mode():
            tensors = [tensor for tensor in model.state_dict().values() if isinstance(tensor, torch.Tensor)]
            factors = {device: _factors().to(device) for device in {tensor.device for tensor in tensors}}
            sums = [total for tensor in tensors for total in _sums_of(tensor, factors[tensor.device])]
            return str(blake3(repr([int(total) for total in sums]).encode()).hexdigest())
    except Exception:  # a kind of tensor that shows no bytes, or no room on the GPU
        return None


def _factors() -> torch.Tensor:
    """One for each place, so that moved values show too. The products wrap around."""
    return (
        torch.randint(1 << 62, (_WORDS_AT_ONCE,), generator=torch.Generator().manual_seed(0), device="cpu")
        | 1
    )


def _sums_of(tensor: torch.Tensor, factors: torch.Tensor) -> list[torch.Tensor]:
    in_memory_order = tensor.permute(sorted(range(tensor.dim()), key=tensor.stride, reverse=True))
    words = in_memory_order.contiguous().view(-1).view(torch.uint8)
    if len(words) % 4 == 0 and words.storage_offset() % 4 == 0:
        words = words.view(torch.int32)
    return [(part * factors[: len(part)]).sum() for part in words.split(_WORDS_AT_ONCE)]
