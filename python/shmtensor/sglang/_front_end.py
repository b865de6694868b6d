"""Names a call's objects, puts their handles into its reply, and withdraws those that reach no client."""

import asyncio
import contextlib
import reprlib
from collections.abc import AsyncIterator
from typing import Any

from .._errors import InvalidArgument
from .._serving.borrowed import around
from .._serving.link import Link
from .._serving.options import Options
from . import _keys

Reply = dict[str, str]
NEWS = "shmtensor_news"  # a call's list of (choice, reply), which then replaces the replies in its outputs


def hook(options: Options, link: Link) -> None:
    from sglang.srt.managers.tokenizer_manager import TokenizerManager
    from sglang.srt.runtime_context import get_exec

    front_end = _FrontEnd(options, link)

    @around(TokenizerManager, "__init__")
    def start(original: Any, *arguments: Any, **keywords: Any) -> None:
        original(*arguments, **keywords)
        if get_exec().features.return_hidden_states_mode:
            link.start()

    @around(TokenizerManager, "generate_request")
    def generate(original: Any, manager: Any, obj: Any, request: Any = None) -> Any:
        outputs = original(manager, obj, request)
        return front_end.with_handles(outputs, manager, obj, request) if asks(obj) else outputs


def asks(call: Any) -> bool:
    """For a GenerateReqInput that SGLang has not checked yet."""
    return any(_wish(parameters) is not False for parameters in _each(getattr(call, "sampling_params", None)))


def _each(value: Any) -> list[Any]:
    """A call has one value for all its prompts, or one for each."""
    return value if isinstance(value, list) else [value]


def _of_prompt(value: Any, prompt: int) -> Any:
    return value[prompt] if isinstance(value, list) else value


def _wish(parameters: Any) -> Any:
    custom = parameters.get("custom_params") if isinstance(parameters, dict) else None
    return custom.get(_keys.PARAMETER, False) if isinstance(custom, dict) else False


def _check(call: Any) -> None:
    """SGLang answers a ValueError with 400."""
    from sglang.srt.runtime_context import get_disagg

    wishes, modes = list(map(_wish, _each(call.sampling_params))), getattr(call, "return_hidden_states", None)
    for wish in wishes:
        if not isinstance(wish, bool):
            raise InvalidArgument(
                f"shmtensor in custom_params must be true or false, not {reprlib.repr(wish)}"
            )
    for prompt in range(max(len(wishes), len(_each(modes)))):
        with contextlib.suppress(IndexError):  # SGLang refuses lists of unequal lengths
            if _wish(_of_prompt(call.sampling_params, prompt)) and not _of_prompt(modes, prompt):
                raise InvalidArgument("shmtensor in custom_params needs return_hidden_states")
    if call.input_embeds is not None:
        raise InvalidArgument("shmtensor in custom_params needs a prompt of tokens, and not input_embeds")
    if get_disagg().disaggregation_mode != "null":
        raise InvalidArgument("shmtensor in custom_params needs one server for both prefill and decode")


def _named(parameters: Any, prefix: str) -> Any:
    if not _wish(parameters):
        return parameters
    # Before several samples SGLang runs their prompt alone, with no new tokens and for no reader.
    has_rehearsal = parameters.get("n", 1) != 1
    if has_rehearsal and parameters.get("max_new_tokens") == 0:
        raise InvalidArgument("shmtensor in custom_params needs at least one new token if n is above 1")
    name = {"prefix": prefix, "has_rehearsal": has_rehearsal}
    return parameters | {"custom_params": parameters["custom_params"] | {_keys.PARAMETER: name}}


class _Call:
    def __init__(self, manager: Any, call: Any, node: str | None) -> None:
        _check(call)
        self._manager, self._call, self._node = manager, call, {"node": node} if node else {}
        self._given, self.prefix = call.sampling_params, _keys.new_prefix()
        named = [_named(parameters, self.prefix) for parameters in _each(self._given)]
        call.sampling_params = named if isinstance(self._given, list) else named[0]
        self._announced: set[int] = set()
        self._finished: set[int] = set()

    def answer(self, choice: int, info: dict[str, Any], problem: str | None) -> None:
        """`info` is an output's meta_info."""
        reason, error = info.get("finish_reason"), None
        if reason is not None:
            self._finished.add(choice)
            error = "the request did not finish" if reason["type"] == "abort" else problem
        if not _wish(_of_prompt(self._given, choice // self._call.parallel_sample_num)):
            return
        key = _keys.key_of(self.prefix, info["id"])
        reply = {"error": error} if error else {"handle": key, **self._node}
        if error:
            self.withdraw(key)
        news = getattr(self._call, NEWS, None)
        if news is None:
            info["hidden_states"] = reply
            return
        info.pop("hidden_states", None)
        if error or choice not in self._announced:
            self._announced.add(choice)
            news.append((choice, reply))

    def is_answered(self) -> bool:
        call = self._call
        return bool(self._finished) and len(self._finished) == call.batch_size * call.parallel_sample_num

    def withdraw(self, prefix: str) -> None:
        from sglang.srt.managers.io_struct import AbortReq

        self._manager._dispatch_to_scheduler(AbortReq(rid=prefix))


class _FrontEnd:
    def __init__(self, options: Options, link: Link) -> None:
        self._options, self._link = options, link
        self._asking: asyncio.Task[str | None] | None = None

    async def with_handles(self, outputs: Any, manager: Any, obj: Any, request: Any) -> AsyncIterator[Any]:
        call, has_client = _Call(manager, obj, self._options.node), True
        try:
            async with contextlib.aclosing(outputs):
                async for output in outputs:
                    is_end = any(each["meta_info"].get("finish_reason") for each in _each(output))
                    problem = await self._problem() if is_end else None
                    if is_end and request is not None and not obj.background:
                        # SGLang looks only every few seconds, and would reply to a closed connection.
                        has_client = has_client and not await request.is_disconnected()
                    for choice, each in enumerate(_each(output)):
                        call.answer(each.get("index", choice), each["meta_info"], problem)
                    if not has_client:
                        call.withdraw(call.prefix)
                    yield output
        finally:
            if not call.is_answered():
                call.withdraw(call.prefix)

    async def _problem(self) -> str | None:
        """Replies that end together share one question to the daemon."""
        if self._asking is None or self._asking.done():
            self._asking = asyncio.create_task(asyncio.to_thread(self._link.problem))
        return await asyncio.shield(self._asking)
