"""Carries handles through the OpenAI routes, which expect lists, and in a stream send them last."""

import contextlib
import json
from collections.abc import AsyncIterator
from typing import Any

from .._serving.borrowed import around
from ._front_end import NEWS, Reply, asks

_EVENT = "data: "


def hook() -> None:
    from sglang.srt.entrypoints.openai import serving_chat, serving_completions, utils

    around(utils, "process_hidden_states_for_response")(_keep_handle)
    around(serving_chat.OpenAIServingChat, "_generate_chat_stream")(_stream)
    around(serving_completions.OpenAIServingCompletion, "_generate_completion_stream")(_stream)


def _keep_handle(original: Any, hidden_states: Any, *arguments: Any, **keywords: Any) -> Any:
    is_ours = isinstance(hidden_states, dict)
    return hidden_states if is_ours else original(hidden_states, *arguments, **keywords)


def _stream(original: Any, serving: Any, adapted_request: Any, *arguments: Any, **keywords: Any) -> Any:
    events = original(serving, adapted_request, *arguments, **keywords)
    return _with_news(events, adapted_request) if asks(adapted_request) else events


async def _with_news(events: Any, call: Any) -> AsyncIterator[str]:
    news: list[tuple[int, Reply]] = []
    setattr(call, NEWS, news)
    async with contextlib.aclosing(events):
        async for event in events:
            if news and (chunk := _chunk_in(event)):
                while news:
                    yield _event_like(chunk, *news.pop(0))
            yield event


def _chunk_in(event: str) -> dict[str, Any] | None:
    """None for an error, and for the end."""
    if not event.startswith(_EVENT + "{"):
        return None
    chunk, _ = json.JSONDecoder().raw_decode(event, len(_EVENT))
    return chunk if "choices" in chunk else None


def _event_like(chunk: dict[str, Any], index: int, reply: Reply) -> str:
    """With the reply where SGLang's own last chunk has the values."""
    states = {"hidden_states": reply}
    content = {"text": "", **states} if chunk["object"] == "text_completion" else {"delta": states}
    head = {name: chunk.get(name) for name in ("id", "object", "created", "model")}
    choice = {"index": index, **content, "logprobs": None, "finish_reason": None}
    return f"{_EVENT}{json.dumps(head | {'choices': [choice]})}\n\n"
