"""Work follows demand. A stopped worker stands for one that is busy with a long file."""

import contextlib
import os
import resource
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

import shmtensor
from support.daemon import RealDaemon
from support.media import noise_wav, pattern_video
from support.processes import eventually, is_alive, stopped

MIB = 1 << 20


@pytest.fixture
def daemon(start_daemon):
    return start_daemon("--workers", "1")


@contextlib.contextmanager
def stopped_worker(daemon, client):
    with pytest.raises(shmtensor.BadMedia):
        client.audio(b"so that it has started", "whisper")
    with stopped(daemon.workers()[0]):
        yield daemon.workers()[0]


def reaches(client, **counters):
    eventually(lambda: counters.items() <= client.stats().items())


def test_a_job_that_nobody_waits_for_is_stopped_but_a_prefetch_is_demand(daemon, client, tmp_path):
    clip = noise_wav(tmp_path / "a.wav")
    with stopped_worker(daemon, client) as worker:
        with pytest.raises(shmtensor.Timeout):
            client.audio(clip, "whisper", timeout=1)
        eventually(lambda: not is_alive(worker))
    reaches(client, jobs_running=0, failed_jobs=1)

    with stopped_worker(daemon, client) as worker:
        client.prefetch("audio", clip, "whisper")
        with pytest.raises(shmtensor.Timeout):
            client.audio(clip, "whisper", timeout=1)
        with pytest.raises(shmtensor.Timeout):
            client.get("time for the worker to be killed", timeout=0.2)
    eventually(client.list)
    assert is_alive(worker)


def test_short_jobs_do_not_wait_behind_long_videos(daemon, client, tmp_path):
    with stopped_worker(daemon, client):
        for number in range(2):
            client.prefetch("video", bytes([number]) * 3 * MIB, "frame-cache")
        eventually(lambda: len(daemon.workers()) == 2)  # ahead of the request
        assert client.audio(noise_wav(tmp_path / "a.wav", seconds=10), "whisper", timeout=30)
        assert client.video(pattern_video(tmp_path / "a.mp4"), "frame-cache", timeout=30)
        reaches(client, jobs_running=1, jobs_queued=1)


def test_clients_take_turns(daemon, client, tmp_path):
    # Long enough for their results' ages to differ.
    clips = [noise_wav(tmp_path / f"{seed}.wav", seconds=120, seed=seed) for seed in range(8)]
    modest = daemon.client()
    with ThreadPoolExecutor(8) as threads:
        with stopped_worker(daemon, client):
            results = []
            for asker, clip in zip([client] * 6 + [modest] * 2, clips, strict=True):
                results.append(threads.submit(asker.audio, clip, "qwen2.5-omni", dtype="float16"))
                reaches(client, jobs_running=1, jobs_queued=len(results) - 1)
        keys = [result.result().key for result in results]
    oldest_first = daemon.tool("shm-ls", "--sort", "age", "-o", "key").stdout.split()[1:]
    assert [keys.index(key) for key in oldest_first] == [0, 6, 1, 7, 2, 3, 4, 5]


def test_prefetched_bytes_have_a_limit_and_paths_do_not_count(daemon, client, tmp_path):
    with stopped_worker(daemon, client):
        with pytest.raises(shmtensor.Full, match=r"hold 120\.0 MiB .* limit is 128\.0 MiB"):
            for number in range(20):
                client.prefetch("video", bytes([number]) * 20 * MIB, "frame-cache")
        client.prefetch("audio", noise_wav(tmp_path / "a.wav"), "whisper")
        assert client.stats()["prefetched_media_bytes"] == 120 * MIB
    reaches(client, prefetched_media_bytes=0, jobs_queued=0)


def test_queued_media_leaves_descriptors_for_clients(tmp_path):
    daemon = RealDaemon("--workers", "1")
    daemon.launcher = ["prlimit", "--nofile=200"]
    with contextlib.closing(daemon.start()), daemon.client() as client, stopped_worker(daemon, client):
        assert resource.prlimit(daemon.process.pid, resource.RLIMIT_NOFILE) == (200, 200)
        with pytest.raises(shmtensor.Full, match="50 computations are queued"):
            for number in range(200):
                client.prefetch("audio", bytes([number]), "whisper")
        with ThreadPoolExecutor(16) as threads:
            for number in range(16):
                threads.submit(client.audio, bytes([number, 0]), "whisper")
            reaches(client, jobs_queued=65)
            with pytest.raises(shmtensor.Full, match="66 media files are queued"):
                client.audio(b"one more", "whisper")
            assert daemon.client().list() == []
            os.kill(daemon.workers()[0], signal.SIGCONT)


def test_results_that_wait_for_room_stop_further_jobs(start_daemon, tmp_path):
    client = start_daemon("--workers", "1", capacity="1M").client()
    client.create("ballast", {"x": ((MIB,), "uint8")}).seal()
    clips = [noise_wav(tmp_path / f"{seed}.wav", seconds=0.05, seed=seed) for seed in range(150)]
    with ThreadPoolExecutor(len(clips)) as threads:
        results = [
            threads.submit(lambda clip: client.audio(clip, "whisper", timeout=99).key, clip) for clip in clips
        ]
        reaches(client, space_waiters=140, jobs_queued=10)  # 128 MiB, for short jobs
        client.remove("ballast")
        assert len({result.result() for result in results}) == len(clips)
