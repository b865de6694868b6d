"""ec_connector="ShmtensorEncoderCache": encoder outputs that engines share, and that outlive them."""

from dataclasses import dataclass, field
from typing import Any

import torch
from vllm.distributed.ec_transfer.ec_connector.base import (
    ECConnectorBase,
    ECConnectorMetadata,
    ECConnectorRole,
)
from vllm.distributed.parallel_state import get_tensor_model_parallel_rank

from .._errors import Error, Unsupported
from .._serving.link import Link
from .._serving.options import Options
from . import _encoder_keys, _private, _weights
from ._encoder_store import EncoderStore
from ._tally import Counts, Recorder, Tally

_DEFAULTS = Options(timeout=1)


@dataclass
class Step(ECConnectorMetadata):
    """What the scheduler tells the workers in one step, by vLLM's identifiers of the items.

    The outputs themselves go to the workers, as the encoder's inputs would have. A key could be removed
    on the way, and a worker that misses an output ends the engine.
    """

    outputs: dict[str, torch.Tensor] = field(default_factory=dict)
    keys_to_save: dict[str, str] = field(default_factory=dict)


class ShmtensorEncoderCache(ECConnectorBase):
    """vLLM makes one for the scheduler, and one for each worker."""

    def __init__(self, vllm_config: Any, role: Any) -> None:
        super().__init__(vllm_config, role)
        options = _DEFAULTS.updated(vllm_config.ec_transfer_config.ec_connector_extra_config)
        self._config, self._tally = vllm_config, Tally()
        self._link = Link(options.socket, "encoder outputs are not shared")
        self._store = EncoderStore(vllm_config, options, self._link, self._tally)
        self._prefix: str | None = None
        self._request: Any = None  # the one that is being scheduled
        self._digests: dict[str, dict[str, str | None]] = {}  # by request, then by identifier
        self._found: dict[str, torch.Tensor] = {}
        self._found_before: dict[str, torch.Tensor] = {}  # a request that must wait asks in each step
        self._unreadable: set[str] = set()  # keys, in this step
        self._step = Step()
        if role == ECConnectorRole.SCHEDULER and _private.WEIGHTS.is_there:
            _private.CONFIG.warn_if_missing()
            self.weights = _weights.Weights()
            try:
                self._prefix = _encoder_keys.prefix_of(vllm_config)
                self._link.start()
            except (Unsupported, OSError) as error:
                self._link.report(error)
        elif role == ECConnectorRole.WORKER and not _private.WEIGHTS.missing:
            _weights.watch_loading()

    # The scheduler's side.

    def ensure_cache_available(self, request: Any, num_computed_tokens: int) -> bool:
        self._request = request
        return True

    def has_cache_item(self, identifier: str) -> bool:
        key = self._key_of(self._request, identifier) if self.is_consumer else None
        if key is None:
            return False
        output = self._found.get(key, self._found_before.get(key))
        if output is None:
            try:
                output = self._store.read(key)
            except (Error, RuntimeError) as error:  # torch's too, for a lack of memory
                self._link.report(error)
                self._unreadable.add(key)
        if output is not None:
            self._found[key] = output
        return output is not None

    def update_state_after_alloc(self, request: Any, index: int) -> None:
        identifier = request.mm_features[index].identifier
        self.cancel_pending_load(identifier)
        key = self._key_of(request, identifier)
        if key in self._found:
            self._step.outputs[identifier] = self._found[key]
            self._tally.add("hit")
            return
        self._tally.add("fallback" if key is None or key in self._unreadable else "miss")
        if key is not None and self.is_producer:
            self._step.keys_to_save[identifier] = key

    def cancel_pending_load(self, identifier: str) -> bool:
        """A request can be preempted in the step that scheduled it, and another may have its uuid."""
        self._step.keys_to_save.pop(identifier, None)
        return self._step.outputs.pop(identifier, None) is not None

    def build_connector_meta(self, scheduler_output: Any) -> Step:
        step, self._step, self._request = self._step, Step(), None
        self._found_before, self._found, self._unreadable = self._found, {}, set()
        return step

    def request_finished(self, request: Any) -> tuple[bool, None]:
        self._digests.pop(request.request_id, None)
        return False, None

    def _key_of(self, request: Any, identifier: str) -> str | None:
        """None for an item that is not shared, after a warning."""
        if self._prefix is None:
            return None
        try:
            if request is None:
                raise Unsupported("this untested release of vLLM does not say which request it schedules")
            digests = self._digests.setdefault(request.request_id, {})
            if identifier not in digests:
                digests[identifier] = None
                digests[identifier] = _encoder_keys.digest_of(self._config, request, identifier)
            digest = digests[identifier]
            return digest and self._prefix + self.weights.version() + digest
        except Unsupported as error:
            self._link.report(error)
            return None

    # The workers' side.

    def bind_connector_metadata(self, connector_metadata: Step) -> None:
        super().bind_connector_metadata(connector_metadata)
        self._step = connector_metadata

    def clear_connector_metadata(self) -> None:
        super().clear_connector_metadata()
        self._step = Step()

    def start_load_caches(self, encoder_cache: dict[str, torch.Tensor], **keywords: Any) -> None:
        device = self._config.device_config.device_type
        for identifier, output in self._step.outputs.items():
            encoder_cache[identifier] = output.to(device, non_blocking=True)

    def save_caches(self, encoder_cache: dict[str, torch.Tensor], mm_hash: str, **keywords: Any) -> None:
        key = self._step.keys_to_save.get(mm_hash)
        if key is not None and get_tensor_model_parallel_rank() == 0:
            self._store.start_saving(key, encoder_cache[mm_hash])

    def shutdown(self) -> None:
        self._store.close()

    # For /metrics.

    def get_ec_connector_stats(self) -> Counts | None:
        return self._tally.take()

    @classmethod
    def build_ec_connector_stats(cls, data: dict[str, int] | None = None) -> Counts:
        return Counts(data or {})

    @classmethod
    def build_prom_metrics(cls, *arguments: Any, **keywords: Any) -> Recorder:
        return Recorder("encoder_cache")
