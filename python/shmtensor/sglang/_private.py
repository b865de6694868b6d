"""Every inner name of SGLang's that its hidden states need. Those of media are with their parts."""

from .._serving.borrowed import Borrowed
from .._serving.link import logger


def _of(owner: str, *names: str) -> list[str]:
    return [f"sglang.srt.{owner}{name}" for name in names]


HIDDEN_STATES = Borrowed(
    logger,
    "hidden states go into SGLang's replies, and get no handles",
    (
        *_of("runtime_context:", "get_disagg", "get_exec", "is_scheduler_io_rank"),
        *_of("environ:", "envs.SGLANG_RUST_SERVER"),
        # The front end.
        *_of(
            "managers.tokenizer_manager:TokenizerManager.",
            "generate_request(obj, request)",
            "_dispatch_to_scheduler",
        ),
        *_of("managers.io_struct:", "AbortReq.rid"),
        *_of(
            "managers.io_struct:GenerateReqInput.",
            *("background", "batch_size", "input_embeds", "is_single", "parallel_sample_num"),
            *("return_hidden_states", "sampling_params", "stream"),
        ),
        *_of(
            "entrypoints.openai.",
            "utils:process_hidden_states_for_response(hidden_states)",
            "serving_chat:OpenAIServingChat._generate_chat_stream(adapted_request)",
            "serving_completions:OpenAIServingCompletion._generate_completion_stream(adapted_request)",
        ),
        # The scheduler.
        *_of("managers.scheduler:Scheduler.", "abort_request(recv_req)", "init_ipc_channels", "model_config"),
        *_of("managers.req_types:", "FINISH_ABORT"),
        *_of(
            "managers.req:Req.",
            *("_compute_max_prefix_len", "finished", "finished_reason", "origin_input_ids"),
            *("origin_input_ids_unpadded", "output_ids_through_stop", "return_hidden_states", "rid"),
            *("sampling_params", "seqlen", "stream"),
        ),
        *_of("managers.schedule_batch:ScheduleBatch.", "chunked_req", "prefix_lens", "reqs"),
        *_of(
            "managers.scheduler_components.batch_result_processor:SchedulerBatchResultProcessor.",
            "process_batch_result_prefill(batch)",
            "_append_prefill_hidden_states(req, logits_output, hidden_state_offset, store)",
            "_append_decode_hidden_states(req, hidden_states, start, accept_len)",
            "still_in_batch",
        ),
        *_of("managers.scheduler_components.output_streamer:_GenerationStreamAccumulator.", "accept(req)"),
    ),
)
