"""Other programs unlink the daemon's segments, and dead daemons leave theirs."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import shmtensor
from support import needs
from support.processes import eventually, script, with_own_shm

ONE = {"x": np.ones(4)}


def pool_name(client):
    client.put("k", ONE)
    return client.get("k")["x"].descriptor()["shm_name"]


def test_only_a_named_tensor_has_a_segment(client):
    name, reader = pool_name(client), shmtensor.get_shm_client()
    for read in (reader.read_hidden_states, reader.read_hidden_states_zero_copy):
        with pytest.raises(shmtensor.InvalidArgument, match=r'whole pool.*placement="named"'):
            read(name, [32])
    with pytest.raises(shmtensor.InvalidArgument, match='placement "named"'):
        client.get("k")["x"].segment()

    client.put("named", {"x": np.ones((2, 3), np.float16)}, placement="named")
    name, byte_shape = client.get("named")["x"].segment()
    assert byte_shape == [2, 6] and (reader.read_hidden_states(name, byte_shape).view(np.float16) == 1).all()


def test_the_names_come_back(daemon, client):
    name = pool_name(client)
    reader = f"from multiprocessing.shared_memory import SharedMemory; SharedMemory({name!r}).close()"
    assert "leaked" in subprocess.run([sys.executable, "-c", reader], capture_output=True, text=True).stderr
    for suffix in (".pool", ".registry", ".uses", ".counts"):
        path = Path("/dev/shm", name).with_suffix(suffix)
        eventually(path.exists)
        path.unlink()
        eventually(path.exists)

    daemon.stop(signal.SIGKILL)
    Path("/dev/shm", name).unlink()
    assert daemon.start().client().list() == ["k"]


def test_a_pool_that_has_gone_for_good_is_logged_and_reported(start_daemon, capfd):
    daemon = start_daemon()
    pool_name(daemon.client())
    with daemon.paused():
        for path in daemon.segments():
            if ".pool" in path.name:
                path.unlink()
    eventually(lambda: "another program has deleted segment" in capfd.readouterr().err)
    assert json.loads(daemon.tool("shm-ls", "--json").stdout)["daemon"] == "down"
    assert "shmtensor_up 0" in daemon.tool("shm-ls", "--metrics").stdout
    with pytest.raises(shmtensor.Unavailable, match=r"daemon is down.*\.pool"):
        daemon.client()


def test_objects_are_not_adopted_without_their_lease_tables(daemon, client):
    held = pool_name(client), client.take("k")["x"].numpy(copy=False)
    with daemon.paused():
        for path in daemon.segments():
            if "spare" not in path.name:
                path.unlink()
    eventually(lambda: daemon.segments() == [])
    daemon.restart()
    daemon.client().put("k", {"x": np.zeros(4)})
    assert held[1].tolist() == [1] * 4


# In a /dev/shm of its own, where no other test's daemon can do the purging.
ABANDONED = """
import signal
from support.daemon import RealDaemon

def killed(*starts):
    daemon = RealDaemon("--log-level", "off")
    for flags in starts:
        daemon.start(*flags).client().put("k", {"x": np.ones(4)}, placement="named", ttl=0.01)
        time.sleep(0.02)
        daemon.stop(signal.SIGKILL)
    return daemon

running = RealDaemon("--log-level", "off").start("--ephemeral")
in_use = RealDaemon("--log-level", "off").start("--ephemeral")
reader = in_use.client()
in_use.stop(signal.SIGKILL)
daemons = {
    "running": running,
    "in use": in_use,
    "service": killed([]),
    "turned into a service": killed(["--ephemeral"], []),
    "another user's": killed(["--ephemeral"]),
}
for path in daemons["another user's"].segments():
    os.chown(path, 12345, -1)
daemons["dead"] = killed([], ["--ephemeral"])

for _ in range(2):
    shmtensor.Daemon("1M").close()
    print([name for name, daemon in daemons.items() if not daemon.segments()])
    reader.close()
for daemon in daemons.values():
    daemon.close()
"""


@needs.root
@needs.namespaces
def test_a_daemon_purges_dead_ephemeral_daemons_and_nothing_else():
    env = os.environ | {"PYTHONPATH": f"{os.environ['PYTHONPATH']}:{Path(__file__).parents[1]}"}
    with script(ABANDONED, prefix=with_own_shm("1G"), env=env) as process:
        assert process.stdout.read().splitlines() == ["['dead']", "['in use', 'dead']"]
        assert process.wait() == 0


@pytest.mark.parametrize(("options", "ready"), [([], 32), (["--prefault", "8M"], 8)])
def test_an_idle_daemon_keeps_pages_ready_beyond_those_in_use(start_daemon, options, ready):
    daemon = start_daemon(*options)
    (pool,) = (path for path in daemon.segments() if path.suffix == ".pool")
    page_for_small_objects = 2

    def is_backed(mib):
        return pool.stat().st_blocks * 512 == (mib + page_for_small_objects) << 20

    eventually(lambda: is_backed(ready))
    daemon.client().put("k", np.zeros(16 << 20, np.uint8))
    eventually(lambda: is_backed(16 + ready))
