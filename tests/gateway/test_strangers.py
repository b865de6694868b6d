"""The secret, and those who do not know it."""

import hashlib
import subprocess

import numpy as np
import pytest

import shmtensor
from support import needs
from support.nodes import SECRET
from support.processes import eventually, script

pytestmark = [needs.gateway, needs.namespaces]
DATA = np.arange(100_000)
HEARD = """
import random, socket, ssl, struct, threading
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
    eventually(lambda: there.metrics()["refused_peers_total"] == 1)
    assert here.metrics()["failed_transfers_total"] == 1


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
    assert "--transport" in complaint(*other_port, *secret, "--transport", "tcp", status=2)
    assert "no interface" in complaint("--listen", "0.0.0.0:7422", *secret)
    assert "already in use" in complaint("--listen", here.name, *secret)
    assert "another gateway" in complaint(*other_port, *secret)


def test_silence_and_garbage_get_nothing_and_harm_nobody(there, here, writer, reader):
    strangers = """
address = sys.argv[1], 7421
noise = [random.Random(seed).randbytes(seed * 9 + 32) for seed in range(40)]
for words in [*noise, b"GET / HTTP/1.1\\r\\n" * 9, struct.pack("<IHBB24x", 0, 10, 0, 1)]:
    with socket.create_connection(address, 30) as connection:
        connection.sendall(words)
        answer = heard(connection)
        assert answer == b"" or (len(answer), answer[0]) == (7, 21), answer  # an alert
try:
    ssl._create_unverified_context().wrap_socket(socket.create_connection(address, 30))
except ssl.SSLError as error:
    assert "HANDSHAKE_FAILURE" in str(error)
silent = [socket.create_connection(address, 30) for _ in range(300)]
print("waiting")
input()
print({heard(connection) for connection in silent})
"""
    writer.put("k", DATA)
    with script(HEARD + strangers, there.host, prefix=here.enter) as crowd:
        assert crowd.stdout.readline() == "waiting\n"
        assert np.array_equal(reader.take("k", node=there.name).numpy(), DATA)
        assert crowd.communicate("\n")[0] == "{b''}\n"
    metrics = there.metrics()
    assert (metrics["refused_peers_total"], metrics["sent_transfers_total"], metrics["peers"]) == (343, 1, 1)


def test_a_listener_with_a_certificate_in_place_of_the_secret_learns_no_key(there, reader, tmp_path):
    server = """
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain(sys.argv[2])
with socket.create_server((sys.argv[1], 7422)) as listener:
    print()
    try:
        print(heard(context.wrap_socket(listener.accept()[0], server_side=True)))
    except ssl.SSLError:
        print("no handshake")
"""
    pem = tmp_path / "server.pem"
    request = ["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", f"/CN={there.host}"]
    subprocess.run([*request, "-keyout", pem, "-out", pem], check=True, capture_output=True)
    with script(HEARD + server, there.host, pem, prefix=there.enter) as listener:
        listener.stdout.readline()
        with pytest.raises(shmtensor.PermissionDenied, match="certificate verify failed"):
            reader.get("k", node=f"{there.host}:7422")
        assert listener.stdout.readline() == "no handshake\n"


def test_the_port_speaks_tls_13_with_the_secret_and_fresh_keys(there, here):
    key = ["-psk_identity", "shm-gateway", "-psk", hashlib.sha256(SECRET.encode()).hexdigest()]
    command = [*here.enter, "openssl", "s_client", "-connect", there.name, *key]
    said = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=60).stdout
    assert b"Reused, TLSv1.3, Cipher is TLS_AES_128_GCM_SHA256" in said and b"Temp Key" in said


def test_a_capture_of_the_link_holds_no_key_and_no_bytes_and_one_port_is_open(nodes, there, writer, reader):
    capture = """
tap = socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM, socket.htons(3))
tap.setsockopt(socket.SOL_SOCKET, 33, 16 << 20)  # SO_RCVBUFFORCE, so that it holds them all
tap.bind(("wire", 3))
print()
input()
tap.setblocking(False)
try:
    while packet := tap.recv(1 << 17):
        if packet[0] == 0x45:  # IPv4
            print(packet.hex())
except BlockingIOError:
    pass
"""
    words = np.frombuffer(b"private words " * 30_000, np.uint8)
    with script(HEARD + capture, prefix=there.enter) as tap:
        tap.stdout.readline()
        for content in words[:1000], words:
            writer.put("a-telling-key", {"a-telling-name": content}, meta={"prompt": "a-telling-prompt"})
            assert np.array_equal(
                reader.take("a-telling-key", node=there.name)["a-telling-name"].numpy(), content
            )
        packets = [bytes.fromhex(line) for line in tap.communicate("\n")[0].split()]
    seen = b"".join(packets)
    assert len(seen) > words.nbytes
    assert [text for text in (b"a-telling", b"private words", SECRET.encode()) if text in seen] == []
    assert all((7421).to_bytes(2, "big") in (packet[20:22], packet[22:24]) for packet in packets)
    assert [node.open_ports() for node in nodes] == [[node.name] for node in nodes]


def test_a_bit_that_changes_on_the_way_is_an_error_and_loses_nothing(there, writer, reader):
    relay = """
def forward(source, target, bytes_before_damage):
    while block := bytearray(source.recv(4096)):
        if 0 <= bytes_before_damage < len(block):
            block[bytes_before_damage] ^= 1
        bytes_before_damage -= len(block)
        target.sendall(block)
with socket.create_server((sys.argv[1], 7422)) as listener:
    print()
    caller, gateway = listener.accept()[0], socket.create_connection((sys.argv[1], 7421))
    threading.Thread(target=forward, args=(caller, gateway, -1)).start()
    forward(gateway, caller, 100_000)
"""
    writer.put("k", DATA)
    with script(HEARD + relay, there.host, prefix=there.enter, stderr=subprocess.DEVNULL) as faulty:
        faulty.stdout.readline()
        with pytest.raises(shmtensor.Unavailable, match="changed on the way"):
            reader.take("k", node=f"{there.host}:7422")
    assert np.array_equal(reader.take("k", node=there.name).numpy(), DATA)


@pytest.mark.unsanitized
def test_a_link_goes_on_after_it_has_changed_its_key(there, writer, reader):
    content = np.arange(6 << 20)
    writer.put("k", content)
    for _ in range((1 << 30) // content.nbytes + 1):
        assert np.array_equal(reader.get("k", node=there.name).numpy(copy=False), content)
    assert there.metrics()["failed_transfers_total"] == 0
