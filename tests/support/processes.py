import contextlib
import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile
import textwrap
import time
from pathlib import Path


def eventually(condition, seconds=30):
    """Waits for a true result, and returns it."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.003)
    return result


def status_of(pid):
    """(command, state, parent), or None if there is no such process."""
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        head, _, tail = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")
        return head.partition("(")[2], tail.split()[0], int(tail.split()[1])
    return None


def context_switches(pid):
    """Of all its threads: a process that sleeps has none."""
    statuses = "".join(path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/status"))
    return sum(int(line.split()[1]) for line in statuses.splitlines() if "ctxt_switches" in line)


def is_alive(pid):
    status = status_of(pid)
    return status is not None and status[1] != "Z"


def children_of(parent, command):
    statuses = {int(pid): status_of(pid) for pid in os.listdir("/proc") if pid.isdigit()}
    return [pid for pid, s in statuses.items() if s and s[0] == command and s[1] != "Z" and s[2] == parent]


@contextlib.contextmanager
def stopped(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        eventually(lambda: status_of(pid)[1] == "T")
        yield
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGCONT)


@contextlib.contextmanager
def script(code, *args, prefix=(), **options):
    """A new interpreter with shmtensor, np, os, sys and time imported; killed at the end if it still runs."""
    program = "import os, sys, time, numpy as np, shmtensor\n" + textwrap.dedent(code)
    command = [*prefix, sys.executable, "-u", "-c", program, *map(str, args)]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, **options
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def in_child(function):
    """Calls the function in a forked child, and gives its result or raises its exception here."""
    receiver, sender = multiprocessing.Pipe(duplex=False)
    if (pid := os.fork()) == 0:
        try:
            sender.send((function(), None))
        except BaseException as error:
            sender.send((None, error))
        finally:
            os._exit(0)
    sender.close()
    try:
        result, error = receiver.recv()
    finally:
        os.waitpid(pid, 0)
    if error is not None:
        raise error
    return result


def with_own_shm(size):
    """A prefix for script(), under which /dev/shm is an empty tmpfs that nothing else sees."""
    return ["unshare", "-m", "sh", "-c", f'mount -t tmpfs -o size={size} none /dev/shm && exec "$@"', "sh"]


def on_own_machine(shm_size):
    """A prefix for script(): an empty /dev/shm and /run, no configured daemon, and no survivors."""
    mounts = f"mount -t tmpfs -o size={shm_size} none /dev/shm && mount -t tmpfs none /run"
    unshare = ["unshare", "-mpf", "--mount-proc", "--kill-child"]
    return [*unshare, "sh", "-c", f'{mounts} && env -u SHMTENSOR_SOCKET -u XDG_RUNTIME_DIR "$@"', "sh"]


@contextlib.contextmanager
def traced(pid, calls):
    """Gives a list that afterwards has a line for each of these system calls by the first thread."""
    lines = []
    with tempfile.NamedTemporaryFile("r") as log:
        command = ["strace", "-o", log.name, "-s0", "-e", calls, "-p", str(pid)]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as tracer:
            assert "attached" in tracer.stderr.readline()
            try:
                yield lines
            finally:
                # It misses a signal that comes just before it starts to wait for its tracee.
                eventually(lambda: tracer.terminate() or tracer.poll() is not None)
        lines += log.read().splitlines()


# For programs that open ports: a network of their own, with nothing but loopback.
LOOPBACK_ONLY = ["unshare", "-rn", "sh", "-c", 'PATH=$PATH:/sbin ip link set lo up && exec "$@"', "sh"]
