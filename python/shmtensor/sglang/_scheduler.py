"""Takes a request's rows from each step's result, before SGLang would make lists of them."""

import functools
import weakref
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from .._serving import metrics
from .._serving.borrowed import around
from .._serving.link import Link
from .._serving.options import Options
from .._serving.state_writer import StateWriter
from . import _keys
from ._deliveries import Delivery, Streamed, Whole
from ._recording import Recording


def hook(options: Options, link: Link) -> None:
    from sglang.srt.managers.req import Req
    from sglang.srt.managers.scheduler import Scheduler
    from sglang.srt.managers.scheduler_components import batch_result_processor, output_streamer

    keeper, results = _Keeper(options, link), batch_result_processor.SchedulerBatchResultProcessor
    around(Scheduler, "init_ipc_channels")(keeper.start)
    around(Scheduler, "abort_request")(keeper.withdraw)
    around(Req, "__init__")(keeper.admit)
    around(Req, "_compute_max_prefix_len")(_forgo_prefix_cache)
    around(results, "process_batch_result_prefill")(keeper.note_chunk)
    around(results, "_append_prefill_hidden_states")(keeper.take_prefilled)
    around(results, "_append_decode_hidden_states")(keeper.take_decoded)
    around(output_streamer._GenerationStreamAccumulator, "accept")(keeper.publish)


def _name_of(req: Any) -> dict[str, Any] | None:
    """What the front end has written into a request that asks for a handle."""
    custom = req.return_hidden_states and req.sampling_params.custom_params
    name = custom.get(_keys.PARAMETER) if isinstance(custom, dict) else None
    return name if isinstance(name, dict) and _keys.is_prefix(name.get("prefix")) else None


def _forgo_prefix_cache(original: Any, req: Any, *arguments: Any, **keywords: Any) -> Any:
    """The cache has no hidden states. All ranks decide alike, and the request still fills the cache."""
    needs_all = req.return_hidden_states is True and _name_of(req)
    return 0 if needs_all else original(req, *arguments, **keywords)


def _recording_of(req: Any) -> Recording | None:
    """None also where another rank writes."""
    return getattr(req, "shmtensor_recording", None)


def _rows_due(req: Any) -> int:
    """The model has not seen the last token, and speculation can run past the end."""
    return len(req.origin_input_ids) + max(len(req.output_ids_through_stop) - 1, 0)


def _token_ids(req: Any) -> Any:
    # Where SGLang has put hashes in the place of an image's tokens, it keeps the real ones too.
    prompt, real = req.origin_input_ids, req.origin_input_ids_unpadded
    return (real if len(real) == len(prompt) else prompt) + req.output_ids_through_stop[:-1]


class _Keeper:
    """Its methods are hooks, which get SGLang's own first."""

    def __init__(self, options: Options, link: Link) -> None:
        self._options, self._link = options, link
        self._writer: StateWriter | None = None
        self._appender = ThreadPoolExecutor(1, "shmtensor-streams")
        # Each lives as long as its request, or the work that is left for it.
        self._deliveries: weakref.WeakValueDictionary[str, Delivery] = weakref.WeakValueDictionary()
        self._chunk: tuple[Any, int] | None = None  # this step's request with more chunks, and its position

    def start(self, original: Any, scheduler: Any, *arguments: Any, **keywords: Any) -> None:
        from sglang.srt.runtime_context import get_exec, is_scheduler_io_rank

        original(scheduler, *arguments, **keywords)
        if is_scheduler_io_rank() and get_exec().features.return_hidden_states_mode:
            self._scheduler = scheduler
            count = functools.partial(metrics.count, "hidden_states")
            self._writer = StateWriter(self._options, self._link, count)
            metrics.show("hidden_states")
            self._link.start()

    def admit(self, original: Any, req: Any, *arguments: Any, **keywords: Any) -> None:
        original(req, *arguments, **keywords)
        name = _name_of(req)
        if name is None or self._writer is None:
            return
        if name.get("has_rehearsal") and req.sampling_params.max_new_tokens == 0:
            return
        key, is_last_only = _keys.key_of(name["prefix"], req.rid), req.return_hidden_states == "last"
        delivery = (
            Streamed(self._writer, key, req.rid, self._appender)
            if req.stream
            else Whole(self._writer, key, req.rid)
        )
        self._deliveries[key] = delivery
        req.shmtensor_recording = Recording(delivery, self._scheduler.model_config.hidden_size, is_last_only)

    def note_chunk(self, original: Any, results: Any, batch: Any, *arguments: Any, **keywords: Any) -> Any:
        for index, req in enumerate(batch.reqs):
            if req is batch.chunked_req and _recording_of(req) and results.still_in_batch(req):
                self._chunk = req, batch.prefix_lens[index]
        try:
            return original(results, batch, *arguments, **keywords)
        finally:
            self._chunk = None

    def take_prefilled(
        self, original: Any, results: Any, *, req: Any, store: bool = True, **step: Any
    ) -> Any:
        """SGLang would store only the last chunk. The step's new token is not in the request yet."""
        if _name_of(req) is None:
            return original(results, req=req, store=store, **step)
        start, end = step["hidden_state_offset"], original(results, req=req, store=False, **step)
        recording, is_chunk = _recording_of(req), self._chunk is not None and self._chunk[0] is req
        if recording and (store or is_chunk):
            position = self._chunk[1] if self._chunk and is_chunk else req.seqlen - (end - start)
            recording.expect(len(req.origin_input_ids), req.sampling_params.max_new_tokens)
            recording.add(position, step["logits_output"].hidden_states, start, end - start)
        return end

    def take_decoded(self, original: Any, *, req: Any, **step: Any) -> None:
        """The step's new tokens are in the request already."""
        if _name_of(req) is None:
            original(req=req, **step)
        elif recording := _recording_of(req):
            position = req.seqlen - 1 - step["accept_len"]
            count = min(step["accept_len"], _rows_due(req) - position)
            recording.add(position, step["hidden_states"], step["start"], count)

    def publish(self, original: Any, accumulator: Any, *, req: Any) -> None:
        if (recording := _recording_of(req)) and req.finished():
            from sglang.srt.managers.req_types import FINISH_ABORT

            req.shmtensor_recording = None
            if isinstance(req.finished_reason, FINISH_ABORT):
                recording.delivery.drop()
            else:
                recording.finish(_token_ids(req))
        original(accumulator, req=req)

    def withdraw(self, original: Any, scheduler: Any, recv_req: Any) -> Any:
        if self._writer is not None and _keys.is_prefix(recv_req.rid):
            for key, delivery in list(self._deliveries.items()):
                if key.startswith(recv_req.rid):
                    delivery.drop()
            self._writer.failures.withdraw(recv_req.rid)
        return original(scheduler, recv_req)
