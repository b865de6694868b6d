"""Finds a request's stop string in the engine, to which the front end reports one as an abort."""

from typing import Any

from . import _private


class StopStrings:
    def __init__(self, model_config: Any) -> None:
        self._tokenizer = None
        if not _private.HANDLES.missing:
            from vllm.tokenizers import cached_tokenizer_from_config

            self._tokenizer = cached_tokenizer_from_config(model_config)

    def tokens_up_to_one(self, request: Any) -> int | None:
        """How many generated tokens the reply has, if one ended it. The engine may have run ahead."""
        if self._tokenizer is None or not getattr(request.sampling_params, "stop", None):
            return None
        from vllm.v1.engine.detokenizer import IncrementalDetokenizer

        detokenizer = IncrementalDetokenizer.from_new_request(self._tokenizer, request)
        for count, token_id in enumerate(request.output_token_ids, 1):
            if detokenizer.update([token_id], False):
                return count
        return None
