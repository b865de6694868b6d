"""A disk that hangs, fills or is missing, and a daemon that is killed on it."""

import concurrent.futures
import contextlib
import os
import random
import shutil
import signal
import time
from pathlib import Path

import numpy as np
import pytest

import shmtensor
from disk.disks import RECIPE, content_of, counts, results_in, temporaries_in, video, with_faults, written
from support import needs
from support.processes import eventually, script


@pytest.fixture
def gates(tmp_path):
    (tmp_path / "gates").mkdir()
    return tmp_path / "gates"


@pytest.fixture
def start_hanging(start_on_disk, folder, gates):
    return lambda **options: start_on_disk(env=with_faults(folder=folder, gates=gates), **options)


@contextlib.contextmanager
def small_disk(mount_point, size):
    """A file system of its own, which goes with the process that has mounted it."""
    mount_point.mkdir()
    prefix = [
        "unshare",
        "-m",
        "sh",
        "-c",
        f'mount -t tmpfs -o size={size} none "$0" && exec "$@"',
        mount_point,
    ]
    with script("print(); input()", prefix=prefix) as holder:
        holder.stdout.readline()
        yield Path(f"/proc/{holder.pid}/root{mount_point}")


@pytest.mark.unsanitized
def test_a_hung_disk_delays_a_few_requests_and_is_used_again_when_it_returns(
    start_hanging, folder, gates, clips
):
    with start_hanging().client() as client, concurrent.futures.ThreadPoolExecutor(4) as threads:
        computed = [video(client, clip) for clip in clips]
        written(folder, len(clips))
        (gates / "read").touch()
        delayed = [threads.submit(video, client, clip) for clip in clips[:4]]
        client.put("other", {"x": np.ones(4)})
        client.take("other").release()
        assert [each.result() for each in delayed] == computed[:4]
        assert [video(client, clip) for clip in clips[4:]] == computed[4:]
        assert counts(client) == (0, 24, 4)  # the others did not try
        (gates / "read").unlink()
        eventually(lambda: video(client, clips[0]) == computed[0] and counts(client)[0] == 1)


@pytest.mark.unsanitized
def test_a_read_that_returns_late_holds_no_memory_and_changes_none(start_hanging, folder, gates, clip):
    large = {"size": (448, 448)}
    daemon = start_hanging(capacity="4M")  # for one result
    with daemon.client() as client:
        computed = video(client, clip, **large)
        written(folder)
        (gates / "late-read").touch()
        assert video(client, clip, **large) == computed
        assert counts(client) == (0, 2, 1)
        client.put("next", {"x": np.full(3 << 20, 7, np.uint8)}, timeout=10)
        (gates / "late-read").unlink()
        eventually(
            lambda: (
                not any(
                    "piece" in os.path.realpath(fd) for fd in Path(f"/proc/{daemon.process.pid}/fd").iterdir()
                )
            )
        )
        with client.get("next") as after:
            assert (after["x"].numpy() == 7).all()


@pytest.mark.unsanitized
def test_hung_writes_pin_little_delay_nobody_and_leave_no_result_after_a_kill(
    start_hanging, folder, gates, clips
):
    (gates / "late-write").touch()
    daemon = start_hanging()
    with daemon.client() as client:
        for clip in clips:
            client.video(clip, "frame-cache", fps=5, size=(1008, 1008)).release()  # 30 MiB
        assert counts(client) == (0, 12, 4)
    eventually(lambda: len(temporaries_in(folder)) == 4)
    daemon.stop(signal.SIGKILL)
    assert results_in(folder) == []

    young, *stale = temporaries_in(folder)
    for temporary in stale:
        os.utime(temporary, (0, time.time() - 3600))
    daemon.start()
    eventually(lambda: temporaries_in(folder) == [young])


def test_a_folder_that_cannot_be_made_or_has_gone_only_counts_errors(start_on_disk, folder, clips):
    folder.touch()
    with start_on_disk().client() as client:
        video(client, clips[0])
        eventually(lambda: counts(client)[2] >= 3)
        folder.unlink()
        video(client, clips[1])
        eventually(lambda: list(folder.glob("??/*.source")))
        shutil.rmtree(folder)
        video(client, clips[1])
        written(folder)


@needs.namespaces
def test_a_full_disk_keeps_only_whole_files(start_daemon, tmp_path, clips):
    with small_disk(tmp_path / "small", "2m") as folder:
        daemon = start_daemon("--disk", folder, "--disk-capacity", "1G")
        with daemon.client() as client:
            computed = []
            for clip in clips:  # one at a time, or a write could take the room for the last one's memo
                computed.append(video(client, clip))
                eventually(lambda: len(list(folder.glob("??/*.source"))) + counts(client)[2] == len(computed))
            kept = len(results_in(folder))
            assert (0 < kept <= 3, temporaries_in(folder)) == (True, [])
            assert [video(client, clip) for clip in clips] == computed
            assert counts(client)[0] == kept


@needs.namespaces
def test_two_daemons_that_are_killed_on_a_failing_disk_give_only_right_results(
    start_daemon, client, tmp_path, clips
):
    fresh = {clip: video(client, clip) for clip in clips}
    chance = random.Random(1)
    end = time.monotonic() + float(os.environ.get("SHMTENSOR_CHAOS_SECONDS", 4))

    def ask(asker, seed):
        order, answers = random.Random(seed), 0
        with asker:
            while time.monotonic() < end or answers < 20:
                clip = order.choice(clips)
                with contextlib.suppress(shmtensor.Unavailable):
                    assert content_of(asker.video(clip, **RECIPE)) == fresh[clip]
                    answers += 1
        return answers

    def spoil(folder):
        with (
            contextlib.suppress(OSError, IndexError, ValueError),
            open(chance.choice(list(folder.glob("??/[!.]*"))), "r+b") as file,
        ):
            file.seek(chance.randrange(chance.choice([400, os.fstat(file.fileno()).st_size])))
            file.truncate() if chance.random() < 0.3 else file.write(chance.randbytes(4))

    def fill(folder):
        with contextlib.suppress(OSError):
            (folder / "filler").write_bytes(bytes(chance.choice([0, 0, 8 << 20])))

    with small_disk(tmp_path / "small", "8m") as folder, concurrent.futures.ThreadPoolExecutor(4) as threads:
        daemons = [
            start_daemon("--disk", folder, "--disk-capacity", "6M", "--log-level", "error", capacity="2M")
            for _ in range(2)
        ]
        askers = [threads.submit(ask, daemons[seed % 2].client(), seed) for seed in range(4)]
        kills = 0
        while time.monotonic() < end:
            for _ in range(5):
                time.sleep(chance.uniform(0, 0.2))
                chance.choice([spoil, spoil, fill])(folder)
            chance.choice(daemons).restart()
            kills += 1
        answers = sum(asker.result() for asker in askers)
        stats = [daemon.client().stats() for daemon in daemons]
        hits, errors = (sum(each[name] for each in stats) for name in ("disk_hits", "disk_errors"))
        print(f"tally: {answers} right results, {hits} from the disk, {errors} disk errors, {kills} kills")
        assert hits > 0 and errors > 0
