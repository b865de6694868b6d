"""Takes from vLLM's start what costs most on a CPU. Run as a module, it is the `vllm` command."""

import dataclasses
import gc
import os

gc.set_threshold(100_000)  # as environment.prepare() does


def register():
    import vllm.envs
    from vllm.model_executor.models import registry

    # Each new interpreter would import all of vLLM again. Forking is the default of vLLM as a library.
    method = os.environ.get("START_METHOD", "fork")
    vllm.envs.environment_variables["VLLM_WORKER_MULTIPROC_METHOD"] = lambda: method
    registry._run_in_subprocess = lambda inspect: inspect()
    # vLLM collects many times to measure a GPU's memory, and each full collection takes half a second.
    collect = gc.collect
    gc.collect = lambda generation=1: collect(min(generation, 1))
    if os.environ.get("TRITON_INTERPRET"):
        _hurry_interpreter()


def _hurry_interpreter():
    """Half of its time goes into patching the language for each launch, and into looking for overflows."""
    from triton.runtime import interpreter

    builder, patch, patched = interpreter.interpreter_builder, interpreter._patch_lang, set()
    builder.options = dataclasses.replace(builder.options, sanitize_overflow=False)

    def patch_for_good(function):
        if function.__module__ not in patched:
            patched.add(function.__module__)
            patch(function)
        return interpreter._LangPatchScope()

    interpreter._patch_lang = patch_for_good


if __name__ == "__main__":
    from vllm.entrypoints.cli.main import main

    main()
