"""The secret, and those who do not know it."""

import subprocess

import numpy as np
import pytest

import shmtensor
from support import needs
from support.nodes import SECRET
from support.processes import script

pytestmark = [needs.gateway, needs.namespaces]
DATA = np.arange(100_000)
FRAMES = """
import random, socket, struct
def frame(code, body=b""):
    return struct.pack("<IHBB24x", len(body), code, 0, 1) + body
def text(content):
    return struct.pack("<I", len(content)) + content
def heard(connection):
    received = b""
    try:
        while block := connection.recv(4096):
            received += block
    except ConnectionResetError:
        pass
    return received
"""


def test_a_secret_reads_the_same_however_it_was_saved(there, here, writer, reader):
    writer.put("k", DATA)
    for saved in SECRET, f"\ufeff{SECRET}\r\n", f" {SECRET}\n\n":
        here.secret_file.write_bytes(saved.encode())
        here.restart_gateway()
        assert np.array_equal(reader.get("k", node=there.name).numpy(), DATA)
    here.secret_file.write_text(SECRET[:-1])
    here.restart_gateway()
    with pytest.raises(shmtensor.PermissionDenied, match=f'node "{there.name}": .*different secrets'):
        reader.take("k", node=there.name)
    assert "k" in writer
    assert there.metrics()["refused_peers_total"] == here.metrics()["failed_transfers_total"] == 1


def test_a_wrong_start_says_why(here, tmp_path):
    def complaint(*args, status=1):
        command = [*here.gateway_command()[:-6], "--socket", here.daemon.socket, *args]
        ended = subprocess.run(command, capture_output=True, text=True, timeout=60)
        assert ended.returncode == status
        return ended.stderr

    (tmp_path / "blank").write_text("\n")
    (tmp_path / "long").write_text("x" * 5000)
    other_port, secret = ["--listen", f"{here.host}:7422"], ["--secret-file", here.secret_file]
    assert "--listen is required" in complaint(*secret, status=2)
    assert "--secret-file is required" in complaint(*other_port, status=2)
    for name, cause in (
        ("blank", "is empty"),
        ("long", "over 4096 bytes"),
        ("absent", "No such file"),
        ("", "regular file"),
    ):
        assert cause in complaint(*other_port, "--secret-file", tmp_path / name)
    assert "no interface" in complaint("--listen", "0.0.0.0:7422", *secret)
    assert "already in use" in complaint("--listen", here.name, *secret)
    assert "another gateway" in complaint(*other_port, *secret)


def test_silence_and_garbage_get_nothing_and_harm_nobody(there, here, writer, reader):
    strangers = """
address = sys.argv[1], 7421
fetch, nonce = frame(3, text(b"") + text(b"k") + bytes(8) + b"\\1"), frame(10, text(bytes(32)))
noise = [random.Random(seed).randbytes(seed * 9 + 32) for seed in range(40)]
unproved = [fetch, nonce + fetch, nonce + frame(11), frame(10) + frame(12), frame(1) * 900 + fetch]
for words in [*noise, b"GET / HTTP/1.1\\r\\n" * 9, *unproved]:
    with socket.create_connection(address, 30) as connection:
        connection.sendall(words)
        answer = heard(connection)
        assert len(answer) <= len(nonce) or answer.endswith(b"(see --secret-file)"), answer
silent = [socket.create_connection(address, 30) for _ in range(300)]
print("waiting")
input()
print({heard(connection) for connection in silent})
"""
    writer.put("k", DATA)
    with script(FRAMES + strangers, there.host, prefix=here.enter) as crowd:
        assert crowd.stdout.readline() == "waiting\n"
        assert np.array_equal(reader.take("k", node=there.name).numpy(), DATA)
        assert crowd.communicate("\n")[0] == "{b''}\n"
    metrics = there.metrics()
    assert (metrics["refused_peers_total"], metrics["sent_transfers_total"], metrics["peers"]) == (346, 1, 1)


def test_a_listener_that_only_echoes_the_proof_learns_no_address_or_key(there, reader):
    impostor = """
with socket.create_server((sys.argv[1], 7422)) as listener:
    print()
    connection, _ = listener.accept()
    for _ in "nonce", "proof":
        connection.sendall(connection.recv(68, socket.MSG_WAITALL))
    print(heard(connection))
"""
    with script(FRAMES + impostor, there.host, prefix=there.enter) as listener:
        listener.stdout.readline()
        with pytest.raises(shmtensor.PermissionDenied, match="different secrets"):
            reader.get("k", node=f"{there.host}:7422")
        assert listener.stdout.readline() == "b''\n"


def test_ucx_listens_only_on_the_named_interface(there, writer, reader):
    writer.put("k", DATA)
    reader.get("k", node=there.name)
    rows = subprocess.check_output([*there.enter, "ss", "-Hltn"], text=True).splitlines()
    assert len(rows) > 1 and {row.split()[3].rpartition(":")[0] for row in rows} == {there.host}
