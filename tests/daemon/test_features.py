"""Audio and video through the daemon: the cache, the queue and the workers."""

import gzip
import io
import json
import os
import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import shmtensor
from support.media import noise_wav, pattern_video, settle
from support.media_dump import compute
from support.paths import BIN
from support.processes import eventually, is_alive, stopped

PRESET = "qwen2.5-omni"


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clips")
    return [settle(path) for path in [noise_wav(folder / f"{seed}.wav", seed=seed) for seed in range(4)]]


def features(client, source, **options):
    return client.audio(source, PRESET, **options)["input_features"].numpy()


def worker_of(daemon, client, clip):
    """A worker that has finished starting, and is idle."""
    client.remove(client.audio(clip, "whisper").key)
    (worker,) = daemon.workers()
    return worker


@pytest.mark.parametrize("placement", ["pool", "named"])
def test_results_are_those_of_the_library_alone(client, clips, tmp_path, placement):
    for kind, path, preset in [
        ("audio", clips[0], PRESET),
        ("video", pattern_video(tmp_path / "a.mp4"), "frame-cache"),
    ]:
        tensors, meta = compute(kind, path, preset)
        with getattr(client, kind)(path, preset, placement=placement) as obj:
            assert (obj.meta, obj.placement, list(obj)) == (meta, placement, list(tensors))
            assert all(np.array_equal(obj[name].numpy(), tensors[name]) for name in tensors)


def test_every_kind_of_source_gives_the_same(client, clips, tmp_path):
    expected, content = features(client, clips[0]), clips[0].read_bytes()
    (tmp_path / "a.gz").write_bytes(gzip.compress(content))
    with clips[0].open("rb", buffering=0) as file, gzip.open(tmp_path / "a.gz") as packed:
        file.seek(7)
        for source in [str(clips[0]), content, bytearray(content), io.BytesIO(content), packed, file]:
            assert np.array_equal(features(client, source, dtype="float32"), expected)
        assert np.array_equal(features(client, file, max_seconds=9), expected)
        assert file.tell() == 7
    assert client.stats()["cache_misses"] == 2  # one for each recipe


def test_many_who_ask_at_once_cause_one_computation(start_daemon, clips):
    daemon = start_daemon("--workers", "1")
    client = daemon.client()
    with ThreadPoolExecutor(12) as threads:
        with stopped(worker_of(daemon, client, clips[1])):
            results = [threads.submit(daemon.client().audio, clips[0], PRESET) for _ in range(12)]
            eventually(lambda: client.stats()["cache_hits"] == 11)
        assert len({result.result().key for result in results}) == 1
    assert client.stats()["cache_misses"] == 2


def test_a_changed_file_is_never_answered_from_the_cache(client, clips, tmp_path):
    path, expected = tmp_path / "a.wav", [features(client, clip) for clip in clips]
    for turn in range(40):  # faster than time stamps tick, and on a reused inode every other time
        if turn % 2:
            path.unlink()
        path.write_bytes(clips[turn % 4].read_bytes())
        os.utime(path, (1, 1))
        assert np.array_equal(features(client, path), expected[turn % 4])
    for seed in range(2):  # large enough to go by its status
        os.utime(noise_wav(path, 40, seed), (1, 1))
        assert np.array_equal(features(client, settle(path)), features(client, path.read_bytes()))


@pytest.mark.parametrize(
    ("seconds", "age"), [(40, settle), (1, lambda path: path)], ids=["status", "content"]
)
def test_a_file_that_changes_on_the_way_fails_and_is_not_cached(start_daemon, clips, tmp_path, seconds, age):
    daemon = start_daemon("--workers", "1")
    client, path = daemon.client(), age(noise_wav(tmp_path / "a.wav", seconds))
    with ThreadPoolExecutor() as threads:
        with stopped(worker_of(daemon, client, clips[1])):
            result = threads.submit(features, client, path)
            eventually(lambda: client.stats()["jobs_running"] == 1)
            noise_wav(path, seconds, seed=9)
        with pytest.raises(shmtensor.BadMedia, match="changed while it was being read"):
            result.result()
    assert client.list() == []


