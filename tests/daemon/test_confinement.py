"""A worker that a file has taken over can spoil its own results, and nothing else."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import shmtensor
from support.media import noise_wav
from support.paths import BIN


@pytest.fixture
def start_rogue(start_daemon, tmp_path):
    """Starts a daemon whose worker is rogue_worker.cpp."""
    shutil.copy(BIN / "shmtensord", tmp_path)
    (tmp_path / "shmtensor-worker").symlink_to(BIN / "rogue-worker")
    return lambda **options: start_daemon("--workers", "1", capacity="16M", programs=tmp_path, **options)


def allowed_attempts(daemon, tmp_path):
    path = tmp_path / "order"
    path.write_text(f"escape {path}")
    with path.open("r+b") as writable:
        return daemon.client().audio(writable, "whisper").meta["allowed"]


def test_it_cannot_open_connect_execute_or_signal(start_rogue, tmp_path):
    assert allowed_attempts(start_rogue(), tmp_path) == ["thread"]
    unconfined = allowed_attempts(start_rogue(env={"ROGUE_UNCONFINED": "1"}), tmp_path)
    assert {"open", "socket", "connect", "execute", "kill", "fork"} < set(unconfined)


@pytest.mark.parametrize("lie", [b"oversize", b"negative", b"twins", b"meta"])
def test_its_lies_fail_one_request(start_rogue, lie):
    client = start_rogue().client()
    with pytest.raises(shmtensor.BadMedia, match="result for this file is not valid"):
        client.audio(lie, "whisper")
    assert (client.list(), client.stats()["reserved_bytes"], client.stats()["result_bytes"]) == ([], 0, 0)
    assert client.audio(b"behave", "whisper")["x"].shape == (4,)


def test_its_pixels_must_be_what_the_recipe_lays_out(start_rogue):
    client = start_rogue().client()
    # The last of these fits into its buffer, but not into the pool once it is float32.
    lies = ["", "28 28 3", "1 28 28 4", "0 28 28 3", "2 27 28 3", f"2 28 {28 << 32} 3", "2 1120 1120 3"]
    for shape in [*lies, "2 280000 280000 3"]:
        for request in (client.image, client.video):
            with pytest.raises(shmtensor.BadMedia, match="result for this file is not valid"):
                request(f"pixels {shape}".encode(), "qwen2-vl", output="patches")
    with pytest.raises(shmtensor.BadMedia, match="3 frames make no groups of 2"):
        client.video(b"pixels 3 28 28 3", "qwen2-vl", output="patches")
    assert client.image(b"pixels 1 28 56 3", "qwen2-vl")["x"].shape == (8, 1176)


def test_its_wild_writes_reach_no_object(start_rogue):
    client = start_rogue().client()
    client.put("other", {"x": np.ones(1 << 20, np.uint8)})
    earlier = client.audio(b"behave", "whisper")
    assert client.audio(b"scribble", "whisper")["x"].numpy().tolist() == [7] * 4
    assert earlier["x"].numpy().tolist() == [0] * 4
    assert (client.get("other")["x"].numpy() == 1).all()


def test_the_real_worker_is_confined_and_is_no_client(start_daemon, tmp_path):
    daemon = start_daemon("--workers", "1")
    client = daemon.client()
    client.audio(noise_wav(tmp_path / "a.wav"), "whisper")
    (worker,) = daemon.workers()

    def filters(pid):
        return int(Path(f"/proc/{pid}/status").read_text().split("Seccomp_filters:")[1].split()[0])

    assert filters(worker) == filters(daemon.process.pid) + 1
    assert "/dev/shm" not in Path(f"/proc/{worker}/maps").read_text()
    assert {"0", "1", "2", "3"} <= set(os.listdir(f"/proc/{worker}/fd")) <= set("012345")
    assert client.stats()["clients"] == 1
