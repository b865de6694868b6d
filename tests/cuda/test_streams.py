"""A call that names a stream waits for no other, and a release waits for none."""

import threading
import time
import weakref
from ctypes import c_void_p

import gpu_driver as driver
import numpy as np
import pytest
from gpu_process import elsewhere
from gpu_support import MIB, InPlace, each_kind, noise, reserved, serving, stand_in_only

import shmtensor
from support.processes import eventually, in_child

pytestmark = [stand_in_only, pytest.mark.timeout(60)]
DATA = noise(3 * MIB)


class CupyStream:
    def __init__(self):
        self.ptr = driver.new_stream()
        weakref.finalize(self, driver.call, "cuStreamDestroy_v2", c_void_p(self.ptr)).atexit = False


class CoreStream:
    def __init__(self, handle):
        self.__cuda_stream__ = lambda: (0, handle)


def start_reading(client, stream, given):
    """Takes an object, queues a copy of it, and lets go. Gives where the copy lands."""
    client.put("k", {"x": DATA}, placement="cuda")
    view, target = InPlace(client.take("k")["x"].view(stream=given)), driver.allocate(DATA.nbytes)
    driver.queue_copy(target, view.address, DATA.nbytes, stream)
    return target


def stays_reserved(client):
    time.sleep(0.05)
    return reserved(client) == DATA.nbytes


def wait_for_the_device_where_that_is_forbidden():
    driver.enter()
    driver.call("standInForbidDeviceWaits")
    driver.call("cuCtxSynchronize")


def test_the_stand_in_catches_a_wait_for_the_device():
    with pytest.raises(AssertionError, match="status -6"):
        elsewhere(wait_for_the_device_where_that_is_forbidden)


@each_kind
def test_a_hand_off_with_streams_goes_on_beside_a_busy_device(kind):
    driver.enter()
    source, own, busy = driver.upload(DATA), driver.new_stream(), driver.new_stream()
    driver.call("standInForbidDeviceWaits")
    with serving(f"0:4M{kind}") as (_, client):
        with driver.held(busy), driver.held(None):
            with client.create("k", {"x": (DATA.shape, "uint8")}, placement="cuda", stream=own) as draft:
                driver.queue_copy(InPlace(draft["x"]).address, source, DATA.nbytes, own)
            assert np.array_equal(client.take("k")["x"].numpy(), DATA)
            with driver.held(own):
                target = start_reading(client, own, CoreStream(own))
                assert stays_reserved(client)
            eventually(lambda: reserved(client) == 0)
        assert np.array_equal(driver.download(target, DATA.nbytes), DATA)
        assert driver.counters().events == 0


def test_without_a_stream_a_seal_and_a_lease_follow_all_work():
    driver.enter()
    busy = driver.new_stream()
    with serving("0:4M") as (_, client):
        with driver.held(busy):
            target = start_reading(client, busy, None)
            assert stays_reserved(client)
        eventually(lambda: reserved(client) == 0)
        assert np.array_equal(driver.download(target, DATA.nbytes), DATA)
        draft = client.create("k", {"x": ((8,), "uint8")}, placement="cuda")
        driver.queue_fill(InPlace(draft["x"]).address, 5, 8, busy)
        with driver.held(busy):
            (sealing := threading.Thread(target=draft.seal)).start()
            sealing.join(0.05)
            assert "k" not in client
        assert list(client.get("k", timeout=10)["x"].numpy()) == [5] * 8
        with client.create("later", {"x": ((8,), "uint8")}, placement="cuda") as draft:
            view = InPlace(draft["x"])
        with driver.held(busy):
            del view


def test_a_release_is_not_held_up_by_earlier_ones():
    driver.enter()
    busy, own = driver.new_stream(), driver.new_stream()
    with serving("0:16M") as (_, client), driver.held(busy):
        for stream, given in (busy, None), (busy, busy), (own, own):
            start_reading(client, stream, given)
        eventually(lambda: reserved(client) == 2 * DATA.nbytes)


def test_a_put_waits_for_the_room_that_its_process_has_released():
    driver.enter()
    busy = driver.new_stream()

    def let_go():
        driver.enter()
        driver.call("standInHold", c_void_p(busy), 0)

    with serving("0:4M") as (_, client), driver.held(busy):
        target = start_reading(client, busy, busy)
        threading.Timer(0.2, let_go).start()
        client.put("next", {"x": DATA[::-1]}, placement="cuda")
        assert np.array_equal(driver.download(target, DATA.nbytes), DATA)


def test_a_child_does_not_keep_what_its_parent_has_released():
    driver.enter()
    busy = driver.new_stream()
    with serving("0:4M") as (daemon, client), driver.held(busy):
        start_reading(client, busy, busy)
        leases = in_child(lambda: daemon.tool("shm-ls", "--all", "-o", "leases").stdout.split()[1])
        assert leases == "1"


def test_a_stream_is_kept_until_its_event_is_recorded():
    driver.enter()
    with serving("0:4M") as (_, client):
        client.put("k", {"x": DATA}, placement="cuda")
        found, stream = client.take("k"), CupyStream()
        InPlace(found["x"].view(stream=stream))
        stream, later = weakref.ref(stream), found["x"]
        found.release()
        assert stream() is not None
        del later
        assert stream() is None
        eventually(lambda: reserved(client) == 0)


def test_what_is_no_stream_is_refused():
    with serving("0:4M") as (_, client):
        client.put("k", {"x": DATA}, placement="cuda")
        for wrong in "default", -1, True:
            with pytest.raises(shmtensor.InvalidArgument, match="takes a CUDA stream"):
                client.get("k")["x"].view(stream=wrong)
