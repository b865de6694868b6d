"""The connectors' ways to and from GPUs, as far as the stand-in for the driver can show them."""

import os

import pytest
import torch

from shmtensor._serving.link import Link
from shmtensor._serving.options import Options
from shmtensor.vllm._state_writer import Group, Save, StateWriter
from shmtensor.vllm._tally import Tally
from support.paths import BUILD
from support.processes import script

STAND_IN = {"LD_LIBRARY_PATH": str(BUILD / "stand-in"), "CUDA_VISIBLE_DEVICES": "0,1"}
ENGINES = """
    import torch
    from types import SimpleNamespace as Of
    from shmtensor._serving import link as _link, options as _options, streams as _streams
    from shmtensor.vllm import _encoder_store, _tally

    def store(visible, current):
        os.environ["CUDA_VISIBLE_DEVICES"] = visible
        torch.cuda.current_device = lambda: current
        link = _link.Link(sys.argv[1], "not shared")
        link.start()
        config = Of(parallel_config=Of(distributed_executor_backend="uni"))
        config.device_config = Of(device_type="cuda")
        options = _options.Options(placement="cuda", timeout=30)
        return _encoder_store.EncoderStore(config, options, link, _tally.Tally())

    def save(engine):
        engine.start_saving("key", torch.ones(3))
        engine.close()

    def read(engine):
        _streams.copy_of = lambda tensor: -tensor.torch(device="cpu")  # this torch has no GPU to copy to
        print(engine.read("key").tolist())

    for work, visible, current in [(save, "0", 0), (read, "0", 0), (read, "1", 0), (read, "0,1", 1)]:
        if os.fork() == 0:  # the driver reads its variables once
            try:
                work(store(visible, current))
            except Exception as error:
                print(repr(error))
            os._exit(0)
        os.wait()
"""


@pytest.mark.skipif(not (BUILD / "stand-in").exists(), reason="this build has no stand-in for the driver")
def test_engines_on_other_gpus_read_an_output_from_the_host(start_daemon):
    daemon = start_daemon("--cuda-pool=0:8M,fd", "--cuda-pool=1:8M,fd", "--require-cuda-pools", env=STAND_IN)
    with script(ENGINES, daemon.socket, env=os.environ | STAND_IN) as engines:
        same_gpu, hidden_gpu, visible_gpu = engines.stdout.read().splitlines()
    assert same_gpu == "[-1.0, -1.0, -1.0]"
    assert hidden_gpu == visible_gpu == "[1.0, 1.0, 1.0]"


@pytest.mark.parametrize("placement", ["pool", "cuda"])
def test_hidden_states_arrive_without_a_pinned_pool_or_a_device_pool(daemon, client, placement, warnings):
    """No GPU is visible here, so both really fail."""
    cache, tally = torch.randn(4, 2, 8, 16), Tally()
    options = Options(timeout=30, placement=placement)
    writer = StateWriter(cache, Group(0, 8), options, Link(daemon.socket, "lost"), tally)
    writer._writer._own_gpu = "cuda:0"
    writer.start(Save("request", "key", list(range(11)), [[3, 1]]))
    writer.close()
    expected = torch.cat([cache[3], cache[1]], dim=1).transpose(0, 1)[:11]
    assert torch.equal(client.take("key")["hidden_states"].torch(), expected)
    assert tally.take().data == {"fallback": 1}
    assert warnings and all("slower" in warning for warning in warnings)
