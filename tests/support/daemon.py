"""A real shmtensord that a test can stop, kill and start again."""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

import shmtensor
from support.paths import BIN
from support.processes import children_of, eventually, stopped


class RealDaemon:
    def __init__(self, *args, capacity="64M", env=None, programs=BIN):
        self.folder = Path(tempfile.mkdtemp(prefix="shmt-test-"))
        self.folder.chmod(0o755)
        self.socket = str(self.folder / "daemon.sock")
        self.args = [*args, "--capacity", capacity]
        self.env = os.environ | (env or {})
        self.programs = programs
        self.launcher = []
        self.process = None
        self.prefix = None

    def command(self, *args):
        return [
            *self.launcher,
            self.programs / "shmtensord",
            "--socket",
            self.socket,
            *self.args,
            *map(str, args),
        ]

    def start(self, *args):
        self.process = subprocess.Popen(self.command(*args), env=self.env)
        eventually(self._listens)
        self.prefix = os.readlink(self.socket + ".registry").removeprefix("/dev/shm/").rsplit(".", 2)[0]
        return self

    def _listens(self):
        assert self.process.poll() is None, "the daemon did not start"
        with socket.socket(socket.AF_UNIX) as probe:
            return probe.connect_ex(self.socket) == 0

    def run(self, *args):
        """Runs a second shmtensord on this socket to its end."""
        return subprocess.run(self.command(*args), env=self.env, capture_output=True, text=True, timeout=60)

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        status, self.process = self.process.wait(60), None
        assert status == (-how if how == signal.SIGKILL else 0)

    def restart(self, how=signal.SIGKILL, *args):
        self.stop(how)
        self.start(*args)

    def paused(self):
        return stopped(self.process.pid)

    def client(self, **options):
        return shmtensor.Client(self.socket, **options)

    def hasty_client(self):
        """Gives a silent daemon up after a second. With less, it would give up a busy machine's too."""
        return self.client(daemon_timeout=1)

    def tool(self, name, *args, **options):
        options = {"capture_output": True, "text": True, "timeout": 120, **options}
        return subprocess.run([BIN / name, "--socket", self.socket, *map(str, args)], env=self.env, **options)

    def workers(self):
        return children_of(self.process.pid, "shmtensor-worke")

    def segments(self):
        return sorted(Path("/dev/shm").glob(f"{self.prefix}.*"))

    def close(self):
        with contextlib.ExitStack() as finish:
            finish.callback(shutil.rmtree, self.folder)
            finish.callback(self._purge)
            if self.process is not None:
                self.stop()

    def _purge(self):
        assert self.run("--purge").returncode == 0
        assert self.segments() == []
