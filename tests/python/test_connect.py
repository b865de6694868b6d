"""connect(), and the daemon that it starts. Each test has a /dev/shm and processes of its own."""

import subprocess
import textwrap

import pytest

from support import needs
from support.paths import ROOT
from support.processes import on_own_machine, script

pytestmark = needs.namespaces

HELPERS = f"""
import pickle, signal, subprocess, pytest
from pathlib import Path
sys.path.append({str(ROOT / "tests")!r})
from support.paths import BIN
from support.processes import eventually, is_alive, status_of

def daemons():
    pids = [int(pid) for pid in os.listdir("/proc") if pid.isdigit()]
    return [pid for pid in pids if (status_of(pid) or "?")[0] == "shmtensord" and is_alive(pid)]

def python(code, **options):
    command = [sys.executable, "-c", "import shmtensor, numpy as np, sys; " + code]
    return subprocess.run(command, capture_output=True, text=True, check=True, timeout=50, **options)

def shmtensord(socket, *flags):
    process = subprocess.Popen([BIN / "shmtensord", "--socket", socket, "--capacity", "8M", *flags])
    eventually(lambda: os.path.exists(socket))
    return process

def end(pid, how):
    os.kill(pid, how)
    eventually(lambda: not is_alive(pid))
"""


def on_a_machine(code, shm_size="64M"):
    """Gives the standard error of the code, which must succeed."""
    program = HELPERS + textwrap.dedent(code)
    with script(program, prefix=on_own_machine(shm_size), stderr=subprocess.PIPE) as process:
        errors = process.communicate()[1]
    assert process.returncode == 0, errors
    return errors


def test_ranks_that_start_together_share_one_daemon_which_outlasts_them():
    errors = on_a_machine("""
        with pytest.raises(shmtensor.Unavailable):
            shmtensor.Client()
        go, release = os.pipe()
        ranks = []
        for rank in range(8):
            if (pid := os.fork()) == 0:
                os.close(release)
                os.environ["XDG_RUNTIME_DIR"] = f"/run/user/{rank}"
                os.read(go, 1)
                shmtensor.connect().put(f"rank/{rank}", np.full(3, rank))
                os._exit(0)
            ranks.append(pid)
        os.close(release)
        assert [os.waitpid(pid, 0)[1] for pid in ranks] == [0] * 8

        [daemon] = daemons()
        assert b"--on-demand\\x0060\\x00" in Path(f"/proc/{daemon}/cmdline").read_bytes()
        client = shmtensor.Client()
        assert [client.get(f"rank/{rank}").numpy()[0] for rank in range(8)] == list(range(8))
        assert client.stats()["capacity_bytes"] == 16 << 20
        assert "input_features" in client.audio(np.zeros(1600, np.float32), "whisper", rate=16000)
        assert "rank/7" in subprocess.check_output([BIN / "shm-ls"], text=True)
    """)
    [advice] = errors.splitlines()
    assert "only 16.0 MiB" in advice
    assert "--shm-size" in advice


def test_the_daemon_keeps_nothing_of_its_starter_and_is_silent_with_room():
    on_a_machine(
        """
        reader, writer = os.pipe()
        ignoring = "import signal; signal.signal(signal.SIGCHLD, signal.SIG_IGN); "
        assert python(ignoring + "shmtensor.connect()", pass_fds=[writer], cwd="/run").stderr == ""
        os.close(writer)
        assert os.read(reader, 1) == b""
        [daemon] = daemons()
        assert os.readlink(f"/proc/{daemon}/cwd") == "/"
        assert os.getsid(daemon) == daemon
        """,
        shm_size="1G",
    )


def test_a_configured_daemon_or_the_service_comes_first():
    on_a_machine("""
        service = shmtensord("/run/shmtensor/default.sock")
        assert shmtensor.connect().socket == "/run/shmtensor/default.sock"
        os.environ["XDG_RUNTIME_DIR"] = "/run/user"
        mine = shmtensord("/run/user/shmtensor/default.sock")
        assert shmtensor.connect().socket == "/run/user/shmtensor/default.sock"

        os.environ["SHMTENSOR_SOCKET"] = "/run/chosen.sock"
        with pytest.raises(shmtensor.Unavailable, match="/run/chosen.sock"):
            shmtensor.connect()
        del os.environ["SHMTENSOR_SOCKET"]
        assert daemons() == [service.pid, mine.pid]

        # What stopped daemons leave behind stands in nobody's way.
        end(service.pid, signal.SIGKILL)
        end(mine.pid, signal.SIGTERM)
        own = shmtensor.connect().socket
        assert own.startswith(f"/dev/shm/shmtensor-0-{shmtensor.__version__}-")
        assert shmtensor.Client().socket == own
    """)


