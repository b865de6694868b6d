"""Choosing devices, doing without them, and losing them."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor, TimeoutError
from functools import partial
from pathlib import Path

import gpu_driver as driver
import numpy as np
import pytest
from gpu_process import elsewhere, search_path
from gpu_support import (
    MIB,
    DeviceBytes,
    InPlace,
    each_kind,
    holders_of,
    listed,
    noise,
    serving,
    stand_in_only,
    through_device,
)

import shmtensor
from support.processes import eventually, in_child, is_alive

DATA = {"x": noise(MIB)}


def is_intact(client, key):
    return np.array_equal(client.get(key)["x"].numpy(), DATA["x"])


def assert_only_host_works(client, reason):
    for request in (
        lambda: client.put("new", DATA, placement="cuda"),
        lambda: client.create("new", {"x": ((1,), "uint8")}, placement="cuda"),
        lambda: client.audio(b"sound", "whisper", placement="cuda"),
    ):
        with pytest.raises(shmtensor.Unsupported, match=reason):
            request()
    client.put("new", DATA)
    assert is_intact(client, "new")
    client.remove("new")


def assert_cuda_is_out_of_reach(client, reason):
    assert_only_host_works(client, reason)
    for request in (lambda: client.get("k"), lambda: client.take("k"), client.pin_pool):
        with pytest.raises(shmtensor.Unsupported, match=reason):
            request()


@pytest.mark.parametrize("missing", ["driver", "device"])
def test_without(missing, tmp_path):
    (tmp_path / "libcuda.so.1").touch()  # the loader stops at it, whatever the machine has
    env, reason = {
        "driver": ({"LD_LIBRARY_PATH": search_path(tmp_path, "LD_LIBRARY_PATH")}, "no CUDA driver"),
        "device": ({"CUDA_VISIBLE_DEVICES": ""}, "no CUDA-capable device"),
    }[missing]
    with serving("0:4M") as (_, client):
        client.put("k", DATA, placement="cuda")
        elsewhere(assert_cuda_is_out_of_reach, client, reason, env=env)
        assert is_intact(client, "k")
    with serving("0:4M", args=(), env=env) as (_, client):
        assert_only_host_works(client, "no pool")


@stand_in_only
def test_a_pool_is_whole_units_of_the_drivers_granularity():
    with serving("0:3M,fd", env={"STAND_IN_GRANULARITY_MIB": "16"}) as (_, client):
        assert client.stats()["cuda_capacity_bytes"] == 16 * MIB
        client.put("ballast", np.zeros(8 * MIB, np.uint8), placement="cuda")
        client.put("k", DATA, placement="cuda")
        assert is_intact(client, "k")


def test_a_pool_that_cannot_be_had_is_logged_and_left_out(tmp_path):
    with (tmp_path / "log").open("w") as log:
        os.dup2(log.fileno(), 2)
    too_large = f"{driver.device_uuids()[0]}:1000G"
    with serving("99:4M", "GPU-nothing:4M", too_large, "0:4M", "0:8M", args=()) as (daemon, client):
        eventually(lambda: len(holders_of(daemon)) == 1)
        client.put("k", DATA, placement="cuda")
        assert is_intact(client, "k")
        assert client.stats()["cuda_capacity_bytes"] == 4 * MIB
        with pytest.raises(shmtensor.Unsupported, match="no CUDA device 99"):
            client.put("far", DATA, placement="cuda:99")
    log = (tmp_path / "log").read_text()
    for reason in (
        "no CUDA device 99",
        "0 CUDA devices have that UUID",
        "out of memory",
        "has a pool already",
    ):
        assert reason in log, log


def test_without_a_pool():
    with serving() as (_, client):
        assert_only_host_works(client, f"no pool .* --cuda-pool {driver.device_uuids()[0]}:")


def test_a_pool_by_uuid_and_a_daemon_that_never_loads_the_driver():
    uuid = driver.device_uuids()[-1]
    with serving(f"{uuid[:12]}:4M") as (daemon, client):
        client.put("k", DATA, placement=f"cuda:{driver.device_count() - 1}")
        assert client.get("k")["x"].descriptor()["device_uuid"] == uuid
        assert "libcuda" not in Path(f"/proc/{daemon.process.pid}/maps").read_text()


def find_objects(client):
    views = {key: InPlace(client.get(key)["x"]) for key in client.list()}
    assert all(is_intact(client, key) for key in views)
    return {key: view.device for key, view in views.items()}


def see_only_the_second_device(client):
    assert is_intact(client, "second")
    with pytest.raises(shmtensor.Unsupported, match="CUDA_VISIBLE_DEVICES"):
        client.get("first")


@stand_in_only
def test_ordinals_are_each_process_s_own():
    swapped = {"CUDA_VISIBLE_DEVICES": "1,0"}
    with serving("0:4M", "1:2M", env=swapped) as (_, client):
        driver.enter(1)
        source = {"x": DeviceBytes(DATA["x"], device=1)}
        client.put("first", source, placement="cuda:0")
        client.put("second", source, placement="cuda")
        assert find_objects(client) == {"first": 0, "second": 1}
        assert elsewhere(find_objects, client, env=swapped) == {"first": 1, "second": 0}
        elsewhere(see_only_the_second_device, client, env={"CUDA_VISIBLE_DEVICES": "1"})
        client.put("big", {"x": noise(2 * MIB)}, placement="cuda:1")
        with pytest.raises(shmtensor.Full):
            client.put("bigger", {"x": noise(2 * MIB)}, placement="cuda:0")


def test_a_child_of_a_process_that_used_cuda_is_refused_and_harms_nothing():
    with serving("0:4M") as (_, client):
        client.put("k", DATA, placement="cuda")
        held = [client.get("k")["x"]]
        view = InPlace(held[0])

        def child():
            assert_cuda_is_out_of_reach(client, "fork")
            with pytest.raises(shmtensor.Unsupported, match="fork"):
                held[0].numpy()
            held.clear()
            client.close()

        in_child(child)
        driver.enter()
        assert np.array_equal(view.read(), DATA["x"])


def test_a_child_of_a_process_that_did_not_use_cuda_can():
    with serving("0:4M") as (_, client):
        in_child(lambda: client.put("k", DATA, placement="cuda"))
        assert is_intact(client, "k")


def is_lost(tensor):
    try:
        tensor.descriptor()
    except shmtensor.NotFound:
        return True
    return False


def assert_gone(client, tensor):
    for request in (lambda: client.get("k"), tensor.numpy, tensor.descriptor, lambda: InPlace(tensor)):
        with pytest.raises(shmtensor.NotFound):
            request()
    assert is_intact(client, "host")


def hold_things(client):
    client.put("k", DATA, placement="cuda")
    client.put("host", DATA)
    return client.get("k")["x"], client.create("draft", {"x": ((MIB,), "uint8")}, placement="cuda")


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM], ids=["killed", "stopped"])
def test_device_objects_go_with_the_daemon(how):
    with serving("0:4M") as (daemon, client):
        tensor, draft = hold_things(client)
        [holder] = holders_of(daemon)
        daemon.stop(how)
        eventually(partial(is_lost, tensor))
        eventually(lambda: not is_alive(holder))
        assert_gone(client, tensor)

        daemon.start()
        assert_gone(client, tensor)
        with pytest.raises(shmtensor.Aborted):
            draft.seal()
        assert client.list() == ["host"]
        client.put("k", {"x": noise(4 * MIB, 1)}, placement="cuda")
        with pytest.raises(shmtensor.NotFound):
            tensor.numpy()
        del tensor  # which must free nothing in the new pool
        assert client.stats()["cuda_reserved_bytes"] == 4 * MIB
        assert np.array_equal(client.get("k")["x"].numpy(), noise(4 * MIB, 1))


def test_device_objects_go_with_the_holder():
    with serving("0:4M") as (daemon, client):
        tensor, draft = hold_things(client)
        [holder] = holders_of(daemon)
        with daemon.paused():
            os.kill(holder, signal.SIGKILL)
            eventually(partial(is_lost, tensor))
            assert_gone(client, tensor)
        eventually(lambda: client.list() == ["host"])
        with pytest.raises(shmtensor.Aborted):
            draft.seal()
        del tensor
        assert client.stats()["cuda_capacity_bytes"] == 0
        assert_only_host_works(client, "no pool")


@stand_in_only
def test_a_slow_driver_delays_only_those_who_need_a_pool(tmp_path):
    (gate := tmp_path / "gate").touch()
    with (
        serving("1:4M", "0:4M,fd", args=(), env={"STAND_IN_GATE": str(gate)}) as (daemon, client),
        ThreadPoolExecutor() as threads,
    ):
        waiting = threads.submit(client.put, "k", DATA, placement="cuda")
        client.put("host", DATA)
        assert client.stats()["cuda_capacity_bytes"] == 0
        assert list(listed(daemon)) == ["host"]
        assert len(holders_of(daemon)) == 2 and not waiting.done()
        gate.unlink()
        waiting.result()
        assert is_intact(client, "k")


def test_a_private_daemon_has_its_pools_or_does_not_start():
    with shmtensor.Daemon("8M", cuda_pools=["0:4M,fd"]) as daemon, shmtensor.Client(daemon) as client:
        assert client.stats()["cuda_capacity_bytes"] == 4 * MIB
    for pools, reason in (["0:4M", "99:4M"], "no CUDA device 99"), (["0:4M,handle"], "is not like"):
        with pytest.raises(shmtensor.Unavailable, match=reason):
            shmtensor.Daemon("8M", cuda_pools=pools)


def test_a_fork_after_another_library_started_cuda_is_told_to_use_spawn():
    driver.device_count()
    with serving("0:4M") as (_, client):
        in_child(lambda: assert_only_host_works(client, "spawn"))


def copy_across_devices(client):
    driver.enter(1)
    client.put("k", {"x": DeviceBytes(DATA["x"], device=1)}, placement="cuda:0")
    assert np.array_equal(through_device(client.take("k")["x"]), DATA["x"])
    return driver.counters().direct_peer_bytes, driver.counters().staged_peer_bytes


@stand_in_only
@each_kind
def test_copies_between_devices_are_direct_where_they_can_be(kind):
    with serving(f"0:4M{kind}") as (_, client):
        assert elsewhere(copy_across_devices, client) == (2 * MIB, 0)
        assert elsewhere(copy_across_devices, client, env={"STAND_IN_NO_PEERS": "1"}) == (0, 2 * MIB)


@stand_in_only
def test_a_put_across_a_restart_waits_for_the_new_pool(tmp_path):
    gate = tmp_path / "gate"
    with (
        serving("0:4M", env={"STAND_IN_GATE": str(gate)}) as (daemon, client),
        ThreadPoolExecutor() as threads,
    ):
        client.put("before", DATA, placement="cuda")
        daemon.stop(signal.SIGKILL)
        gate.touch()
        daemon.args.remove("--require-cuda-pools")
        waiting = threads.submit(client.put, "k", DATA, placement="cuda")
        daemon.start()
        with pytest.raises(TimeoutError):
            waiting.result(0.2)
        gate.unlink()
        waiting.result()
        assert is_intact(client, "k")


def test_a_device_tensor_may_go_while_an_exception_is_raised():
    with serving("0:4M") as (_, client):
        client.put("k", DATA, placement="cuda")
        with pytest.raises(shmtensor.NotFound):
            print(client.get("k")["x"], client.get("k")["missing"])
