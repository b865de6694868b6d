"""kv_connector="ShmtensorHiddenStates": each finished request's hidden states become an object."""

import uuid
from dataclasses import dataclass
from typing import Any

from vllm.distributed.kv_transfer import get_kv_transfer_group, has_kv_transfer_group
from vllm.distributed.kv_transfer.kv_connector.v1.base import (
    KVConnectorBase_V1,
    KVConnectorMetadata,
    KVConnectorRole,
    SupportsHMA,
)
from vllm.distributed.parallel_state import get_tensor_model_parallel_rank
from vllm.v1.kv_cache_interface import HiddenStateCacheSpec
from vllm.v1.request import RequestStatus

from .._errors import InvalidArgument
from ._link import Link
from ._options import COMMON, Options
from ._state_writer import Save, StateWriter

_DEFAULTS = Options(ttl=600, timeout=10)


@dataclass
class Saves(KVConnectorMetadata):
    saves: list[Save]


class ShmtensorHiddenStates(KVConnectorBase_V1, SupportsHMA):
    """vLLM makes one for the scheduler, and one for each worker."""

    def __init__(self, vllm_config: Any, role: Any, kv_cache_config: Any) -> None:
        super().__init__(vllm_config, role, kv_cache_config)
        if getattr(vllm_config.speculative_config, "method", None) != "extract_hidden_states":
            raise InvalidArgument(
                'ShmtensorHiddenStates needs a --speculative-config with the method "extract_hidden_states"'
            )
        given = vllm_config.kv_transfer_config.kv_connector_extra_config
        self._options = _DEFAULTS.updated(given, (*COMMON, "node"))
        if self._options.node is not None and self._options.placement.startswith("cuda"):
            raise InvalidArgument("other nodes cannot read device memory: with node, leave placement out")
        self._link = Link(self._options.socket, "hidden states are not delivered")
        self._writer: StateWriter | None = None
        self._unsent: list[Save] = []
        self._checked: list[str | None] = []  # what this step has found out about the daemon
        if role == KVConnectorRole.SCHEDULER:
            self._group = _group_of_hidden_states(kv_cache_config.kv_cache_groups)
            self._link.start()

    @classmethod
    def get_required_kvcache_layout(cls, vllm_config: Any) -> str:
        return "LBNHC"  # a token's layers lie together, as in the result

    # The scheduler's side.

    def request_finished_all_groups(self, request: Any, block_ids: Any) -> tuple[bool, dict[str, Any]]:
        """Gives whether the blocks must be kept, and the reply's kv_transfer_params."""
        token_ids = _tokens_to_save(request)
        if request.status in (RequestStatus.FINISHED_ABORTED, RequestStatus.FINISHED_ERROR):
            return False, {"error": "the request did not finish"}
        if not token_ids or request.num_computed_tokens < len(token_ids):
            return False, {"error": "the request has no token ids with hidden states"}
        if not self._checked:
            self._checked.append(self._link.problem())
        error = self._checked[0]
        key = f"hidden-states/{uuid.uuid4().hex}"  # not the request's id, which its sender can choose
        self._send(Save(request.request_id, key, token_ids, list(block_ids[self._group]), error))
        reply = {"handle": key, "node": self._options.node, "error": error}
        return error is None, {name: value for name, value in reply.items() if value}

    def _send(self, save: Save) -> None:
        # An engine in its user's process takes no step after the reply, so a worker here is told at once.
        worker = get_kv_transfer_group() if has_kv_transfer_group() else None
        if isinstance(worker, ShmtensorHiddenStates) and worker._writer is not None:
            worker._writer.start(save)
        else:
            self._unsent.append(save)

    def build_connector_meta(self, scheduler_output: Any) -> Saves:
        saves, self._unsent, self._checked = self._unsent, [], []
        return Saves(saves)

    def get_num_new_matched_tokens(self, request: Any, num_computed_tokens: int) -> tuple[int, bool]:
        return 0, False

    def get_finished_count(self) -> int:
        return 1  # only one worker writes

    # The workers' side.

    def register_kv_caches(self, kv_caches: dict[str, Any]) -> None:
        from vllm.model_executor.models.extract_hidden_states import CacheOnlyAttentionLayer

        layers = self._vllm_config.compilation_config.static_forward_context
        for name, cache in kv_caches.items():
            if (
                isinstance(layers.get(name), CacheOnlyAttentionLayer)
                and get_tensor_model_parallel_rank() == 0
            ):
                self._writer = StateWriter(cache, self._options, self._link)

    def get_finished(self, finished_req_ids: set[str]) -> tuple[set[str] | None, None]:
        if self._writer is None:
            return None, None
        self._writer.note_stream()
        if self.has_connector_metadata():
            for save in self._get_connector_metadata().saves:
                self._writer.start(save)
        return self._writer.take_finished() or None, None

    def shutdown(self) -> None:
        if self._writer is not None:
            self._writer.close()

    def _nothing(self, *arguments: Any, **keywords: Any) -> None:
        """Nothing is loaded, and nothing is saved while the model runs."""

    update_state_after_alloc = start_load_kv = wait_for_layer_load = save_kv_layer = wait_for_save = _nothing


def _group_of_hidden_states(groups: list[Any]) -> int:
    found = [n for n, group in enumerate(groups) if isinstance(group.kv_cache_spec, HiddenStateCacheSpec)]
    if len(found) != 1 and len(groups) != 1:
        raise InvalidArgument("this model's hidden states have no group of their own in vLLM's cache")
    return found[0] if found else 0


def _tokens_to_save(request: Any) -> list[int]:
    if request.prompt_token_ids is None:
        return []
    if (request.kv_transfer_params or {}).get("include_output_tokens"):
        return list(request.all_token_ids)[:-1]  # the model has not seen the last
    return list(request.prompt_token_ids)
