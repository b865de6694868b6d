"""Objects in a device pool."""

import base64
import os
import subprocess

import gpu_driver as driver
import numpy as np
import pytest
from gpu_process import elsewhere
from gpu_support import (
    MIB,
    DeviceBytes,
    InPlace,
    each_kind,
    exported_by,
    listed,
    noise,
    serving,
    stand_in_only,
    through_device,
)

import shmtensor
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


@each_kind
def test_put_from_host_and_device_to_every_placement(kind):
    driver.enter()
    with serving(f"0:16M{kind}") as (_, client):
        for seed, placement in enumerate(("cuda", "pool", "named")):
            data = noise(3 * MIB + 5, seed)
            for key, source in (("host", data), ("device", DeviceBytes(data))):
                client.put(key, {"first": noise(3), "x": source}, placement=placement)
                assert client.get(key).placement == placement
                assert all(np.array_equal(each, data) for each in read_every_way(client, key))
                client.remove(key)


@each_kind
def test_a_draft_on_a_device_starts_as_zeros(kind):
    driver.enter()
    with serving(f"0:16M{kind}") as (_, client):
        client.put("first", {"x": np.full(12 * MIB, 7, np.uint8)}, placement="cuda")
        client.remove("first")
        client.create("second", {"x": ((12 * MIB,), "uint8")}, placement="cuda").seal()
        assert not client.get("second")["x"].uint8().any()


@each_kind
def test_another_process_reads_what_was_written_in_place(kind):
    driver.enter()
    with serving(f"0:16M{kind}") as (_, client):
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
    with serving("0:16M") as (daemon, client):
        client.put("before", {"x": noise(1000, 1)}, placement="cuda")
        client.put("k", {"first": noise(7), "x": noise(MIB)}, placement="cuda")
        with client.get("k") as held:
            descriptor = held["x"].descriptor()
            assert descriptor["shm_name"] is None
            assert np.array_equal(elsewhere(read_without_shmtensor, descriptor), noise(MIB))
        daemon.restart()
        client.put("k", {"x": noise(1)}, placement="cuda")
        after = client.get("k")["x"].descriptor()
        assert after["cuda_pool_nbytes"] == descriptor["cuda_pool_nbytes"] == 16 * MIB
        assert after["cuda_pool_id"] != descriptor["cuda_pool_id"]


def look_without_reading(client):
    tensor = (found := client.get("k"))["x"]
    seen = found.meta, tensor.shape, tensor.descriptor()["nbytes"], tensor.__dlpack_device__()
    del found, tensor
    return seen, driver.has_context()


@each_kind
def test_only_reading_the_bytes_makes_a_context(kind):
    with serving(f"0:4M{kind}") as (_, client):
        client.put("k", {"x": noise(9)}, meta={"layer": 1}, placement="cuda")
        assert driver.has_context()
        assert elsewhere(look_without_reading, client) == (({"layer": 1}, (9,), 9, (2, 0)), False)


def test_libraries_other_than_torch_see_tensors_in_place():
    driver.enter()
    data = noise(24).view(np.float16).reshape(3, 4)
    with serving("0:4M,fd") as (_, client):
        specs = {"x": ((3, 4), "float16"), "brain": ((2,), "bfloat16"), "empty": ((0,), "int8")}
        with client.create("k", specs, placement="cuda") as draft:
            address, read_only = draft["x"].__cuda_array_interface__["data"]
            capsule = draft["x"].__dlpack__()
            assert (exported_by(capsule).data, read_only, draft["x"].__dlpack_device__()) == (
                address,
                False,
                (2, 0),
            )
            driver.queue_copy(address, driver.upload(data), data.nbytes)
        found = client.get("k")
        described, capsule = found["x"].__cuda_array_interface__, found["x"].__dlpack__(stream=1)
        exported = exported_by(capsule)
        assert described == {
            "version": 3,
            "shape": (3, 4),
            "typestr": "<f2",
            "data": (exported.data, True),
            "strides": None,
            "stream": None,
        }
        assert (exported.device_type, exported.code, exported.bits, exported.shape[:2]) == (2, 2, 16, [3, 4])
        assert driver.download(exported.data, 24).tobytes() == data.tobytes()
        assert found["brain"].__cuda_array_interface__["typestr"] == "<V2"
        assert found["empty"].__cuda_array_interface__["data"][0] == 0
        with pytest.raises(BufferError, match="consumer's to make"):
            found["x"].__dlpack__(copy=True)
        client.put("host", {"x": data})
        assert not hasattr(client.get("host")["x"], "__cuda_array_interface__")


@each_kind
def test_a_view_keeps_its_memory_until_its_queued_reads_are_done(kind):
    driver.enter()
    with serving(f"0:4M{kind}") as (daemon, client):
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
@each_kind
def test_a_pool_is_opened_once_and_closed_with_its_last_user(kind):
    with serving(f"0:4M{kind}") as (daemon, client):
        for key in "abc":
            client.put(key, {"x": noise(100)}, placement="cuda")
            client.get(key)["x"].numpy()
        assert driver.counters().opens == (2 if kind else 1)  # once to write, and once to read
        with daemon.client() as second:
            tensor = second.get("a")["x"]
            tensor.numpy()
    assert driver.counters().open_blocks == 1
    del tensor
    assert driver.counters().open_blocks == 0
