"""A real vLLM, in this process or as `vllm serve`."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil
import requests

from support.processes import eventually
from support.servers import counts_in

SMALL = {
    "enforce_eager": True,
    "kv_cache_memory_bytes": 8 << 20,
    "max_model_len": 2048,
    "gpu_memory_utilization": 0.1,
    "kernel_config": {"enable_jit_warmup": False},
}
# vLLM copies the tokenizer for each of these threads, several times over, and a real one is large.
ONE_TOKENIZER_THREAD = {"renderer_num_workers": 1}
EXTRACTING = {
    "method": "extract_hidden_states",
    "num_speculative_tokens": 1,
    "draft_model_config": {"hf_config": {"eagle_aux_hidden_state_layer_ids": [1, 2, 3, 4]}},
}


def hidden_states_connector(name="ShmtensorHiddenStates", **options):
    return {"kv_connector": name, "kv_role": "kv_producer", "kv_connector_extra_config": options}


def encoder_connector(**options):
    return {
        "ec_connector": "ShmtensorEncoderCache",
        "ec_role": "ec_both",
        "ec_connector_extra_config": options,
    }


@contextlib.contextmanager
def engine(model, **options):
    import vllm

    llm = vllm.LLM(model, **json.loads(json.dumps(SMALL | options)), distributed_executor_backend="uni")
    try:
        yield llm
    finally:
        llm.llm_engine.engine_core.shutdown()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Server:
    def __init__(self, process, port, log):
        self.process, self.url, self.log = process, f"http://127.0.0.1:{port}", log

    def post(self, path, timeout=120, **body):
        reply = requests.post(self.url + path, json={"temperature": 0, **body}, timeout=timeout)
        assert reply.ok, reply.text
        return reply.json()

    def is_up(self):
        assert self.process.poll() is None, self.log.read_text()
        time.sleep(0.2)
        with contextlib.suppress(requests.ConnectionError):
            return requests.get(self.url + "/health", timeout=60).ok
        return False

    def counts(self, plugin):
        """The plug-in's counters in /metrics, by outcome."""
        return counts_in(requests.get(self.url + "/metrics", timeout=60).text, plugin)

    def warnings(self):
        return [
            line for line in self.log.read_text().splitlines() if "WARNING" in line and "shmtensor: " in line
        ]


@contextlib.contextmanager
def serving(model, log, variables=None, **options):
    port = free_port()
    command = [
        sys.executable,
        "-m",
        "servers.quick_start",
        "serve",
        model,
        "--host=127.0.0.1",
        f"--port={port}",
    ]
    for name, value in (SMALL | options).items():
        text = value if isinstance(value, str) else json.dumps(value)
        command.append(f"--{name.replace('_', '-')}" + ("" if value is True else f"={text}"))
    # The engine is a process of its own either way. With "1", vLLM on a CPU also gives the worker one.
    is_apart = "0" if options.get("distributed_executor_backend") == "uni" else "1"
    env = os.environ | {"VLLM_ENABLE_V1_MULTIPROCESSING": is_apart} | (variables or {})
    with (
        log.open("w") as out,
        subprocess.Popen(command, env=env, stdout=out, stderr=out, start_new_session=True) as process,
    ):
        try:
            server = Server(process, port, log)
            eventually(server.is_up, 800)
            yield server
        finally:
            queues = queues_of(process.pid)
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            for queue in queues:
                queue.unlink(missing_ok=True)


def queues_of(server):
    """The files between its engine and its workers, which a killed vLLM leaves behind."""
    words = []
    with contextlib.suppress(psutil.NoSuchProcess):
        for child in psutil.Process(server).children(recursive=True):
            with contextlib.suppress(OSError):
                words += Path(f"/proc/{child.pid}/maps").read_text().split()
    return {Path(word) for word in words if word.startswith("/dev/shm/psm_")}
