"""For the GPU kit. Both connectors are in this process, because a fork cannot use CUDA."""

import time

import pytest

from omni import processes  # noqa: F401 - it loads the plug-ins
from omni.environment import REAL_GPU
from omni.payloads import described, noise
from omni.pools import new_name
from omni.stages import STOCK, Bare, ours
from support.processes import in_child

_CUDA = pytest.param("cuda", marks=pytest.mark.skipif(not REAL_GPU, reason="needs a real GPU: run the kit"))


def sent_and_received(device, specs):
    """A CPU rehearses it."""
    states = noise(8192, 4096).to(device)
    for spec in specs:
        sender, receiver, key, seconds = Bare(spec), Bare(spec, 1), f"{new_name()}_0_0", []
        for _ in range(5):
            # Copies that may still be running, a tensor of the host's, and one that is too small to go alone.
            payload = [states.clone(), states[:64, :1024].T.clone(), noise(40, 2048), states[:1].clone()]
            start = time.perf_counter()
            assert sender.put(key, payload)
            received, _ = receiver.connector.get("0", "1", key)
            seconds.append(time.perf_counter() - start)
        print(f"64 MiB from {device} through {spec['name']}: {sorted(seconds)[2] * 1000:.1f} ms")
        sender.close()
        receiver.close()
        yield described(received)


@pytest.mark.parametrize("device", ["cpu", _CUDA])
def test_a_devices_tensors_equal_those_of_the_stock_connector(start_daemon, device):
    specs = STOCK, ours(start_daemon(capacity="256M"))

    def compare():
        expected, found = sent_and_received(device, specs)
        assert "(8192, 4096)" in repr(found) and found == expected

    # In a child where it can be, so that the other tests fork a process that has made no connector.
    compare() if REAL_GPU else in_child(compare)
