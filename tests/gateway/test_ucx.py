"""What is particular to --transport ucx."""

import re
import subprocess

import numpy as np
import pytest

from support import needs
from support.nodes import with_ucx
from support.paths import BUILD

pytestmark = [needs.namespaces, with_ucx]
DATA = np.arange(300_000)


def test_ucx_warns_of_nothing(capfd, there, writer, reader):
    there.restart_gateway()  # so that its output is this test's
    writer.put("k", DATA)
    reader.take("k", node=there.name)
    there.stop_gateway()
    said = "".join(capfd.readouterr())
    assert "not encrypted" in said and "WARN" not in said


def test_ucx_listens_only_on_the_named_interface(there, writer, reader):
    writer.put("k", DATA)
    reader.get("k", node=there.name)
    ports = there.open_ports()
    assert len(ports) > 1 and {port.rpartition(":")[0] for port in ports} == {there.host}


def test_tcp_does_not_probe_a_peer_before_the_gateway_gives_it_up(nodes, there, writer, reader):
    writer.put("k", DATA)
    reader.take("k", node=there.name)
    sockets = "".join(subprocess.check_output([*node.enter, "ss", "-Htno"], text=True) for node in nodes)
    first_probes = re.findall(r"keepalive,([^,]+),", sockets)
    assert first_probes and all(re.fullmatch(r"[3-5]\dsec|1min.*", due) for due in first_probes), sockets


def test_a_gateway_without_ucx_has_its_links_in_tls(nodes, there, here, writer, reader):
    here.transport = None
    here.restart_gateway()
    writer.put("k", DATA)
    reader.put("k", reader.take("k", node=there.name).numpy())
    assert np.array_equal(writer.take("k", node=here.name).numpy(), DATA)
    assert [node.open_ports() for node in nodes] == [[node.name] for node in nodes]


@pytest.mark.unsanitized
@pytest.mark.parametrize("placement", ["pool", "named"])
def test_an_rdma_adapter_could_register_what_is_sent(capfd, there, writer, reader, placement):
    there.restart_gateway(LD_PRELOAD=str(BUILD / "lib" / "libgateway-adapter.so"))
    content = {"first": DATA, "empty": DATA[:0], "last": DATA[::-1]}
    writer.put("k", content, placement=placement)
    np.testing.assert_equal(reader.take("k", node=there.name).numpy(), content)
    sends = re.findall(r"adapter: (\d+) bytes (\S+)", capfd.readouterr().err)
    assert sum(int(size) for size, _ in sends) >= 2 * DATA.nbytes
    assert {access[:2] for _, access in sends} == {"rw"}
