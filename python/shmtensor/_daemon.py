from __future__ import annotations

import atexit
import functools
import os
import secrets
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterable

from . import _programs
from ._errors import InvalidArgument, Unavailable

_MAX_FOLDER_BYTES = 64  # so that the socket's path stays within the kernel's 108 bytes


class Daemon:
    """A private shmtensord, for notebooks, tests and single jobs.

    It stops, and deletes its objects, on close() or when this process ends, however that ends.
    """

    def __init__(
        self,
        capacity: str | int = "1G",
        *,
        workers: int | None = None,
        eviction: str = "auto",
        disk: str | os.PathLike[str] | None = None,
        disk_capacity: str | int | None = None,
        cuda_pools: Iterable[str] = (),
        args: Iterable[str] = (),
    ) -> None:
        """`eviction` is "auto", "lru" or "epochs". `cuda_pools` are like "0:2G,fd", and `args` more flags.

        `disk` is a folder that keeps computed results, up to `disk_capacity`, and outlasts the daemon.
        """
        if (disk is None) != (disk_capacity is None):
            raise InvalidArgument("disk and disk_capacity go together")
        if disk is not None:
            os.makedirs(disk, 0o700, exist_ok=True)  # the daemon would only warn, in a log that nobody sees
        temporary = tempfile.gettempdir()
        parent = temporary if len(os.fsencode(temporary)) <= _MAX_FOLDER_BYTES else "/tmp"
        # The daemon makes the folder, and so also removes it.
        self.socket = os.path.join(parent, f"shmtensor-{secrets.token_hex(8)}", "daemon.sock")
        program = [_programs.find("shmtensord"), "--socket", self.socket, "--log-level", "error"]
        options = [
            "--ephemeral",
            f"--capacity={capacity}",
            f"--eviction={eviction}",
            f"--stop-with={os.getpid()}",
        ]
        options += [] if workers is None else [f"--workers={workers}"]
        options += [] if disk is None else [f"--disk={os.fspath(disk)}", f"--disk-capacity={disk_capacity}"]
        options += [*(f"--cuda-pool={pool}" for pool in cuda_pools), *args]
        options += ["--require-cuda-pools"] * any(word.startswith("--cuda-pool") for word in options)

        with tempfile.TemporaryFile("w+", errors="replace") as log:
            # In a session of its own, so that a signal to this process's group cannot cut its cleanup short.
            process = subprocess.Popen(
                program + options, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
            )
            self.pid = process.pid
            # Not tied to this object's life, so that Client(Daemon().socket) works.
            self._stop = functools.partial(_stop, process, program, self.socket, os.getpid())
            atexit.register(self._stop)
            while not os.path.exists(self.socket) and process.poll() is None:
                time.sleep(0.002)
            if process.poll() is not None:
                log.seek(0)
                problem = log.read().strip()
                self.close()
                raise Unavailable(f"shmtensord did not start: {problem or f'status {process.returncode}'}")

    def close(self) -> None:
        atexit.unregister(self._stop)
        self._stop()

    def __enter__(self) -> Daemon:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _stop(process: subprocess.Popen[bytes], program: list[str], socket: str, owner: int) -> None:
    if os.getpid() != owner:
        return
    process.terminate()
    try:
        process.wait(10)
    except subprocess.TimeoutExpired:
        process.kill()
    if process.wait() != 0:
        subprocess.run([*program, "--purge"], check=False)
        shutil.rmtree(os.path.dirname(socket), ignore_errors=True)
