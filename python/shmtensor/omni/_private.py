"""Every inner name of vllm-omni's that the connector touches, and its hooks on them.

vllm-omni tells a connector of an abort only on the sending side, and only while the request still sends. So
hooks tell it when a receiver is done with a request.
"""

import functools
import pkgutil
from collections.abc import Callable
from typing import Any

from .._serving.borrowed import Borrowed, around
from .._serving.link import logger

_CONNECTORS = "vllm_omni.distributed.omni_connectors"
_CODEC = f"{_CONNECTORS}.utils.serialization"
_ADAPTER = f"{_CONNECTORS}.transfer_adapter.chunk_transfer_adapter:OmniChunkTransferAdapter"
_RUNNER = f"{_CONNECTORS}.model_runner.omni_connector_runtime:_OmniConnectorRuntimeMixin"

CODEC = Borrowed(
    logger,
    "vllm-omni serialises its tensors itself",
    (
        f"{_CODEC}:OmniMsgpackDecoder._decode_ndarray(obj)",
        f"{_CODEC}:OmniMsgpackDecoder._decode_tensor(obj)",
        f"{_CODEC}:OmniMsgpackDecoder.decode",
        f"{_CODEC}:OmniMsgpackEncoder._encode_ndarray(arr)",
        f"{_CODEC}:OmniMsgpackEncoder._encode_tensor(tensor)",
        f"{_CODEC}:OmniMsgpackEncoder.encode",
        f"{_CODEC}:_NDARRAY_MARKER",
        f"{_CODEC}:_TENSOR_MARKER",
    ),
)
RECEIVERS = Borrowed(
    logger,
    "payloads that the next stage no longer wants stay until their ttl",
    (
        f"{_ADAPTER}.cleanup_receiver(request_id)",
        f"{_ADAPTER}.connector",
        f"{_ADAPTER}.finish_requests(request_ids, finished_status, requests)",
        f"{_ADAPTER}.receives_chunks",
        f"{_ADAPTER}.request_ids_mapping",
        f"{_RUNNER}._omni_connector",
        f"{_RUNNER}._request_ids_mapping",
        f"{_RUNNER}.cleanup_finished_request(req_id)",
    ),
)


@functools.cache
def hook_receivers(kind: type[Any]) -> None:
    """Calls `leave` of the connectors of that class. Stages with other connectors work as before."""
    adapter_class, runner_class = pkgutil.resolve_name(_ADAPTER), pkgutil.resolve_name(_RUNNER)

    @around(adapter_class, "cleanup_receiver")
    def _(original: Callable[..., Any], adapter: Any, request_id: str) -> Any:
        external_id = adapter.request_ids_mapping.get(request_id)
        result = original(adapter, request_id)  # first, so that at most one poll is still on its way
        if external_id is not None and isinstance(adapter.connector, kind):
            adapter.connector.leave(external_id)
        return result

    @around(adapter_class, "finish_requests")
    def _(
        original: Callable[..., Any],
        adapter: Any,
        request_ids: Any,
        finished_status: Any,
        requests: Any = None,
    ) -> Any:
        """A request may be aborted before its first poll."""
        if not (requests and isinstance(adapter.connector, kind) and adapter.receives_chunks):
            return original(adapter, request_ids, finished_status, requests)
        named = [request_ids] if isinstance(request_ids, str) else request_ids
        ids = list(requests if named is None else named)
        result = original(adapter, ids, finished_status, requests)
        for id_ in filter(requests.__contains__, ids):
            external_id = getattr(requests[id_], "external_req_id", None) or id_
            adapter.connector.leave(external_id, even_if_unpolled=True)
        return result

    @around(runner_class, "cleanup_finished_request")
    def _(original: Callable[..., Any], runner: Any, req_id: str) -> Any:
        external_id = runner._request_ids_mapping.get(req_id, req_id)
        result = original(runner, req_id)
        if isinstance(runner._omni_connector, kind):
            runner._omni_connector.leave(external_id)
        return result