def test_bad_requests_name_their_cause_and_cost_nothing(start_daemon, clips, tmp_path):
    client = start_daemon(capacity="1M").client()
    (tmp_path / "text.wav").write_text("not a sound\n" * 99)
    os.mkfifo(tmp_path / "pipe")
    for error, cause, call in [
        (
            shmtensor.NotFound,
            "absent.wav.*No such file",
            lambda: client.audio(tmp_path / "absent.wav", PRESET),
        ),
        (shmtensor.BadMedia, "text.wav.*not", lambda: client.audio(tmp_path / "text.wav", PRESET)),
        (shmtensor.BadMedia, "text.wav.*not", lambda: client.video(tmp_path / "text.wav", "frame-cache")),
        (shmtensor.BadMedia, "empty", lambda: client.audio(b"", PRESET)),
        (shmtensor.BadMedia, "no video stream", lambda: client.video(clips[0], "frame-cache")),
        (shmtensor.Full, "capacity is 1.0 MiB", lambda: client.audio(clips[0], "qwen2-audio")),
        (shmtensor.InvalidArgument, "regular file", lambda: client.audio(tmp_path / "pipe", PRESET)),
        (shmtensor.InvalidArgument, "regular file", lambda: client.audio(tmp_path, PRESET)),
        (shmtensor.InvalidArgument, "unknown preset.*whisper", lambda: client.audio(clips[0], "wisper")),
        (
            shmtensor.InvalidArgument,
            'unknown option "fsp"',
            lambda: client.video(clips[0], "frame-cache", fsp=2),
        ),
    ]:
        with pytest.raises(error, match=cause):
            call()
    assert client.stats()["reserved_bytes"] == 0

    client.put("ballast", {"x": np.zeros(1_040_000, np.uint8)})
    with pytest.raises(shmtensor.Full, match=r"1015\.8 KiB is sealed"):
        features(client, clips[0])
    client.remove("ballast")
    assert features(client, clips[0]).shape == (128, 100)


def test_results_are_evicted_unless_kept(start_daemon, clips):
    client = start_daemon(capacity="2M").client()
    kept = client.audio(clips[0], "whisper").key
    client.audio(clips[0], "whisper", keep=True)
    later = [client.audio(clip, "whisper").key for clip in clips[1:]]
    assert client.list() == sorted([kept, later[-1]])


def test_a_prefetch_goes_behind_requests_that_are_waited_for(start_daemon, clips, tmp_path):
    daemon = start_daemon("--workers", "1")
    client = daemon.client()
    worker = worker_of(daemon, client, clips[1])
    slow = noise_wav(tmp_path / "slow.wav", 200)
    with ThreadPoolExecutor() as threads:
        with stopped(worker):
            client.prefetch("audio", clips[0], "whisper")
            client.prefetch("audio", slow, PRESET)
            with pytest.raises(shmtensor.Timeout):
                client.audio(clips[3], "whisper", timeout=1)  # cancelled, so never computed
            eventually(lambda: client.stats()["cache_misses"] == 4 and client.stats()["jobs_queued"] == 1)
            waited = threads.submit(client.audio, clips[2], "whisper")
            eventually(lambda: client.stats()["jobs_queued"] == 2)
        key = waited.result().key
    eventually(lambda: len(client.list()) == 3)
    youngest = json.loads(daemon.tool("shm-ls", "--json", "--sort", "age").stdout)["objects"][-1]
    assert youngest["key"] != key and youngest["tensors"][0]["shape"] == [128, 20000]


@pytest.mark.unsanitized
@pytest.mark.parametrize(
    ("options", "fault", "reason"),
    [
        ([], signal.SIGSEGV, "crashed.*Segmentation fault"),
        (["--job-timeout", "2"], None, "time limit of 2 s"),
    ],
)
def test_a_worker_that_crashes_or_hangs_fails_one_request(start_daemon, clips, options, fault, reason):
    daemon = start_daemon("--workers", "1", *options)
    client = daemon.client()
    worker = worker_of(daemon, client, clips[3])
    with ThreadPoolExecutor() as threads, stopped(worker):
        failing = threads.submit(features, client, clips[0])
        eventually(lambda: client.stats()["jobs_running"] == 1)
        following = threads.submit(features, client, clips[1])
        if fault:
            os.kill(worker, fault)
            os.kill(worker, signal.SIGCONT)
        with pytest.raises(shmtensor.BadMedia, match=reason):
            failing.result()
        assert following.result().shape == (128, 100)
    eventually(lambda: not is_alive(worker))
    assert client.stats()["failed_jobs"] == 1


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_the_job_of_a_killed_worker_is_run_again(start_daemon, clips, how):
    daemon = start_daemon("--workers", "1")
    client = daemon.client()
    worker = worker_of(daemon, client, clips[3])
    with ThreadPoolExecutor() as threads, stopped(worker):
        result = threads.submit(features, client, clips[0])
        eventually(lambda: client.stats()["jobs_running"] == 1)
        os.kill(worker, how)
    assert np.array_equal(result.result(), compute("audio", clips[0], PRESET)[0]["input_features"])
    assert client.stats()["failed_jobs"] == 0