def test_a_client_starts_it_again_after_any_end():
    on_a_machine("""
        client = shmtensor.connect()
        client.put("kept", np.arange(5), ttl=None)
        for how in signal.SIGKILL, signal.SIGTERM:
            end(*daemons(), how)
            client.put("later", np.arange(2), overwrite=True)
            assert client.get("kept").numpy().tolist() == [0, 1, 2, 3, 4]

        client.remove("kept")
        client.remove("later")
        pickled = pickle.dumps(client)
        end(*daemons(), signal.SIGTERM)
        assert os.listdir("/dev/shm") == []
        pickle.loads(pickled).put("anew", np.arange(2))
        assert client.get("anew").numpy().tolist() == [0, 1]
    """)


def test_it_adopts_objects_that_take_more_than_a_quarter_of_what_is_left():
    on_a_machine("""
        client = shmtensor.connect()
        client.put("kept", np.ones(14 << 20, np.uint8), ttl=None)
        end(*daemons(), signal.SIGKILL)
        Path("/dev/shm/other").write_bytes(bytes(30 << 20))
        assert shmtensor.connect().get("kept").numpy().all()
    """)


def test_no_room_is_an_error_that_says_so_and_leaves_nothing():
    on_a_machine(
        """
        with pytest.raises(shmtensor.Unavailable, match="could not be started.*cannot reserve"):
            shmtensor.connect()
        eventually(lambda: not daemons())
        assert os.listdir("/dev/shm") == []
        """,
        shm_size="4M",
    )


@needs.root
def test_another_users_socket_of_that_name_gets_no_data():
    on_a_machine("""
        import socket
        path = shmtensor.connect().socket
        end(*daemons(), signal.SIGTERM)
        listener = socket.socket(socket.AF_UNIX)
        os.seteuid(65534)
        listener.bind(path)
        listener.listen()
        os.seteuid(0)
        with pytest.raises(shmtensor.PermissionDenied, match="another user"):
            shmtensor.connect()
        assert listener.accept()[0].recv(1) == b""
    """)


def test_it_stops_only_with_no_client_and_no_kept_object():
    on_a_machine("""
        def start():
            subprocess.run([BIN / "shmtensord", "--socket", "/run/d.sock", "--on-demand", "0.2"], check=True)

        def attach():
            # On a busy machine the daemon may have given up before the client comes.
            while True:
                start()
                try:
                    return shmtensor.Client("/run/d.sock")
                except shmtensor.Unavailable:
                    eventually(lambda: not daemons())

        client = attach()
        time.sleep(0.7)
        client.put("cached", np.arange(3), evictable=True)
        client.put("only metadata", meta={"a": 1}, ttl=None)
        client.close()
        time.sleep(0.9)
        with shmtensor.Client("/run/d.sock") as client:
            assert client.take("only metadata").meta == {"a": 1}
        eventually(lambda: not daemons())
        assert os.listdir("/dev/shm") == os.listdir("/run") == []
    """)


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_the_cache_lasts_as_long_as_a_main_process_that_never_connects(method):
    on_a_machine(
        f"METHOD = {method!r}"
        + textwrap.dedent("""
        Path("/run/job.py").write_text('''if True:
            import multiprocessing, os, subprocess, sys

            def first_epoch():
                import numpy, shmtensor
                while True:  # on a busy machine the daemon may have given up before the client comes
                    subprocess.run([sys.argv[2], "--on-demand", "0.2"], check=True)
                    try:
                        return shmtensor.connect().put("cached", numpy.arange(3), evictable=True)
                    except shmtensor.Unavailable:
                        pass

            if __name__ == "__main__":
                worker = multiprocessing.get_context(sys.argv[1]).Process(target=first_epoch)
                worker.start()
                worker.join()
                print(worker.exitcode, flush=True)
                sys.stdin.read()
        ''')
        os.environ["SHMTENSOR_SOCKET"] = "/run/d.sock"
        command = [sys.executable, "/run/job.py", METHOD, BIN / "shmtensord"]
        job = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert job.stdout.readline() == b"0\\n"
        time.sleep(1)
        python("assert 'cached' in shmtensor.Client()")
        job.kill()  # and is left a zombie
        eventually(lambda: not daemons())
    """)
    )
