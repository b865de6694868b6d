"""Runs that fail in part, are killed, or are shared among shards."""

import json
import os
import pty
import random
import signal
import subprocess
import time

import pytest

from audio.sounds import noise, write_wav
from precompute.datasets import (
    PROGRAM,
    audio_args,
    cache_name,
    entries,
    environment,
    failures,
    link_clips,
    make_clips,
    precompute,
    results,
    write_split,
)


def start_and_wait_for_files(args, cache, count):
    process = subprocess.Popen([PROGRAM, *args], env=environment(), stderr=subprocess.DEVNULL)
    while process.poll() is None and len(list(cache.glob("*.pt"))) < count:
        time.sleep(0.001)
    return process


def test_bad_files_are_reported_and_the_rest_is_done(tmp_path):
    clips = make_clips(tmp_path, 2)
    (tmp_path / "text.wav").write_text("not sound")
    os.mkfifo(tmp_path / "pipe.wav")
    bad = {
        tmp_path / "absent.wav": "No such file",
        tmp_path / "text.wav": "not audio or video",
        tmp_path / "pipe.wav": "regular file",
        write_wav(tmp_path / "stereo.wav", noise(900, 2)): "needs 4 channels",
        write_wav(tmp_path / ("long" * 62 + ".wav"), noise(900, 4)): "name too long",
    }
    brief = write_wav(tmp_path / "brief.wav", noise(100, 4))
    write_split(tmp_path, [*bad, brief, *clips])
    cache = tmp_path / "cache"

    assert "3 written, 0 skipped, 5 failed, 1 warnings" in precompute(*audio_args(tmp_path), status=1)
    for path, reason in bad.items():
        assert reason in failures(cache)[str(path)]
    assert list(entries(cache)) == list(map(str, [brief, *clips]))
    assert set(results(cache)) == {*entries(cache).values(), "manifest.json"}

    write_split(tmp_path, [tmp_path / "stereo.wav"])
    precompute(*audio_args(tmp_path), "--no-spatial-cache")
    assert not failures(cache)


def test_existing_files_are_skipped(tmp_path):
    clips = make_clips(tmp_path, 3)
    cache = tmp_path / "cache"
    precompute(*audio_args(tmp_path))
    whole = results(cache)
    (cache / cache_name(clips[1])).write_bytes(b"")
    assert "1 written, 2 skipped" in precompute(*audio_args(tmp_path), "--skip-existing")
    assert results(cache) == whole
    assert json.loads((cache / "manifest.shard000of001.json").read_text())["skipped"] == 2


def test_a_run_killed_at_random_and_resumed_equals_an_unbroken_one(tmp_path):
    link_clips(tmp_path, 120, seconds=1)
    precompute(*audio_args(tmp_path, "unbroken"))
    expected = results(tmp_path / "unbroken")
    args, cache = [*audio_args(tmp_path), "--skip-existing", "--num-workers", "3"], tmp_path / "cache"
    endings = []
    for count in sorted(random.Random(1).sample(range(1, 90), 6)):
        process = start_and_wait_for_files(args, cache, count)
        process.kill()
        endings.append(process.wait())
        assert all(path.read_bytes() == expected[path.name] for path in cache.glob("*.pt"))
    assert -signal.SIGKILL in endings
    precompute(*args)
    assert results(cache) == expected


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_only_whole_files(tmp_path, number):
    link_clips(tmp_path, 2000, seconds=5)
    process = start_and_wait_for_files(audio_args(tmp_path), tmp_path / "cache", 1)
    process.send_signal(number)
    assert process.wait() == 130
    left = list((tmp_path / "cache").iterdir())
    assert len(left) < 2000
    assert {(path.suffix, path.stat().st_size) for path in left} == {(".pt", left[0].stat().st_size)}


@pytest.mark.parametrize(
    ("mount", "message"), [("size=64k", "No space left"), ("ro", "Read-only file system")]
)
def test_a_full_or_read_only_disk_is_one_error(tmp_path, mount, message):
    make_clips(tmp_path, 20)
    (tmp_path / "cache").mkdir()
    wrapper = [
        "unshare",
        "-rm",
        "sh",
        "-c",
        f'mount -t tmpfs -o {mount} none "$0" && exec "$@"',
        tmp_path / "cache",
    ]
    if subprocess.run([*wrapper, "true"], capture_output=True).returncode != 0:
        pytest.skip("this system allows no mount namespace, in which to make a small disk")
    printed = precompute(*audio_args(tmp_path), status=1, wrapper=wrapper)
    assert printed.count(message) == 1
    assert str(tmp_path / "cache") in printed


def test_a_terminal_gets_a_bar_and_a_log_gets_lines(tmp_path):
    make_clips(tmp_path, 2)
    printed = precompute(*audio_args(tmp_path))
    assert "0/2 files (0%)\n" in printed
    assert "\x1b" not in printed
    ours, theirs = pty.openpty()
    with open(ours, "rb", buffering=0) as terminal, open(theirs, "wb") as stderr:
        subprocess.run([PROGRAM, *audio_args(tmp_path)], stderr=stderr, env=environment(), check=True)
        assert terminal.read(4096).startswith(b"\r[" + b" " * 30 + b"] 0/2 files")


LAUNCHERS = {
    "flags": lambda i: (["--shard-index", i, "--num-shards", 3], {"RANK": 0, "WORLD_SIZE": 9}),
    "torch": lambda i: (
        [],
        {"RANK": i, "LOCAL_RANK": 0, "WORLD_SIZE": 3, "SLURM_PROCID": 0, "SLURM_NTASKS": 1},
    ),
    "local": lambda i: ([], {"LOCAL_RANK": i, "WORLD_SIZE": 3}),
    "slurm": lambda i: ([], {"SLURM_PROCID": i, "SLURM_NTASKS": 3}),
}


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_shards_in_any_order_equal_one_process(tmp_path, launcher):
    clips = make_clips(tmp_path, 7)
    precompute(*audio_args(tmp_path, "single"))
    cache = tmp_path / "cache"
    for index, message in [(2, "missing: 0-1 "), (0, "missing: 1 "), (1, "manifest: ")]:
        assert not (cache / "manifest.json").exists()
        flags, variables = LAUNCHERS[launcher](index)
        assert message in precompute(*audio_args(tmp_path), *flags, **variables)
        assert list(entries(cache, f"manifest.shard00{index}of003.json")) == list(map(str, clips[index::3]))
    assert results(cache) == results(tmp_path / "single")


@pytest.mark.parametrize("change", [("--max-samples-per-split", 3), ("--cache-dtype", "float32")])
def test_a_shard_of_a_run_with_other_inputs_is_not_merged(tmp_path, change):
    make_clips(tmp_path, 4)
    precompute(*audio_args(tmp_path), *change, RANK=1, WORLD_SIZE=2)
    assert "missing: 1 " in precompute(*audio_args(tmp_path), RANK=0, WORLD_SIZE=2)
    assert not (tmp_path / "cache/manifest.json").exists()


@pytest.mark.parametrize(("variables", "statuses"), [({}, (1, 0)), ({"TORCHELASTIC_RUN_ID": "x"}, (0, 1))])
def test_under_torchrun_only_the_last_shard_fails(tmp_path, variables, statuses):
    clips = make_clips(tmp_path, 4)
    clips[0].unlink()
    for rank, status in enumerate(statuses):
        precompute(*audio_args(tmp_path), status=status, RANK=rank, WORLD_SIZE=2, **variables)
    assert list(entries(tmp_path / "cache")) == list(map(str, clips[1:]))
