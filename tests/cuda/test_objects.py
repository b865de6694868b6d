"""Objects in a device pool, and copies between the host pool and a device."""

import base64
import os
import shutil
import subprocess
import wave
from functools import partial

import gpu_driver as driver
import numpy as np
import pytest
from gpu_process import elsewhere
from gpu_support import MIB, DeviceBytes, InPlace, listed, noise, serving, stand_in_only, through_device

import shmtensor
from support.ffmpeg import ffmpeg
from support.paths import BIN
from support.processes import eventually


def test_c_and_cpp_calls():
    with serving("0:16M") as (daemon, _):
        assert (
            subprocess.call(BIN / "cuda-client-test", env=os.environ | {"SHMTENSOR_SOCKET": daemon.socket})
            == 0
        )


def read_every_way(client, key):
    driver.enter()
    tensor = client.get(key)["x"]
    ways = [tensor.uint8(), through_device(tensor)]
    return [*ways, InPlace(tensor).read()] if client.get(key).placement == "cuda" else ways


def test_put_from_host_and_device_to_every_placement():
    driver.enter()
    with serving("0:16M") as (_, client):
        for seed, placement in enumerate(("cuda", "pool", "named")):
            data = noise(3 * MIB + 5, seed)
            for key, source in (("host", data), ("device", DeviceBytes(data))):
                client.put(key, {"first": noise(3), "x": source}, placement=placement)
                assert client.get(key).placement == placement
                assert all(np.array_equal(each, data) for each in read_every_way(client, key))
                client.remove(key)


def test_another_process_reads_what_was_written_in_place():
    driver.enter()
    with serving("0:16M") as (_, client):
        with client.create("k", {"y": ((5,), "int8"), "x": ((MIB,), "uint8")}, placement="cuda") as draft:
            view = InPlace(draft["x"])
            driver.queue_copy(view.address, driver.upload(noise(MIB)), MIB, driver.new_stream())
            assert "k" not in client
        assert view.address % 256 == 0
        assert all(np.array_equal(each, noise(MIB)) for each in elsewhere(read_every_way, client, "k"))


def test_types_scalars_and_empty_tensors():
    tensors = {"half": np.ones((3, 5), np.float16), "scalar": np.int64(-7), "empty": np.zeros((0, 4), bool)}
    with serving("0:2M") as (_, client):
        client.put("k", tensors, meta={"layer": -1}, placement="cuda")
        client.put("nothing", {"empty": tensors["empty"]}, placement="cuda")
        held = client.get("k")
        assert held.meta == {"layer": -1}
        for name, expected in tensors.items():
            np.testing.assert_array_equal(held[name].numpy(), expected, strict=True)
        assert client.get("nothing")["empty"].numpy().shape == (0, 4)
        with pytest.raises(shmtensor.InvalidArgument, match="device memory"):
            held["half"].numpy(copy=False)


def read_without_shmtensor(descriptor):
    driver.enter(driver.device_uuids().index(descriptor["device_uuid"]))
    base = driver.open_handle(base64.b64decode(descriptor["cuda_ipc_handle"]))
    return driver.download(base + descriptor["offset"], descriptor["nbytes"])


def test_a_descriptor_opens_with_the_driver_alone():
    with serving("0:16M") as (_, client):
        client.put("before", {"x": noise(1000, 1)}, placement="cuda")
        client.put("k", {"first": noise(7), "x": noise(MIB)}, placement="cuda")
        with client.get("k") as held:
            descriptor = held["x"].descriptor()
            assert descriptor["shm_name"] is None
            assert np.array_equal(elsewhere(read_without_shmtensor, descriptor), noise(MIB))


def test_a_view_keeps_its_memory_until_its_queued_reads_are_done():
    driver.enter()
    with serving("0:4M") as (daemon, client):
        client.put("k", {"x": noise(3 * MIB)}, placement="cuda")
        view = InPlace(client.get("k")["x"])
        row = listed(daemon)["k"]
        assert (row["placement"], row["leases"]) == ("cuda", 1)
        client.remove("k")
        with pytest.raises(shmtensor.Full, match="--cuda-pool"):
            client.put("next", {"x": noise(3 * MIB, 1)}, placement="cuda")
        target = driver.allocate(3 * MIB)
        driver.queue_copy(target, view.address, 3 * MIB, driver.new_stream())
        del view
        client.put("next", {"x": noise(3 * MIB, 1)}, placement="cuda")
        assert np.array_equal(driver.download(target, 3 * MIB), noise(3 * MIB))


