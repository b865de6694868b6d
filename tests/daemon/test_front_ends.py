"""What a server's front end does with uploads: probes them, moves them, and passes on keys."""

import asyncio
import contextlib
import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import shmtensor
from support.media import noise_wav, pattern_video, settle
from support.processes import eventually, stopped
from video.clips import H264, make_clip, remux


def bytes_read_by(*pids):
    return sum(int(Path(f"/proc/{pid}/io").read_text().split()[1]) for pid in pids)


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """A scan reads all of it, and one frame needs little."""
    folder = tmp_path_factory.mktemp("large")
    part = make_clip(folder / "part.mkv", f"{H264} -preset ultrafast -g 5 -qp 0", size="320x240", frames=30)
    return remux(part, folder / "large.mkv", before="-stream_loop 29")


@pytest.mark.parametrize("form", ["bytes", "young", "settled"])
def test_the_request_after_a_probe_neither_scans_nor_hashes(start_daemon, large, tmp_path, form):
    daemon = start_daemon("--workers", "2")
    client, size = daemon.client(), large.stat().st_size
    with ThreadPoolExecutor() as threads:  # so that there are workers to choose from
        list(threads.map(lambda fps: client.video(large, "frame-cache", fps=fps, size=(8, 8)), (20, 25)))
    source = {
        "bytes": large.read_bytes,
        "young": lambda: shutil.copy(large, tmp_path),
        "settled": lambda: settle(large),
    }[form]()
    about = client.probe(source)
    before = bytes_read_by(daemon.process.pid), bytes_read_by(*daemon.workers())
    frames = client.video(source, "frame-cache", indices=np.array([about["frames"] - 1]), size="source")
    assert frames["frame_tensor"].shape == (1, 3, about["height"], about["width"]) == (1, 3, 240, 320)
    assert bytes_read_by(daemon.process.pid) - before[0] < size / 4
    verifying = size if form == "young" else 0
    assert bytes_read_by(*daemon.workers()) - before[1] < size / 4 + verifying


def test_what_a_probe_saw_is_not_taken_for_other_content(client, tmp_path):
    first, second = (noise_wav(tmp_path / f"{seed}.wav", seed=seed).read_bytes() for seed in range(2))
    path = tmp_path / "upload"
    for content, other in [(first, second), (second, first)] * 10:
        path.write_bytes(content)
        os.utime(path, (1, 1))
        assert client.probe(path) == client.probe(content)
        path.write_bytes(other)
        os.utime(path, (1, 1))
        for source in (path, other):
            values = client.audio(source, "waveform")["input_values"].numpy()
            assert np.array_equal(values, np.frombuffer(other[44:], np.int16) / 32768)


def test_probed_bytes_are_let_go(daemon, client, tmp_path):
    def uploads():
        return [
            fd
            for fd in Path(f"/proc/{daemon.process.pid}/fd").iterdir()
            if "shmtensor-media" in str(fd.resolve())
        ]

    client.probe(noise_wav(tmp_path / "a.wav").read_bytes())
    eventually(lambda: not uploads())


@pytest.mark.parametrize("when", ["queued", "running"])
def test_moving_a_file_does_not_fail_its_job(start_daemon, large, tmp_path, when):
    daemon = start_daemon("--workers", "1")
    client, path = daemon.client(), settle(Path(shutil.copy(large, tmp_path)))
    expected = client.video(large, "frame-cache", fps=3)["frame_tensor"].numpy()
    with ThreadPoolExecutor() as threads, path.open("rb") as file:
        with contextlib.ExitStack() as pause:
            for worker in daemon.workers():
                pause.enter_context(stopped(worker))
            result = threads.submit(client.video, file, "frame-cache", fps=3)
            eventually(lambda: client.stats()["jobs_running"] == 1)
            path = path.rename(tmp_path / "moved")
        while when == "running" and not result.done():
            path = path.rename(path.with_suffix("" if path.suffix else ".mkv"))
            time.sleep(0.002)
        assert np.array_equal(result.result()["frame_tensor"].numpy(), expected)


@pytest.mark.parametrize("placement", ["pool", "named"])
def test_a_keyed_result_is_the_callers_own(start_daemon, tmp_path, placement):
    client, upload = start_daemon(capacity="6M").client(), noise_wav(tmp_path / "a.wav").read_bytes()
    with client.audio(upload, "whisper") as cached:
        expected, meta, cache_key = cached.numpy(), cached.meta, cached.key
    for key in ("req/1", "req/2"):
        with client.audio(upload, "whisper", key=key, placement=placement) as own:
            assert (own.key, own.meta, own.placement) == (key, meta, placement)
    client.take("req/1").release()
    client.take(cache_key).release()
    for seed in range(1, 9):
        client.audio(noise_wav(tmp_path / "a.wav", seed=seed), "whisper").release()
    assert client.stats()["evictions"] > 0
    own = client.take("req/2").numpy()
    assert list(own) == list(expected) and all(np.array_equal(own[name], expected[name]) for name in own)


def test_a_keyed_result_follows_the_rules_of_put(daemon, client, tmp_path):
    clip = pattern_video(tmp_path / "a.mp4")
    client.video(clip, "frame-cache", key="k", ttl=None)
    with pytest.raises(shmtensor.AlreadyExists):
        client.video(clip, "frame-cache", key="k")
    assert (
        len(client.video(clip, "frame-cache", key="k", overwrite=True, ttl=1, nframes=6).meta["frame_times"])
        == 6
    )
    eventually(lambda: "k" not in client)
    for options, message in [
        ({"key": ""}, "key"),
        ({"key": "k", "ttl": 0}, "ttl is 0"),
        ({"ttl": 5}, "need a key"),
    ]:
        with pytest.raises(shmtensor.InvalidArgument, match=message):
            client.video(clip, "frame-cache", **options)
    with pytest.raises(shmtensor.InvalidArgument, match="takes no key"):
        client.prefetch("video", clip, "frame-cache", key="k")
    assert daemon.tool("shm-put", "--video", "frame-cache", clip, "--key", "k", "--ttl", "60").stdout == "k\n"


def test_the_caller_has_its_copy_although_a_take_was_waiting(daemon, client, tmp_path):
    upload = noise_wav(tmp_path / "a.wav").read_bytes()
    expected = np.frombuffer(upload[44:], np.int16) / 32768

    async def main():
        front_end = shmtensor.AsyncClient(daemon.socket)
        assert (await front_end.probe(upload))["duration"] == 1
        for _ in range(20):
            taking = asyncio.create_task(
                asyncio.to_thread(lambda: client.take("k", 60)["input_values"].numpy())
            )
            own = await front_end.audio(upload, "waveform", key="k")
            assert np.array_equal(await taking, expected)
            client.put("other", np.ones(16000, np.float32), overwrite=True)
            assert own.key == "k" and np.array_equal(own["input_values"].numpy(), expected)

    asyncio.run(main())
