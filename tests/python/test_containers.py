"""A private daemon, the demo and the doctor where containers put them."""

import subprocess
import sys

import pytest

import shmtensor
from support import needs
from support.processes import eventually, is_alive, script, with_own_shm

# Runs its arguments as under gVisor: with no pidfd_open, no punching of holes, and no newer madvise.
SANDBOX = """
import ctypes, errno, os, sys
seccomp, at_least, masked = ctypes.CDLL("libseccomp.so.2"), 5, 7
seccomp.seccomp_init.restype = ctypes.c_void_p
rules = ctypes.c_void_p(seccomp.seccomp_init(0x7FFF0000))
for name, error, *condition in [
    (b"pidfd_open", errno.ENOSYS),
    (b"fallocate", errno.EOPNOTSUPP, masked << 32 | 1, 2, 2),
    (b"madvise", errno.EINVAL, at_least << 32 | 2, 22, 0),
]:
    number, array = seccomp.seccomp_syscall_resolve_name(name), (ctypes.c_uint64 * 3)(*condition)
    assert seccomp.seccomp_rule_add_array(rules, 0x50000 | error, number, len(condition) // 3, array) == 0
assert seccomp.seccomp_load(rules) == 0
os.execv(sys.argv[1], sys.argv[1:])
"""
SANDBOXED = [sys.executable, "-c", SANDBOX]


def command(*arguments, prefix=()):
    return subprocess.run(
        [*prefix, sys.executable, "-m", "shmtensor", *arguments], capture_output=True, text=True
    )


def findings(ended):
    return {line[:16].strip(): line[16:] for line in ended.stdout.splitlines()}


def test_it_serves_and_ends_with_its_parent_without_the_newer_calls():
    code = """
        client = shmtensor.Client(daemon := shmtensor.Daemon("16M"))
        for turn in range(12):  # each change of placement gives pages back
            array = np.full(12 << 20, turn, np.uint8)
            client.put("a", {"x": array}, placement=["pool", "named"][turn % 2], timeout=10)
            assert np.array_equal(client.take("a")["x"].numpy(), array)
        client.audio(np.ones(16000, np.float32), "whisper", rate=16000)
        try:
            os.pidfd_open(daemon.pid)
        except OSError:
            print(daemon.pid, daemon.socket)
        time.sleep(99)
    """
    with script(code, prefix=SANDBOXED) as parent:
        pid, socket = parent.stdout.readline().split()
        assert len(shmtensor.Client(socket).list()) == 1
        parent.kill()  # and not reaped
        eventually(lambda: not is_alive(pid))
    with pytest.raises(shmtensor.Unavailable):
        shmtensor.Client(socket)


@needs.namespaces
def test_dockers_64_mib():
    code = """
        try:
            shmtensor.Daemon()
        except shmtensor.Unavailable as error:
            print(error)
    """
    docker = with_own_shm("64m")
    with script(code, prefix=docker) as process:
        assert "raise Docker's --shm-size" in process.stdout.read()
    assert command("demo", prefix=[*docker, *SANDBOXED]).returncode == 0
    assert "64 MiB free of 64 MiB; too little" in findings(command("doctor", prefix=docker))["/dev/shm"]


def test_the_doctor_finds_the_daemon_and_the_decoders(daemon):
    ended = command("doctor", "--socket", daemon.socket, prefix=SANDBOXED)
    found = findings(ended)
    assert (
        ended.returncode == 0 and found["daemon"] == f"answers at {daemon.socket!r}, and uses 0 MiB of 64 MiB"
    )
    assert found["private daemon"].startswith("starts") and found["huge pages"].startswith("no")
    assert "video: h264, hevc, vp8, vp9, av1, mpeg4 and others\n" in ended.stdout and found["CUDA"]


@needs.namespaces
def test_the_doctor_says_why_nothing_works(tmp_path):
    ended = command("doctor", "--socket", tmp_path / "absent", prefix=with_own_shm("4m"))
    assert ended.returncode == 1 and "no daemon listens" in findings(ended)["daemon"]
    assert "--shm-size" in findings(ended)["private daemon"]
