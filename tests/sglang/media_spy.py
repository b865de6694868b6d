"""A plug-in for the tests: it saves what SGLang's tokenizer manager hands to the scheduler."""

import os
import time
from pathlib import Path

FOLDER = "SHMTENSOR_TEST_SPY"
# For the benchmark: no tensors are saved, and the scheduler refuses media instead of running the model.
ONLY_TIMES = "SHMTENSOR_TEST_SPY_ONLY_TIMES"
_MANAGER = "sglang.srt.managers.tokenizer_manager.TokenizerManager"
_ITEM_FIELDS = ("feature", "offsets", "model_specific_data", "identity", "processor_fingerprint")
# SGLang's code for all Qwen-VL models imports Qwen3.5, which looks these up although it is not used.
_ABSENT_KERNELS = (
    *("fused_sigmoid_mul_cpu", "fused_qkvzba_split_reshape_cat_contiguous_cpu"),
    *("fused_qk_gemma_rmsnorm_cpu", "fused_qk_gemma_rmsnorm_with_gate_cpu"),
)


def register():
    import torch
    from sglang.srt.plugins.hook_registry import HookRegistry, HookType

    for name in _ABSENT_KERNELS:
        if not hasattr(torch.ops.sgl_kernel, name):
            setattr(torch.ops.sgl_kernel, name, None)
    folder, began = Path(os.environ[FOLDER]), {}

    def tokenize(original, manager, request, *more, **keywords):
        began[request.rid] = time.process_time()
        return original(manager, request, *more, **keywords)

    async def send(original, manager, request):
        seen, items = {"ids": list(request.input_ids)}, []
        if request.mm_inputs and ONLY_TIMES not in os.environ:
            items = request.mm_inputs.mm_items
            seen["items"] = [{name: getattr(item, name) for name in _ITEM_FIELDS} for item in items]
            seen["positions"] = request.mm_inputs.mrope_positions
        await original(manager, request)
        seen["cpu_seconds"] = time.process_time() - began.pop(request.rid)
        seen["segments"] = [getattr(item.feature, "shm_name", None) for item in items]
        torch.save(seen, folder / request.rid)

    def refuse(original, *arguments, **keywords):
        return "only timed" if keywords["is_multimodal"] else original(*arguments, **keywords)

    if ONLY_TIMES in os.environ:
        HookRegistry.register("sglang.srt.managers.utils.validate_input_length", refuse, HookType.AROUND)
    HookRegistry.register(f"{_MANAGER}._tokenize_one_request", tokenize, HookType.AROUND)
    HookRegistry.register(f"{_MANAGER}._send_one_request", send, HookType.AROUND)
