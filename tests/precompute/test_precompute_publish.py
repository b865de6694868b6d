"""--publish warms a daemon instead of writing files."""

import json
import re
import subprocess
import time

import pytest

from audio.sounds import RATE, noise, write_wav
from precompute.datasets import make_clips, make_video, precompute, write_split
from support.paths import BIN


@pytest.fixture
def socket(tmp_path_factory):
    path = tmp_path_factory.mktemp("daemon") / "s"
    with subprocess.Popen(
        [BIN / "shmtensord", "--socket", path, "--capacity", "16M", "--ephemeral"]
    ) as daemon:
        while daemon.poll() is None and not path.exists():
            time.sleep(0.01)
        yield path
        daemon.terminate()


def keys(socket):
    listing = json.loads(subprocess.check_output([BIN / "shm-ls", "--socket", socket, "--json"]))
    return {entry["key"] for entry in listing["objects"]}


def publish_audio(root, socket, *flags, status=0):
    return precompute(
        "audio",
        "--qa-root",
        root,
        "--splits",
        "train",
        "--publish",
        "--socket",
        socket,
        *flags,
        status=status,
    )


def test_results_go_to_the_daemon_and_no_file_is_written(tmp_path, socket):
    clips = make_clips(tmp_path, 3)
    make_video(tmp_path / "a.mp4")
    write_split(tmp_path, [*clips, tmp_path / "absent.wav"])
    before = set(tmp_path.iterdir())
    printed = publish_audio(tmp_path, socket, status=1)
    assert "3 published, 0 did not fit, 1 failed" in printed
    assert "absent.wav" in printed
    assert "1 published" in precompute("video", tmp_path, "--publish", SHMTENSOR_SOCKET=socket)
    assert len(keys(socket)) == 4
    assert set(tmp_path.iterdir()) == before


@pytest.mark.parametrize("flags", [[], ["--keep"]])
def test_it_says_how_much_did_not_fit(tmp_path, socket, flags):
    write_split(tmp_path, [write_wav(tmp_path / f"{i}.wav", noise(20 * RATE, 4, seed=i)) for i in range(7)])
    printed = publish_audio(tmp_path, socket, *flags, status=1)
    published, did_not_fit = map(
        int, re.search(r"(\d+) published, (\d+) did not fit, 0 failed", printed).groups()
    )
    held = keys(socket)
    assert 0 < published == len(held) == 7 - did_not_fit

    write_split(tmp_path, [write_wav(tmp_path / "later.wav", noise(20 * RATE, 4, seed=9))])
    publish_audio(tmp_path, socket, status=1 if flags else 0)
    assert (held <= keys(socket)) == bool(flags)


def test_without_a_daemon_it_is_one_error(tmp_path):
    make_clips(tmp_path, 3)
    printed = publish_audio(tmp_path, tmp_path / "none", status=1)
    assert str(tmp_path / "none") in printed
    assert "failed" not in printed
