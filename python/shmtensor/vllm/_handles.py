"""Gives every choice of a reply the handle of its hidden states.

The engine's own answer is not enough. A stop string is seen in the front end, which replies at once and only
then aborts the request; and of the answers for several prompts or samples, vLLM keeps one. So the front end
names each object, and tells the engine.
"""

import contextlib
import copy
import functools
import re
import uuid
from collections.abc import AsyncIterator
from typing import Any

from .._serving.borrowed import around
from . import _private

HIDDEN_STATES = "ShmtensorHiddenStates"
Reply = dict[str, Any]

_NAME, _NODE = "shmtensor_name", "shmtensor_node"  # in a request's extra_args
_BEAM_STEP = re.compile(r"-[0-9a-f]{16,}-beam-[0-9]+$")


def has_hidden_states(config: Any) -> bool:
    return getattr(config.kv_transfer_config, "kv_connector", None) == HIDDEN_STATES


def key_of(params: Any) -> str | None:
    """For a request's sampling parameters. None if no reply could carry it."""
    name = _name_in(params)
    return None if name == b"" else _key(name or uuid.uuid4().bytes)


def is_named(params: Any) -> bool:
    """Whether the front end may give the key out without having heard from the engine."""
    return bool(_name_in(params))


def _name_in(params: Any) -> bytes | None:
    """Clients can set extra_args too, but JSON has no bytes. So none of them chooses a key."""
    name = (getattr(params, "extra_args", None) or {}).get(_NAME)
    return name if isinstance(name, bytes) else None


def _key(name: bytes) -> str:
    return f"hidden-states/{name.hex()}"


@functools.cache
def hook() -> None:
    """Requests of engines without the connector pass unchanged."""
    if _private.HANDLES.is_there:
        from vllm.v1.engine.input_processor import InputProcessor
        from vllm.v1.engine.output_processor import OutputProcessor, RequestState

        around(InputProcessor, "process_inputs")(_name_request)
        around(OutputProcessor, "add_request")(_name_sample)
        around(RequestState, "make_request_output")(_add_handles)
    if _private.COMPLETION_HANDLES.is_there:
        from vllm.entrypoints.openai.completion.serving import OpenAIServingCompletion

        around(OpenAIServingCompletion, "request_output_to_completion_response")(_join_completions)
    if _private.CHAT_HANDLES.is_there:
        from vllm.entrypoints.openai.chat_completion.batch_serving import OpenAIServingChatBatch

        around(OpenAIServingChatBatch, "chat_completion_full_generator_batch")(_join_chats)


def _name_request(original: Any, processor: Any, *arguments: Any, **keywords: Any) -> Any:
    request = original(processor, *arguments, **keywords)
    config = processor.vllm_config
    if has_hidden_states(config) and request.sampling_params is not None:
        name = b"" if _BEAM_STEP.search(request.request_id) else uuid.uuid4().bytes
        node = config.kv_transfer_config.kv_connector_extra_config.get("node")
        _set_extra_args(request, {_NAME: name, _NODE: node})
    return request


def _set_extra_args(request: Any, more: dict[str, Any]) -> None:
    params = request.sampling_params = copy.copy(request.sampling_params)  # samples share theirs
    params.extra_args = (params.extra_args or {}) | more


def _name_sample(
    original: Any,
    processor: Any,
    request: Any,
    prompt: Any,
    parent_req: Any = None,
    request_index: int = 0,
    *arguments: Any,
    **keywords: Any,
) -> None:
    original(processor, request, prompt, parent_req, request_index, *arguments, **keywords)
    name, state = _name_in(request.sampling_params), processor.request_states.get(request.request_id)
    if not name or state is None:
        return
    whole, samples = (state, 1) if parent_req is None else (parent_req, parent_req.n)
    if not hasattr(whole, "shmtensor_replies"):
        node = request.sampling_params.extra_args[_NODE]
        whole.shmtensor_name = name
        whole.shmtensor_replies = [
            {"handle": _key(_of_sample(name, index))} | ({"node": node} if node else {})
            for index in range(samples)
        ]
    _set_extra_args(request, {_NAME: _of_sample(whole.shmtensor_name, request_index)})


def _of_sample(name: bytes, index: int) -> bytes:
    return name + index.to_bytes(4, "big") if index else name


def _add_handles(
    original: Any,
    state: Any,
    new_token_ids: Any,
    pooling_output: Any,
    finish_reason: Any,
    stop_reason: Any,
    kv_transfer_params: Reply | None = None,
    *arguments: Any,
    **keywords: Any,
) -> Any:
    given = (new_token_ids, pooling_output, finish_reason, stop_reason, kv_transfer_params)
    output = original(state, *given, *arguments, **keywords)
    replies = getattr(state.parent_req or state, "shmtensor_replies", None)
    if replies is None:
        return output
    if kv_transfer_params:
        replies[state.request_index].pop("error", None)  # a streamed input finishes after each part
        replies[state.request_index] |= kv_transfer_params
    elif finish_reason is not None and not isinstance(stop_reason, str):
        replies[state.request_index]["error"] = "the request did not finish"
    # Of several samples, any later output can replace the one that finished.
    if output is not None and (finish_reason is not None or len(replies) > 1):
        output.kv_transfer_params = _joined(replies)
    return output


def _joined(replies: list[Reply]) -> Reply:
    """The first reply, with the handles of all in the order of the choices, and the first error."""
    handles = [handle for reply in replies for handle in reply.get("handles", [reply.get("handle")])]
    joined = replies[0] | ({"handles": handles} if len(handles) > 1 else {})
    errors = [reply["error"] for reply in replies if "error" in reply]
    return joined | ({"error": errors[0]} if errors else {})


def _give(response: Any, serving: Any, outputs: list[Any]) -> Any:
    if has_hidden_states(serving.engine_client.vllm_config) and hasattr(response, "choices"):
        missing = {"error": "this kind of request has no hidden states"}
        response.kv_transfer_params = _joined([output.kv_transfer_params or missing for output in outputs])
    return response


def _join_completions(original: Any, serving: Any, final_res_batch: Any, *rest: Any, **keywords: Any) -> Any:
    return _give(original(serving, final_res_batch, *rest, **keywords), serving, final_res_batch)


async def _join_chats(
    original: Any, serving: Any, request: Any, generators: Any, *rest: Any, **keywords: Any
) -> Any:
    last_outputs: list[Any] = [None] * len(generators)

    async def watched(index: int) -> AsyncIterator[Any]:
        async with contextlib.aclosing(generators[index]) as outputs:
            async for output in outputs:
                last_outputs[index] = output
                yield output

    response = await original(
        serving, request, [watched(n) for n in range(len(generators))], *rest, **keywords
    )
    return _give(response, serving, last_outputs)
