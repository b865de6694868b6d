"""Two nodes on this machine: network namespaces that are joined only to each other."""

import contextlib
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from support.daemon import RealDaemon
from support.paths import BIN
from support.processes import eventually, stopped

HOSTS = "192.0.2.1", "192.0.2.2"
SECRET = "0123456789abcdef" * 4
HAS_UCX = (BIN / "shm-gateway").exists() and b"libucp" in (BIN / "shm-gateway").read_bytes()
_UCX = pytest.param("ucx", marks=pytest.mark.skipif(not HAS_UCX, reason="this build has no UCX"))
with_ucx = pytest.mark.parametrize("transport", [_UCX])
with_each_transport = pytest.mark.parametrize("transport", [pytest.param(None, id="tls"), _UCX])


class Node:
    """A namespace with a daemon and a gateway. Clients reach both by their sockets, from any namespace."""

    def __init__(self, cleanup, host, other_host, capacity, transport):
        # UCX finds its interfaces in /sys, which shows those of the namespace that has mounted it.
        setup = "mount -t sysfs none /sys && ip link set lo up && echo && exec cat"
        command = ["unshare", "--net", "--mount", "sh", "-c", setup]
        holder = cleanup.enter_context(
            subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        )
        cleanup.callback(holder.kill)
        assert holder.stdout.readline() == b"\n"
        self.pid, self.host, self.name = holder.pid, host, f"{host}:7421"
        self.other_host = other_host
        self.transport = transport  # None leaves it to the gateway
        self.enter = ["nsenter", f"--target={holder.pid}", "--net", "--mount", f"--wd={Path.cwd()}"]
        self.daemon = RealDaemon("--log-level=warning", capacity=capacity)
        self.daemon.launcher = self.enter
        cleanup.callback(self.daemon.close)
        self.secret_file = self.daemon.folder / "secret"
        self.secret_file.touch(0o600)
        self.secret_file.write_text(SECRET + "\n")
        self.gateway = None
        cleanup.callback(self.stop_gateway)

    def ip(self, words):
        return subprocess.check_output([*self.enter, "ip", *words.split()], text=True)

    def gateway_command(self, *args):
        sockets = ["--listen", self.name, "--socket", self.daemon.socket]
        args += ("--transport", self.transport) if self.transport else ()
        return [*self.enter, BIN / "shm-gateway", *sockets, "--secret-file", self.secret_file, *args]

    def start_gateway(self, *args, **variables):
        self.gateway = subprocess.Popen(self.gateway_command(*args), env=self.daemon.env | variables)
        eventually(self._gateway_listens)

    def _gateway_listens(self):
        assert self.gateway.poll() is None, "the gateway did not start"
        with socket.socket(socket.AF_UNIX) as probe:
            return probe.connect_ex(self.daemon.socket + ".gateway") == 0

    def stop_gateway(self, how=signal.SIGTERM):
        if self.gateway is not None:
            self.gateway.send_signal(how)
            status, self.gateway = self.gateway.wait(60), None
            assert status == (-how if how == signal.SIGKILL else 0)

    def restart_gateway(self, *args, **variables):
        self.stop_gateway(signal.SIGKILL)
        self.start_gateway(*args, **variables)

    def paused_gateway(self):
        return stopped(self.gateway.pid)

    @contextlib.contextmanager
    def unplugged(self):
        """What it sends is dropped, and neither end is told."""
        self.ip(f"neighbour replace {self.other_host} dev wire lladdr 02:00:00:00:00:99 nud permanent")
        try:
            yield
        finally:
            self.ip("neighbour flush dev wire nud permanent")

    def reset_links(self):
        subprocess.run([*self.enter, "ss", "--kill", "--tcp", "dst", self.other_host], capture_output=True)

    def traffic_control(self, words):
        subprocess.run([*self.enter, "tc", "qdisc", *words.split()], check=True)

    def metrics(self):
        lines = self.daemon.tool("shm-ls", "--metrics").stdout.splitlines()
        named = (
            line.removeprefix("shmtensor_gateway_").split()
            for line in lines
            if line.startswith("shmtensor_gateway_")
        )
        return {name: int(value) for name, value in named}

    def open_ports(self):
        rows = subprocess.check_output([*self.enter, "ss", "-Hlntu"], text=True).splitlines()
        return [row.split()[4] for row in rows]

    def holds_nothing(self):
        with self.daemon.client() as client:
            return client.stats()["reserved_bytes"] == 0


@contextlib.contextmanager
def two_nodes(capacity="128M", transport=None):
    with contextlib.ExitStack() as cleanup:
        nodes = [Node(cleanup, *hosts, capacity, transport) for hosts in (HOSTS, HOSTS[::-1])]
        nodes[0].ip(f"link add wire type veth peer name wire netns {nodes[1].pid}")
        for node in nodes:
            node.ip(f"address add {node.host}/24 dev wire")
            node.ip("link set wire up")
        for node in nodes:
            node.daemon.start()
            eventually(lambda node=node: "state UP" in node.ip("link show wire"))
            node.start_gateway()
        yield nodes
