"""A run that goes wrong spoils nothing that an earlier one made."""

import os
import signal
import subprocess
import time

import pytest

from precompute.datasets import (
    PROGRAM,
    audio_args,
    cache_name,
    entries,
    environment,
    make_clips,
    precompute,
    write_split,
)
from support.processes import eventually
from video.clips import H264, make_clip, remux


def test_a_run_from_the_wrong_folder_leaves_the_manifests(tmp_path):
    clips = make_clips(tmp_path, 3)
    write_split(tmp_path, [clip.name for clip in clips])
    precompute(*audio_args(tmp_path), cwd=tmp_path)
    cache = tmp_path / "cache"
    before = (cache / "manifest.json").read_bytes()
    assert "keeps 3 entries" in precompute(
        *audio_args(tmp_path), "--cache-dtype", "float32", cwd=cache, status=1
    )
    assert (cache / "manifest.json").read_bytes() == before
    assert entries(cache, "manifest.shard000of001.json") == entries(cache)


@pytest.mark.parametrize("shards", [1, 2])
def test_entries_stay_while_their_files_do(tmp_path, shards):
    def run():
        for index in range(shards):
            command = [PROGRAM, *audio_args(tmp_path)]
            subprocess.run(
                command, env=environment(RANK=index, WORLD_SIZE=shards), capture_output=True, check=False
            )
        return list(entries(tmp_path / "cache"))

    clips = make_clips(tmp_path, 5)
    write_split(tmp_path, clips[:4])
    run()
    clips[0].unlink()
    clips[2].write_bytes(b"damaged")
    (tmp_path / "cache" / cache_name(clips[2])).unlink()
    write_split(tmp_path, [clips[0], *clips[2:]])
    assert run() == [str(clips[n]) for n in (0, 1, 3, 4)]

    write_split(tmp_path, clips[3:])  # a run in which nothing fails says what the dataset is
    assert run() == [str(clips[n]) for n in (3, 4)]


def test_time_spent_suspended_is_no_timeout(tmp_path):
    part = make_clip(tmp_path / "part.bin", f"{H264} -f matroska", size="640x360")
    remux(part, tmp_path / "a.mkv", before="-stream_loop 3")
    command = [PROGRAM, "video", tmp_path, "--job-timeout", "4", "--num-workers", "1", "--image-factor", "2"]
    with (
        subprocess.Popen(command, env=environment()) as run,
        open(f"/proc/{run.pid}/task/{run.pid}/children") as children,
    ):
        while not (workers := children.read().split()):
            children.seek(0)
        os.kill(int(workers[0]), signal.SIGSTOP)
        eventually(lambda: list(tmp_path.glob(".*.partial")))
        time.sleep(0.1)  # for the job to be sent
        run.send_signal(signal.SIGSTOP)
        time.sleep(4.2)
        for pid in (run.pid, int(workers[0])):
            os.kill(pid, signal.SIGCONT)
    assert run.returncode == 0
