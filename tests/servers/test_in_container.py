"""All three plug-ins in one `vllm serve` with two API servers, no daemon, and Docker's 64 MiB of /dev/shm."""

import itertools
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import requests

import shmtensor
from servers.chats import about_image
from servers.engines import EXTRACTING, encoder_connector, hidden_states_connector, serving
from support import needs
from support.processes import children_of, eventually, on_own_machine


@needs.namespaces
def test_it_starts_its_own_daemon_and_counts_in_metrics(qwen, tmp_path):
    log = tmp_path / "log"
    command = [*on_own_machine("64M"), sys.executable, "-m", "servers.test_in_container", qwen, log]
    ended = subprocess.run(command, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr + log.read_text()[-3000:]


def inside(qwen, log):
    layers = {"draft_model_config": {"hf_config": {"eagle_aux_hidden_state_layer_ids": [1, 2]}}}
    with serving(
        qwen,
        log,
        {"VLLM_MEDIA_CONNECTOR": "shmtensor", "VLLM_SERVER_DEV_MODE": "1"},
        api_server_count=2,
        distributed_executor_backend="uni",
        ec_transfer_config=encoder_connector(),
        kv_transfer_config=hidden_states_connector(timeout=0.1),
        speculative_config=EXTRACTING | layers,
        skip_mm_profiling=True,
    ) as server:
        use(server, shmtensor.Client())
        lines = log.read_text().splitlines()
        assert sum("--shm-size" in line and "WARNING" not in line for line in lines) == 1
        assert any("cannot send embeddings after all" in line for line in lines)
        kill_its_daemon(server)


def kill_its_daemon(server):
    (daemon,) = children_of(1, "shmtensord")  # only this container's processes are visible
    os.kill(daemon, signal.SIGKILL)
    misses, seeds = server.counts("image")["miss"], itertools.count(100)

    def uses_a_new_daemon():
        server.post("/v1/chat/completions", messages=about_image(next(seeds)), max_tokens=1)
        return server.counts("image")["miss"] > misses

    eventually(uses_a_new_daemon)


def use(server, client):
    def chat(seed):
        reply = server.post("/v1/chat/completions", messages=about_image(seed), max_tokens=1)
        sample = client.take(reply["kv_transfer_params"]["handle"], timeout=30)
        assert sample["hidden_states"].shape == (reply["usage"]["prompt_tokens"], 2, 64)

    assert server.warnings() == []
    assert server.counts("encoder_cache") == {"hit": 0, "miss": 0, "fallback": 0}
    for seed in range(8):  # each on a new connection, so that both API servers get some
        chat(seed)
    eventually(lambda: len(client.list("encoder/")) == 8)
    for cache in ("encoder", "prefix"):
        assert requests.post(f"{server.url}/reset_{cache}_cache").ok
    chat(0)

    eventually(lambda: server.counts("hidden_states") == {"hit": 9, "miss": 0, "fallback": 0})
    for _ in range(4):  # whichever of them answers
        assert server.counts("encoder_cache") == {"hit": 1, "miss": 8, "fallback": 0}
        images = server.counts("image")  # the repeated one is a hit only in an API server that has seen it
        assert images.total() == 9 and images["miss"] >= 8 and images["fallback"] == 0, images

    room = client.stats()["capacity_bytes"] - (256 << 10)
    assert room < 16 << 20
    with client.create("filler", {"x": ((room,), "uint8")}):
        reply = server.post("/v1/completions", prompt=[1] * 2000, max_tokens=1)
        with pytest.raises(shmtensor.Aborted, match=r"cannot reserve.*--shm-size"):
            client.take(reply["kv_transfer_params"]["handle"], timeout=30)
    eventually(lambda: server.counts("hidden_states")["miss"] == 1)


if __name__ == "__main__":
    inside(sys.argv[1], Path(sys.argv[2]))
