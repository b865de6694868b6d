"""A program written against the first release keeps working, whichever side is upgraded first."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

import shmtensor
from compat.releases import FIRST, FIRST_HEADERS, TODAY, needs_first_release
from support.media import noise_wav, pattern_video
from support.processes import script

pytestmark = needs_first_release


@pytest.mark.parametrize(
    ("package", "library", "server"),
    [(FIRST, FIRST, TODAY), (FIRST, TODAY, TODAY), (TODAY, TODAY, FIRST), (TODAY, TODAY, TODAY)],
    ids=str,
)
def test_a_python_program(start_daemon, tmp_path, package, library, server):
    daemon = start_daemon(capacity="16M", programs=server.programs)
    media = noise_wav(tmp_path / "a.wav"), pattern_video(tmp_path / "a.mp4")
    package.run_python("released_calls.py", daemon.socket, *media, library=library)


@pytest.mark.parametrize("server", [FIRST, TODAY], ids=str)
def test_a_c_program_runs_on_todays_library(start_daemon, tmp_path, server):
    source, program = Path(__file__).with_name("released_calls.c"), tmp_path / "program"
    link = [f"-L{FIRST.build / 'lib'}", "-lshmtensor"]
    subprocess.run(["cc", "-std=c99", f"-I{FIRST_HEADERS}", source, *link, "-o", program], check=True)
    assert str(TODAY.build) in subprocess.check_output(["ldd", program], env=TODAY.environment(), text=True)
    daemon = start_daemon(programs=server.programs)
    subprocess.run(
        [program, daemon.socket, noise_wav(tmp_path / "a.wav")], check=True, env=TODAY.environment()
    )


def test_every_released_function_is_exported_under_its_version():
    def exported(release):
        symbols = subprocess.check_output(
            ["nm", "-D", "--defined-only", release.build / "lib/libshmtensor.so"]
        )
        return set(re.findall(rb"shmt_\w+@@\w+", symbols))

    assert len(exported(FIRST)) > 40 and exported(FIRST) <= exported(TODAY)


@pytest.mark.parametrize(
    "command",
    ["shmtensord", "shm-ls", "shm-put", "shm-get", "shm-rm", "shm-precompute audio", "shm-precompute video"],
)
def test_every_released_flag_is_still_there(command):
    first, today = (
        set(re.findall(r"--[a-z-]+", each.run(*command.split(), "--help"))) for each in (FIRST, TODAY)
    )
    assert len(first) > 3 and first <= today


@pytest.mark.parametrize("server", [FIRST, TODAY], ids=str)
def test_the_shm_ls_of_both_releases_tell_the_same(start_daemon, server):
    daemon = start_daemon(programs=server.programs)
    client = daemon.client()
    client.put("sealed", {"x": np.zeros((2, 3), np.float16)}, meta={"a": 1}, ttl=5000, evictable=True)
    client.put("ended", {"x": np.zeros(9000)}, placement="named")
    with (
        client.take("ended"),
        client.create("draft", {"x": ((5,), "int8")}) as draft,
        client.create_stream("stream", (), "int64", max_rows=9) as stream,
    ):
        draft["x"].numpy()[:] = 1
        stream.append(np.arange(2))
        first, today = FIRST.inventory(daemon.socket), TODAY.inventory(daemon.socket)
    assert first["daemon"] == "running" and first["stats"].items() <= today["stats"].items()
    assert [row["state"] for row in first["objects"]] == ["draft", "ended", "sealed", "open"]
    for old, new in zip(first["objects"], today["objects"], strict=True):
        for field in ("age", "expires_in"):
            assert new[field] == pytest.approx(old.pop(field), abs=60)
        assert old.items() <= new.items()


def test_the_first_release_lives_beside_what_it_does_not_know(start_daemon, tmp_path):
    daemon = start_daemon(capacity="32M")
    client, large = daemon.client(), np.ones(1 << 20, np.uint8)
    jobs = client.queue("jobs", "1M")
    jobs.put(np.arange(3))
    client.put("nested", {"a": [large]})
    client.fail("failed", "why")
    code = """
        client = shmtensor.Client(sys.argv[1])
        print(client.get("nested")["a.0"].numpy().max())
        try:
            client.get("jobs")
        except shmtensor.Unsupported:
            print("unsupported")
    """
    with script(code, daemon.socket, env=FIRST.environment()) as program:
        assert program.stdout.read() == "1\nunsupported\n"
    assert len(FIRST.inventory(daemon.socket)["objects"]) == 3

    for number in range(3):  # which leaves the client with a grant
        client.put(f"before/{number}", {"x": large})
    daemon.programs = FIRST.programs
    daemon.restart()
    client.put("after", {"x": large})
    assert jobs.get(0).numpy().tolist() == [0, 1, 2]
    with pytest.raises(shmtensor.Timeout):
        client.take("absent", 0.01)
    for call in (
        lambda: client.put("after", {"x": large}, overwrite=True),
        lambda: client.put("other", {"a": [large]}),
        lambda: client.put("other", {"x": np.ones(1, np.uint16)}),
        lambda: client.queue("other", "1M"),
        lambda: client.fail("other", "why"),
    ):
        with pytest.raises(shmtensor.Unsupported):
            call()


def test_a_released_program_waits_for_device_pools_and_is_told_which_it_cannot_use(start_daemon, tmp_path):
    stand_in = {"LD_LIBRARY_PATH": str(TODAY.build / "stand-in"), "CUDA_VISIBLE_DEVICES": "0,1"}
    (gate := tmp_path / "gate").touch()
    daemon = start_daemon(
        "--cuda-pool=0:4M", "--cuda-pool=1:4M,fd", env=stand_in | {"STAND_IN_GATE": str(gate)}
    )
    daemon.env.pop("STAND_IN_GATE")
    program = """
        client = shmtensor.Client(sys.argv[1])
        print()
        client.put("plain", {"x": np.arange(3)}, placement="cuda:0")
        print(client.get("plain")["x"].numpy().tolist())
        input()
        for call in lambda: client.put("k", {"x": np.ones(3)}, placement="cuda:1"), lambda: client.get("new"):
            try:
                call()
            except shmtensor.Unsupported as error:
                print(error)
    """
    with script(program, daemon.socket, env=FIRST.environment() | stand_in) as released:
        released.stdout.readline()
        gate.unlink()
        assert released.stdout.readline() == "[0, 1, 2]\n"
        assert daemon.tool("shm-put", "--placement=cuda:1", "new", __file__).returncode == 0
        writing, reading = released.communicate("\n")[0].splitlines()
    assert "shared by descriptor" in writing and "newer shmtensor" in reading
    assert [row["key"] for row in FIRST.inventory(daemon.socket)["objects"]] == ["new", "plain"]
