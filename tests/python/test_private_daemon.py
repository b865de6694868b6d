import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import shmtensor
from support.processes import eventually, in_child, is_alive, script


def traces_of(socket):
    """A function that lists the daemon's folder and segments."""
    prefix = Path(socket + ".registry").readlink().stem
    return lambda: [*Path("/dev/shm").glob(prefix + "*"), *filter(Path.exists, [Path(socket).parent])]


@pytest.mark.parametrize("killed", [False, True])
def test_close_leaves_nothing_even_if_the_daemon_was_killed(killed):
    with shmtensor.Daemon(capacity="16M") as daemon:
        traces = traces_of(daemon.socket)
        in_child(daemon.close)  # only its owner can stop it
        shmtensor.Client(daemon.socket).put("a", {"x": np.ones(9)}, placement="named")
        assert traces()
        if killed:
            os.kill(daemon.pid, signal.SIGKILL)
    assert traces() == []


def test_it_leaves_nothing_when_its_parents_whole_group_is_killed():
    code = """
        import threading
        made = []
        thread = threading.Thread(target=lambda: made.append(shmtensor.Daemon("16M")))
        thread.start(), thread.join()
        shmtensor.Client(made[0].socket).put("a", {"x": np.ones(9)})
        print(made[0].socket, made[0].pid)
        time.sleep(99)
    """
    with script(code, start_new_session=True) as parent:
        socket, pid = parent.stdout.readline().split()
        traces = traces_of(socket)
        os.killpg(parent.pid, signal.SIGKILL)
    eventually(lambda: not is_alive(pid))
    assert traces() == []


def test_a_daemon_that_cannot_start_says_why():
    with pytest.raises(shmtensor.Unavailable, match='"lots" is not a size'):
        shmtensor.Daemon(capacity="lots")


def test_a_daemon_that_logs_has_not_failed():
    for _ in range(10):
        with shmtensor.Daemon("16M", args=["--log-level", "info"]) as daemon:
            assert shmtensor.Client(daemon.socket).list() == []


def test_the_demo(tmp_path):
    demo = [sys.executable, "-m", "shmtensor", "demo"]
    output = subprocess.check_output(demo, text=True)
    for line in (
        "'sweep.wav' as qwen2.5-omni",
        "'gradient.bmp' as qwen2.5-vl",
        "frame_tensor uint8[8, 3, 336, 588]: copy",
        "hidden bfloat16[700,3584]",
    ):
        assert line in output
    failed = subprocess.run([*demo, tmp_path / "absent.mp4"], capture_output=True, text=True)
    assert failed.returncode == 1 and failed.stderr.startswith("NotFound: cannot open")
