"""Takes from vLLM's start what costs most on a CPU. Run as a module, it is the `vllm` command."""

import gc
import os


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


if __name__ == "__main__":
    gc.set_threshold(100_000)
    from vllm.entrypoints.cli.main import main

    main()
