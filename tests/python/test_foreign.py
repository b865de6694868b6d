"""Segments by name: other programs' through ShmClient, and ours through other programs."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import shmtensor
from support.paths import ROOT
from support.processes import eventually, script


@pytest.fixture
def segment():
    path = Path(f"/dev/shm/shmt-foreign-{os.getpid()}")
    path.write_bytes(bytes(range(256)) * 56)
    yield path
    path.unlink(missing_ok=True)


def test_both_reads_and_an_array_that_outlives_its_handle(segment):
    shm = shmtensor.get_shm_client()
    assert shm is shmtensor.get_shm_client() and shm.is_shm_available(segment.name)
    copy = shm.read_hidden_states(segment.name, [2, 7168], dtype=np.uint8)
    view, handle = shm.read_hidden_states_zero_copy(segment.name, [2, 3584], dtype=np.uint16)
    assert copy.shape == (2, 7168) and copy.tobytes() == segment.read_bytes()
    copy[:] = 0
    handle.close()
    segment.unlink()
    assert view[1, -1] == 0xFFFE and not view.flags.writeable


def test_a_readers_exit_leaves_the_segment(segment):
    with script(
        "shmtensor.ShmClient().read_hidden_states_zero_copy(sys.argv[1], [8])", segment.name
    ) as reader:
        reader.communicate()
    assert reader.returncode == 0 and segment.exists()


@pytest.mark.parametrize("read", ["read_hidden_states", "read_hidden_states_zero_copy"])
def test_errors(segment, read):
    shm = shmtensor.get_shm_client()
    with pytest.raises(FileNotFoundError):
        getattr(shm, read)("shmt-absent", [2**50])
    with pytest.raises(shmtensor.InvalidArgument, match="cannot be read as"):
        getattr(shm, read)(segment.name, [2**40, 2**40])
    with pytest.raises(ValueError, match="has 14336 bytes, but the shape needs 21504"):
        getattr(shm, read)(segment.name, [3, 7168])
    assert not any(map(shm.is_shm_available, ["shmt-absent", "", "a/b", "a\0", "\ud800", "x" * 999, None]))


def test_a_named_tensor_gets_its_name_back_and_never_shares_it(daemon, client):
    def publish():
        client.put("a", {"x": np.arange(3.0)}, placement="named")
        return Path("/dev/shm", client.get("a")["x"].descriptor()["shm_name"])

    path = publish()
    path.unlink()
    eventually(path.exists)
    daemon.stop()
    path.unlink()
    daemon.start()
    assert path.read_bytes() == np.arange(3.0).tobytes()
    client.remove("a")
    assert publish() != path
    eventually(lambda: not path.exists())


def test_the_shared_memory_example():
    output = subprocess.check_output([sys.executable, ROOT / "examples/shared_memory_reader.py"], text=True)
    assert output == "the first reader's sum: 44800.0\nthe second reader's sum: 44800.0\n"