@pytest.fixture
def doomed(tmp_path):
    """Programs whose worker is killed when it is sent a job, the first $DEATHS times."""
    folder = tmp_path / "programs"
    folder.mkdir()
    shutil.copy(BIN / "shmtensord", folder)
    (folder / "shmtensor-worker").write_text(
        f"""#!/bin/sh
        if [ "$(cat {folder}/deaths | wc -l)" -lt "$DEATHS" ]; then
          head -c1 <&3 >/dev/null; echo >>{folder}/deaths; kill -KILL $$
        fi
        exec {BIN}/shmtensor-worker"""
    )
    (folder / "shmtensor-worker").chmod(0o755)
    (folder / "deaths").touch()
    return folder


def test_a_job_whose_worker_is_killed_twice_does_not_blame_the_file(start_daemon, doomed, clips):
    client = start_daemon("--workers", "1", programs=doomed, env={"DEATHS": "2"}).client()
    with pytest.raises(shmtensor.Unavailable, match=r"killed \(signal 9.*not to blame"):
        features(client, clips[0])
    assert features(client, clips[0]).shape == (128, 100)


@pytest.mark.parametrize("deaths", [1, 2])
def test_precompute_runs_the_job_of_a_killed_worker_again(doomed, tmp_path, deaths):
    shutil.copy(BIN / "shm-precompute", doomed)
    (tmp_path / "data").mkdir()
    video = pattern_video(tmp_path / "data" / "a.mp4")
    run = subprocess.run(
        [doomed / "shm-precompute", "video", video.parent],
        env=os.environ | {"DEATHS": str(deaths), "LD_LIBRARY_PATH": str(BIN.parent / "lib")},
        capture_output=True,
        text=True,
        cwd=tmp_path,
    )
    assert ("not to blame" in run.stdout + run.stderr) == (deaths == 2)
    assert video.with_suffix(".mp4.frame_cache").exists() == (deaths == 1)


@pytest.mark.unsanitized
def test_a_worker_that_outgrows_its_memory_is_replaced(start_daemon, clips, tmp_path):
    client = start_daemon("--workers", "1", "--worker-memory", "48M").client()
    with pytest.raises(shmtensor.BadMedia, match=r"memory limit of 48\.0 MiB"):
        client.video(pattern_video(tmp_path / "a.mp4", 3, "4096x4096"), "frame-cache", fps=10)
    eventually(lambda: client.stats()["reserved_bytes"] == 0)
    assert features(client, clips[0]).shape == (128, 100)


def test_a_request_in_flight_survives_the_daemon(start_daemon, clips):
    daemon = start_daemon("--workers", "1")
    client = daemon.client()
    worker = worker_of(daemon, client, clips[1])
    with ThreadPoolExecutor() as threads, stopped(worker):
        result = threads.submit(features, client, clips[0])
        eventually(lambda: client.stats()["jobs_running"] == 1)
        daemon.restart()
        assert result.result().shape == (128, 100)
    assert not is_alive(worker)


def test_published_datasets_hit_the_cache(daemon, client, tmp_path):
    clip, video = noise_wav(tmp_path / "a.wav"), settle(pattern_video(tmp_path / "a.mp4"))
    (tmp_path / "train.jsonl").write_text(f'{{"audio_path": "{clip}"}}\n')
    for job in (
        ["audio", "--qa-root", tmp_path, "--splits", "train", "--no-spatial-cache"],
        ["video", tmp_path],
    ):
        command = [BIN / "shm-precompute", *job, "--publish", "--socket", daemon.socket]
        subprocess.run(command, check=True, cwd=tmp_path)
    client.audio(clip, PRESET, channel=0, max_seconds=20, dtype="float16")
    client.video(video, "frame-cache")
    assert (client.stats()["cache_misses"], client.stats()["cache_hits"]) == (2, 2)
