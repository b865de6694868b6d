"""ec_connector="ShmtensorEncoderCache": encoder outputs that engines share, and that outlive them."""

import contextlib
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import torch
from vllm.distributed.ec_transfer.ec_connector.base import (
    ECConnectorBase,
    ECConnectorMetadata,
    ECConnectorRole,
)
from vllm.distributed.parallel_state import get_tensor_model_parallel_rank
from vllm.multimodal import MULTIMODAL_REGISTRY

from .._deadline import Deadline
from .._errors import AlreadyExists, Error, NotFound, Unsupported
from . import _encoder_keys, _streams
from ._link import SILENCE, Link
from ._options import Options

_DEFAULTS = Options(timeout=1)
_TENSOR = "encoder_output"
_MOST_UNSAVED_BYTES = 512 << 20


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
        self._options = _DEFAULTS.updated(vllm_config.ec_transfer_config.ec_connector_extra_config)
        self._link = Link(self._options.socket, "encoder outputs are not shared")
        self._prefix: str | None = None
        self._request: Any = None  # the one that is being scheduled
        self._keys: dict[str, dict[str, str | None]] = {}  # by request, then by identifier
        self._found: dict[str, torch.Tensor] = {}
        self._found_before: dict[str, torch.Tensor] = {}  # a request that must wait asks in each step
        self._step = Step()
        self._thread = ThreadPoolExecutor(1, "shmtensor-encoder-cache")
        self._unsaved_bytes: dict[Future[None], int] = {}
        self._parser: Any = None
        self._refused: set[str] = set()
        if role == ECConnectorRole.SCHEDULER:
            if self.is_consumer and vllm_config.model_config.multimodal_config is not None:
                self._parser = MULTIMODAL_REGISTRY.create_processor(vllm_config.model_config).info.data_parser
            try:
                self._prefix = _encoder_keys.prefix_of(vllm_config)
                self._link.start()
            except (Unsupported, OSError) as error:
                self._link.report(error)

    # The scheduler's side.

    def ensure_cache_available(self, request: Any, num_computed_tokens: int) -> bool:
        self._request = request
        if any(map(self._lacks_its_embeddings, request.mm_features)):
            self._refused.add(request.request_id)
            return False
        return True

    def _lacks_its_embeddings(self, feature: Any) -> bool:
        """vLLM lets a consumer's clients send only an item's shape, and ends if nobody then supplies it."""
        if self._parser is None or feature.data is None:
            return False
        return bool(set(feature.data) <= self._parser.placeholder_metadata_fields(feature.modality))

    def take_unavailable_requests(self) -> set[str]:
        refused, self._refused = self._refused, set()
        return refused

    def has_cache_item(self, identifier: str) -> bool:
        key = self._key_of(self._request, identifier) if self.is_consumer else None
        if key is None:
            return False
        output = self._found.get(key, self._found_before.get(key))
        if output is None:
            output = self._read(key)
        if output is not None:
            self._found[key] = output
        return output is not None

    def update_state_after_alloc(self, request: Any, index: int) -> None:
        identifier = request.mm_features[index].identifier
        key = self._key_of(request, identifier)
        if key in self._found:
            self._step.outputs[identifier] = self._found[key]
        elif key is not None and self.is_producer:
            self._step.keys_to_save[identifier] = key

    def build_connector_meta(self, scheduler_output: Any) -> Step:
        step, self._step, self._request = self._step, Step(), None
        self._found_before, self._found = self._found, {}
        return step

    def request_finished(self, request: Any) -> tuple[bool, None]:
        self._keys.pop(request.request_id, None)
        return False, None

    def _key_of(self, request: Any, identifier: str) -> str | None:
        if self._prefix is None or request is None:
            return None
        keys = self._keys.setdefault(request.request_id, {})
        if identifier not in keys:
            features = [feature for feature in request.mm_features if feature.identifier == identifier]
            digests = {_encoder_keys.digest_of(feature) for feature in features}
            digest = digests.pop() if len(digests) == 1 else None  # a client may give two items one uuid
            keys[identifier] = digest and self._prefix + digest
        return keys[identifier]

    def _read(self, key: str) -> torch.Tensor | None:
        worker_is_here = self._vllm_config.parallel_config.distributed_executor_backend == "uni"
        try:
            with self._link.client().get(key) as found:
                return (
                    _streams.copy_of(found[_TENSOR]) if worker_is_here else found[_TENSOR].torch(device="cpu")
                )
        except NotFound:
            pass
        except (Error, RuntimeError) as error:  # torch's too, for a lack of memory
            self._link.report(error)
        return None

    # The workers' side.

    def start_load_caches(self, encoder_cache: dict[str, torch.Tensor], **keywords: Any) -> None:
        device = self._vllm_config.device_config.device_type
        for identifier, output in self._get_connector_metadata().outputs.items():
            encoder_cache[identifier] = output.to(device, non_blocking=True)

    def save_caches(self, encoder_cache: dict[str, torch.Tensor], mm_hash: str, **keywords: Any) -> None:
        key = self._get_connector_metadata().keys_to_save.get(mm_hash)
        if key is None or get_tensor_model_parallel_rank() != 0:
            return
        self._unsaved_bytes = {save: size for save, size in self._unsaved_bytes.items() if not save.done()}
        if sum(self._unsaved_bytes.values()) > _MOST_UNSAVED_BYTES:
            self._link.report("they come faster than the daemon takes them")
            return
        output = encoder_cache[mm_hash]
        computed = _streams.mark(_streams.current_stream(output))
        deadline = Deadline(self._options.timeout or 0)
        self._unsaved_bytes[self._thread.submit(self._save, key, output, computed, deadline)] = output.nbytes

    def _save(self, key: str, output: torch.Tensor, computed: Any, deadline: Deadline) -> None:
        options = self._options
        if deadline.left(grace=SILENCE) == 0:
            return
        try:
            with _streams.after(computed, output.device), contextlib.suppress(AlreadyExists):
                self._link.client(patient=True).put(
                    key,
                    {_TENSOR: output},
                    ttl=options.ttl,
                    evictable=True,
                    placement=options.placement,
                    timeout=deadline.left(),
                )
        except Exception as error:
            self._link.report(error)

    def shutdown(self) -> None:
        self._thread.shutdown()