def test_expiry_and_eviction():
    data = {"x": noise(MIB + MIB // 2)}
    with serving("0:3M") as (_, client):
        assert client.stats()["cuda_capacity_bytes"] == 4 * MIB
        client.put("brief", data, placement="cuda", ttl=0.05)
        eventually(lambda: client.stats()["cuda_reserved_bytes"] == 0)
        assert "brief" not in client
        client.put("host", data, evictable=True)
        for key in "abc":
            client.put(key, data, placement="cuda", evictable=True)
        assert client.list() == ["b", "c", "host"]
        with pytest.raises(shmtensor.Full, match="--cuda-pool"):
            client.put("huge", {"x": noise(5 * MIB)}, placement="cuda")


def die_holding(client):
    held = client.take("k"), client.create("draft", {"x": ((MIB,), "uint8")}, placement="cuda")
    os._exit(len(held))


def test_a_dead_client_frees_device_memory():
    with serving("0:4M") as (_, client):
        client.put("k", {"x": noise(MIB)}, placement="cuda")
        with pytest.raises(AssertionError, match="status 2"):
            elsewhere(die_holding, client)
        eventually(lambda: client.stats()["cuda_reserved_bytes"] == 0)


def test_the_tools_move_device_objects(tmp_path):
    np.save(tmp_path / "in.npy", noise(MIB))
    with serving("0:4M") as (daemon, client):
        assert daemon.tool("shm-put", "--placement", "cuda", "k", tmp_path / "in.npy").returncode == 0
        assert client.get("k").placement == "cuda"
        assert daemon.tool("shm-get", "k", tmp_path / "out.npy").returncode == 0
    assert np.array_equal(np.load(tmp_path / "out.npy"), noise(MIB))


@stand_in_only
def test_a_pool_is_opened_once_and_closed_with_its_last_user():
    with serving("0:4M") as (daemon, client):
        for key in "abc":
            client.put(key, {"x": noise(100)}, placement="cuda")
            client.get(key)["x"].numpy()
        assert driver.counters().opens == 1
        with daemon.client() as second:
            tensor = second.get("a")["x"]
    assert driver.counters().open_blocks == 1
    del tensor
    assert driver.counters().open_blocks == 0


def exchange_through_the_pool(client, seed):
    data = noise(5 * MIB + 3, seed)
    client.put("k", {"first": noise(1000), "x": DeviceBytes(data)})
    assert np.array_equal(client.take("k")["x"].numpy(), data)
    client.put("k", {"first": noise(1000), "x": data[::-1]})
    assert np.array_equal(through_device(client.take("k")["x"]), data[::-1])
    return 2 * data.nbytes


def make_the_pool_give_pages_back(client):
    client.put("named", {"x": np.zeros(31 * MIB, np.uint8)}, placement="named")
    assert client.stats()["committed_bytes"] <= 34 * MIB  # with the page for small objects
    client.remove("named")


def test_a_pinned_pool_gives_the_right_bytes_after_giving_pages_back():
    driver.enter()
    with serving(capacity="32M") as (daemon, client):
        client.pin_pool()
        exchange_through_the_pool(client, 1)
        make_the_pool_give_pages_back(client)
        exchange_through_the_pool(client, 2)
        daemon.restart()
        exchange_through_the_pool(client, 3)


@stand_in_only
def test_pages_are_locked_once_and_again_after_the_pool_gave_them_back():
    driver.enter()
    with serving(capacity="32M") as (_, client):
        exchange_through_the_pool(client, 0)
        assert driver.counters().registrations == 0
        client.pin_pool()
        copied = sum(exchange_through_the_pool(client, seed) for seed in range(4))
        before = driver.counters()
        assert before.locked_bytes_copied == copied
        assert before.locked_bytes == before.registrations * 2 * MIB
        make_the_pool_give_pages_back(client)
        exchange_through_the_pool(client, 5)
        after = driver.counters()
        assert after.locked_bytes == (after.registrations - before.registrations) * 2 * MIB > 0
    assert driver.counters().locked_bytes == 0


def worker_starts():
    """The loader ends a program with 127 when a library is missing."""
    worker = BIN / "shmtensor-worker"
    return (
        worker.exists()
        and subprocess.run(worker, stdin=subprocess.DEVNULL, capture_output=True).returncode != 127
    )


needs_worker = pytest.mark.skipif("not worker_starts()", reason="the worker cannot start: it needs FFmpeg")


def assert_same_on_device(compute):
    on_host, on_device = compute(placement="pool"), compute(placement="cuda")
    assert (on_host.placement, on_device.placement) == ("pool", "cuda")
    assert list(on_device) == list(on_host) != []
    for name in on_host:
        np.testing.assert_array_equal(on_device[name].uint8(), on_host[name].uint8(), strict=True)


@needs_worker
def test_audio_features_on_a_device(tmp_path):
    with wave.open(str(tmp_path / "a.wav"), "wb") as file:
        file.setparams((1, 2, 16000, 0, "NONE", ""))
        file.writeframes(noise(32000).tobytes())
    sound = (tmp_path / "a.wav").read_bytes()
    with serving("0:4M") as (_, client):
        assert_same_on_device(partial(client.audio, sound, "whisper"))
        assert client.audio(sound, "whisper", placement="cuda").placement == "cuda"
        assert client.stats()["cache_misses"] == 2


@needs_worker
@pytest.mark.skipif(shutil.which("ffmpeg") is None, reason="there is no ffmpeg command to make a clip")
def test_video_frames_on_a_device(tmp_path):
    ffmpeg("-f", "lavfi", "-i", "testsrc=size=112x112:rate=5:duration=2", tmp_path / "v.mp4")
    with serving("0:32M") as (_, client):
        assert_same_on_device(partial(client.video, tmp_path / "v.mp4", "frame-cache"))
