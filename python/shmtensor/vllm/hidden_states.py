"""kv_connector="ShmtensorHiddenStates": each finished request's hidden states become an object."""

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
from vllm.v1.request import RequestStatus

from .._errors import InvalidArgument
from .._serving.link import Link
from .._serving.options import COMMON, Options
from . import _handles, _private
from ._state_writer import Group, Save, StateWriter
from ._stop_strings import StopStrings
from ._tally import Counts, Recorder, Tally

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
        if vllm_config.parallel_config.decode_context_parallel_size > 1:
            raise InvalidArgument("hidden states are written by one worker: turn context parallelism off")
        self._config, self._groups, self._tally = vllm_config, kv_cache_config.kv_cache_groups, Tally()
        self._link = Link(self._options.socket, "hidden states are not delivered")
        self._writer: StateWriter | None = None
        self._waiting: list[Save] = []  # for the next step, or in a worker for the end of this one
        self._checked: list[str | None] = []  # what this step has found out about the daemon
        if role == KVConnectorRole.SCHEDULER:
            _private.CONFIG.warn_if_missing()
            self._stop_strings = StopStrings(vllm_config.model_config)
            self._link.start()

    @classmethod
    def get_required_kvcache_layout(cls, vllm_config: Any) -> str:
        return "LBNHC"  # a token's layers lie together, as in the result

    # The scheduler's side.

    def request_finished_all_groups(self, request: Any, block_ids: Any) -> tuple[bool, dict[str, Any]]:
        """Gives whether the blocks must be kept, and the reply's kv_transfer_params."""
        key = _handles.key_of(request.sampling_params)
        if key is None:
            return False, {"error": "a beam search has no hidden states"}
        is_cut_short = request.status in (RequestStatus.FINISHED_ABORTED, RequestStatus.FINISHED_ERROR)
        wants_output = bool((request.kv_transfer_params or {}).get("include_output_tokens"))
        generated = None
        if (is_cut_short or wants_output) and _handles.is_named(request.sampling_params):
            generated = self._stop_strings.tokens_up_to_one(request)
        if is_cut_short and generated is None:
            return False, {"error": "the request did not finish"}

        token_ids = list(request.prompt_token_ids or ())
        if token_ids and wants_output:
            token_ids += request.output_token_ids[:generated][:-1]  # the model has not seen the last
        has_states = 0 < len(token_ids) <= request.num_computed_tokens
        error = self._problem() if has_states else "the request has no token ids with hidden states"
        self._send(Save(request.request_id, key, token_ids, [list(ids) for ids in block_ids], error))
        reply = {"handle": key, "node": self._options.node, "error": error}
        return error is None, {name: value for name, value in reply.items() if value}

    def _problem(self) -> str | None:
        if not self._checked:
            self._checked.append(self._link.problem())
        return self._checked[0]

    def _send(self, save: Save) -> None:
        # An engine in its user's process takes no step after the reply, so a worker here is told at once.
        worker = get_kv_transfer_group() if has_kv_transfer_group() else None
        if isinstance(worker, ShmtensorHiddenStates) and worker._writer is not None:
            worker._writer.start(save)
        else:
            self._waiting.append(save)

    def build_connector_meta(self, scheduler_output: Any) -> Saves:
        saves, self._waiting, self._checked = self._waiting, [], []
        return Saves(saves)

    def get_num_new_matched_tokens(self, request: Any, num_computed_tokens: int) -> tuple[int, bool]:
        return 0, False

    def get_finished_count(self) -> int:
        return 1  # only one worker writes

    # The workers' side.

    def register_kv_caches(self, kv_caches: dict[str, Any]) -> None:
        from vllm.model_executor.models.extract_hidden_states import CacheOnlyAttentionLayer

        layers = self._config.compilation_config.static_forward_context
        for name, cache in kv_caches.items():
            if (
                isinstance(layers.get(name), CacheOnlyAttentionLayer)
                and get_tensor_model_parallel_rank() == 0
            ):
                self._writer = StateWriter(
                    cache, _group_of(name, self._groups), self._options, self._link, self._tally
                )

    def bind_connector_metadata(self, connector_metadata: Saves) -> None:
        super().bind_connector_metadata(connector_metadata)
        if self._writer is not None:
            self._waiting += connector_metadata.saves

    def get_finished(self, finished_req_ids: set[str]) -> tuple[set[str] | None, None]:
        if self._writer is None:
            return None, None
        self._writer.note_stream()
        saves, self._waiting = self._waiting, []
        for save in saves:
            self._writer.start(save)
        return self._writer.take_finished() or None, None

    def shutdown(self) -> None:
        if self._writer is not None:
            self._writer.close()

    def _nothing(self, *arguments: Any, **keywords: Any) -> None:
        """Nothing is loaded, and nothing is saved while the model runs."""

    update_state_after_alloc = start_load_kv = wait_for_layer_load = save_kv_layer = wait_for_save = _nothing

    # For /metrics.

    def get_kv_connector_stats(self) -> Counts | None:
        return self._tally.take()

    @classmethod
    def build_kv_connector_stats(cls, data: dict[str, int] | None = None) -> Counts:
        return Counts(data or {})

    @classmethod
    def build_prom_metrics(cls, *arguments: Any, **keywords: Any) -> Recorder:
        return Recorder("hidden_states")


def _group_of(layer: str, groups: list[Any]) -> Group:
    for index, group in enumerate(groups):
        if layer in group.layer_names:
            described_by = getattr(group, "kv_cache_spec", group)  # the first, in 0.33
            return Group(index, described_by.block_size)
    raise InvalidArgument("this model's hidden states are in no group of vLLM's cache")
