"""A real SGLang server. Its caller runs in a network that has only loopback, after environment.prepare()."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil
import requests

from support.processes import eventually
from support.servers import counts_in
from tests.sglang.environment import IS_ON_GPU

# Without the cap on tokens, SGLang takes most of the machine's memory.
SMALL = {"max_total_tokens": 8192, "skip_server_warmup": True}
if IS_ON_GPU:
    SMALL |= {"attention_backend": "triton", "mem_fraction_static": 0.3}  # for tiny heads, and two servers
else:
    SMALL |= {"device": "cpu", "attention_backend": "torch_native"}
# When SGLang fails it kills whole trees of processes. It must see only its own, and they all end with it.
OWN_PROCESSES = ["unshare", "--pid", "--fork", "--mount-proc", "--kill-child"]


class Server:
    def __init__(self, process, port, log):
        self.process, self.url, self.log = process, f"http://127.0.0.1:{port}", log

    def post(self, path, timeout=300, **body):
        reply = requests.post(self.url + path, json=body, timeout=timeout)
        assert reply.ok, reply.text
        return reply.json()

    def is_up(self):
        assert self.process.poll() is None, self.log.read_text()
        time.sleep(0.2)
        with contextlib.suppress(requests.ConnectionError):
            return requests.get(self.url + "/health", timeout=120).ok
        return False

    def processes(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def files_in_shm(self):
        """Those that it has mapped. They go by inode, because a semaphore is mapped under another name."""
        lines = []
        with contextlib.suppress(psutil.NoSuchProcess):
            for process in self.processes():
                with contextlib.suppress(OSError):
                    lines += Path(f"/proc/{process.pid}/maps").read_text().splitlines()
        inodes = {int(line.split()[4]) for line in lines if " /dev/shm/" in line}
        return {Path(entry.path) for entry in os.scandir("/dev/shm") if entry.inode() in inodes}

    def remove_own_files(self):
        """Those that SGLang leaves behind when it is killed, also without the plug-in."""
        for path in self.files_in_shm():
            if path.name.startswith(("sem.", "sglang_loads_")):
                path.unlink(missing_ok=True)

    def counts(self, plugin):
        """The plug-in's counters in /metrics, by outcome. The server needs enable_metrics."""
        return counts_in(requests.get(self.url + "/metrics", timeout=60).text, plugin)

    def warnings(self):
        return [line for line in self.log.read_text().splitlines() if "shmtensor: " in line]


@contextlib.contextmanager
def serving(model, log, variables=None, **flags):
    """`log` is a Path. A flag is named as in Python, and True if it takes no value."""
    assert [name for _, name in socket.if_nameindex()] == ["lo"], (
        "run this with ./dev, or under unshare --net"
    )
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    command = [*OWN_PROCESSES, sys.executable, "-m", "sglang.launch_server", f"--model-path={model}"]
    for name, value in (SMALL | {"host": "127.0.0.1", "port": port} | flags).items():
        text = value if isinstance(value, str) else json.dumps(value)
        command.append(f"--{name.replace('_', '-')}" + ("" if value is True else f"={text}"))
    env = os.environ | (variables or {})
    with (
        log.open("w") as out,
        subprocess.Popen(command, env=env, stdout=out, stderr=out, start_new_session=True) as process,
    ):
        server = Server(process, port, log)
        try:
            eventually(server.is_up, 900)
            yield server
        finally:
            server.remove_own_files()
            process.kill()
