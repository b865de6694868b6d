import fcntl
import json
import os
import pty
import signal
import struct
import subprocess
import termios

import numpy as np
import pytest

from support.paths import BIN

NASTY = 'a"b\\\n\x1b[2J\x9b\u202e'


def zeros(size):
    return {"x": np.zeros(size, np.uint8)}


def listed(daemon, *args):
    return json.loads(daemon.tool("shm-ls", "--json", *args).stdout)


def test_table_and_json(daemon, client):
    client.put("req/1", {"hidden": np.zeros((2, 512), np.float16), "n": np.int64(2)}, ttl=90, meta={"a": 1})
    client.put("req/2", zeros(1 << 20), placement="named", ttl=None)
    with client.get("req/1"), client.create_stream("s", (4,), "int8", 100) as stream:
        stream.append(np.zeros((3, 4), np.int8))
        first, _, third = listed(daemon)["objects"]
        table = daemon.tool("shm-ls", "req/", "--sort", "size", "-o", "key,size,place,leases,tensors").stdout
    assert table == (
        "KEY       SIZE  PLACE  LEASES  TENSORS\n"
        "req/2  1.0 MiB  named       0  x uint8[1048576]\n"
        "req/1  2.2 KiB  pool        1  hidden float16[2,512], n int64[]\n"
    )
    assert 0 <= first.pop("age") < 60 and 30 < first.pop("expires_in") <= 90
    assert first.pop("holders")[0]["pid"] == os.getpid()
    assert first == {
        "key": "req/1", "state": "sealed", "kind": "tensors", "bytes": 2304, "placement": "pool", "leases": 1,
        "evictable": False, "owner": os.getuid(), "meta": {"a": 1},
        "tensors": [
            {"name": "hidden", "dtype": "float16", "shape": [2, 512], "nbytes": 2048},
            {"name": "n", "dtype": "int64", "shape": [], "nbytes": 8},
        ],
    }  # fmt: skip
    assert (third["state"], third["tensors"][0]["shape"]) == ("open", [3, 4])


def test_all_and_summary_explain_a_pool_that_looks_empty(daemon, client):
    client.put("ended", zeros(32 << 20))
    with client.take("ended"), client.create("draft", {"x": ((16 << 20,), "uint8")}):
        assert listed(daemon)["objects"] == []
        rows = listed(daemon, "--all")["objects"]
        summary = daemon.tool("shm-ls", "--summary").stdout
        assert f"({os.getpid()}) of " in daemon.tool("shm-ls", "--all").stdout
    assert [(row["state"], row["leases"]) for row in rows] == [("draft", 1), ("ended", 1)]
    assert "32.0 MiB   50%  1 still leased" in summary and "16.0 MiB   25%  1 drafts" in summary


def test_it_works_while_the_daemon_is_stopped_or_dead_and_says_so(daemon, client):
    client.put("a", zeros(1))

    def check(state, remark):
        result = daemon.tool("shm-ls")
        assert result.returncode == 0 and "\na " in result.stdout and remark in result.stderr
        assert listed(daemon, "--summary")["daemon"] == state
        assert "\nshmtensor_up 0\n" in daemon.tool("shm-ls", "--metrics").stdout

    with daemon.paused():
        check("unresponsive", "stopped or hung")
    daemon.stop(signal.SIGKILL)
    check("down", "not running")
    daemon.run("--purge")
    assert daemon.tool("shm-ls").returncode == 4
    assert "\nshmtensor_up 0\n" in daemon.tool("shm-ls", "--metrics").stdout


def test_users_text_stays_text(daemon, client):
    client.put(NASTY, {NASTY: np.zeros(1)}, meta={NASTY: NASTY})
    results = [
        daemon.tool("shm-ls", "-o", "key,tensors,meta"),
        daemon.tool("shm-ls", "--json"),
        daemon.tool("shm-get", NASTY, "--meta"),
        daemon.tool("shm-get", NASTY, "--tensor", "absent"),
        daemon.tool("shm-rm", NASTY + "?"),
        daemon.tool("shm-ls", "-o", NASTY),
    ]
    for result, lines in zip(results, [2, 1, 1, 1, 1, 1], strict=True):
        output = (result.stdout + result.stderr).splitlines()
        assert len(output) == lines and all(map(str.isprintable, output))
    assert json.loads(results[1].stdout)["objects"][0]["key"] == NASTY


def test_it_fits_a_terminal_of_80_columns_without_cutting(daemon, client):
    client.put("k" * 70, {"input_features": np.zeros((128, 20)), "audio_token_length": np.int64(1)})
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    with subprocess.Popen(
        [BIN / "shm-ls", "--socket", daemon.socket, "--watch", "--interval", "0.01"], stdout=theirs
    ) as ls:
        screens = b""
        while screens.count(b"\x1b[H\x1b[J") < 3:
            screens += os.read(ours, 4096)
        ls.kill()
    os.close(ours)
    os.close(theirs)
    lines = screens.split(b"\x1b[H\x1b[J")[1].decode().splitlines()
    assert max(map(len, lines)) <= 80
    assert lines[1] == "k" * 70 and lines[3:] == [
        "  input_features float64[128,20]",
        "  audio_token_length int64[]",
    ]


@pytest.mark.parametrize("program", ["shmtensord", "shm-ls", "shm-put", "shm-get", "shm-rm"])
def test_help_version_and_usage(program):
    help_text = subprocess.check_output([BIN / program, "--help"], text=True)
    assert "Example" in help_text and "Exit status" in help_text
    assert max(map(len, help_text.splitlines())) <= 80
    assert subprocess.check_output([BIN / program, "--version"], text=True).startswith(f"{program} 0.")
    assert subprocess.run([BIN / program, "--nonsense"], capture_output=True).returncode == 2
