"""How the connector is found and configured, and releases of vllm-omni that lack a name."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
import vllm_omni
from vllm_omni.distributed.omni_connectors.transfer_adapter.chunk_transfer_adapter import (
    OmniChunkTransferAdapter,
)
from vllm_omni.distributed.omni_connectors.utils import serialization
from vllm_omni.engine.stage_init_utils import get_stage_connector_spec, load_omni_transfer_config_for_model

from omni.payloads import described, noise
from omni.pools import empties
from omni.stages import Bare, Scheduler, ours
from support.paths import ROOT


def manuals_specs(index, folder):
    text = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/omni.md").read_text(), re.DOTALL)[index]
    file = folder / "deploy.yaml"
    file.write_text(text.replace("/path/to/vllm_omni", str(Path(vllm_omni.__file__).parent)))
    config = load_omni_transfer_config_for_model("unused", str(file))
    return [get_stage_connector_spec(config, stage, async_chunk=True) for stage in range(3)]


def test_the_manuals_configuration_runs(daemon, client, start, tmp_path, monkeypatch):
    monkeypatch.setenv("SHMTENSOR_SOCKET", daemon.socket)
    specs = manuals_specs(0, tmp_path)
    assert [spec["name"] for spec in specs] == ["ShmtensorConnector"] * 3
    thinker, talker, decoder = (start(Scheduler, spec, stage) for stage, spec in enumerate(specs))
    thinker.generate("r", 5, finish=True)
    thinker.flush()
    assert len(client.list("omni/payload/")) == 4
    talker.receive("r", 4)
    talker.generate("r", 10, finish=True)
    assert len(decoder.receive("r")) == 2  # the model's own settings give its first chunk 4 frames
    assert thinker.warnings() == talker.warnings() == decoder.warnings() == []


def test_the_manuals_configuration_for_two_nodes_points_only_the_talker_elsewhere(daemon, start, tmp_path):
    specs = manuals_specs(1, tmp_path)
    assert [spec["name"] for spec in specs] == ["ShmtensorConnector"] * 3
    assert [spec["extra"].get("shmtensor") for spec in specs[1:]] == [{"node": "10.0.0.5:7421"}, None]
    assert [spec["extra"]["codec_chunk_frames"] for spec in specs[1:]] == [25, 25]


def test_a_schedulers_process_finds_the_connector_through_vllm_and_leaves_nothing_at_its_exit(daemon, client):
    program = """
import sys, vllm.plugins
from vllm_omni.distributed.omni_connectors import ConnectorSpec, OmniConnectorFactory
vllm.plugins.load_general_plugins()
assert "shmtensor.omni.connector" not in sys.modules
spec = ConnectorSpec("ShmtensorConnector", {"shmtensor": {"socket": sys.argv[1]}})
connector = OmniConnectorFactory.create_connector(spec)
assert connector.put("0", "1", "r_0_0", "unread")[0]
"""
    ended = subprocess.run([sys.executable, "-c", program, daemon.socket], capture_output=True, text=True)
    assert ended.returncode == 0 and "Exception ignored" not in ended.stderr, ended.stderr
    assert client.list() == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tll": 5}, "no option 'tll' here, only socket, node, ttl, timeout"),
        ({"node": "10.0.0.5"}, 'node must be "HOST:PORT"'),
        ({"ttl": 0}, "ttl must be seconds above 0"),
        (True, "extra.shmtensor must be a mapping"),
    ],
)
def test_a_wrong_option_stops_the_stage(start, options, message):
    with pytest.raises(RuntimeError, match=message):
        start(Bare, {"name": "ShmtensorConnector", "extra": {"shmtensor": options}})


def test_without_the_codecs_names_payloads_are_serialised(daemon, client, start, monkeypatch):
    own = serialization.OmniMsgpackEncoder._encode_tensor
    monkeypatch.setattr(serialization.OmniMsgpackEncoder, "_encode_tensor", lambda self, t: own(self, t))
    sender, receiver = start(Bare, ours(daemon)), start(Bare, ours(daemon), 1)
    assert sender.put("r_0_0", [noise(100, 2048)])
    assert list(client.get("omni/payload/r_0_0")) == ["rest"]
    assert receiver.get("r_0_0") == described([noise(100, 2048)])
    (warning,) = sender.warnings()
    assert "serialises its tensors itself" in warning and "_encode_tensor(tensor)" in warning


def test_without_the_adapters_names_the_ttl_cleans_up(daemon, start, monkeypatch):
    own = OmniChunkTransferAdapter.cleanup_receiver
    monkeypatch.setattr(OmniChunkTransferAdapter, "cleanup_receiver", lambda self, id_: own(self, id_))
    thinker, talker = (start(Scheduler, ours(daemon, ttl=5), stage) for stage in (0, 1))
    thinker.generate("r", 10, finish=True)
    talker.receive("r", 2)
    talker.abort("r")
    (warning,) = talker.warnings()
    assert "stay until their ttl" in warning and "cleanup_receiver(request_id)" in warning
    assert empties(daemon)
