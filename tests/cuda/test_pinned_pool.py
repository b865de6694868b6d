"""Copies between the host pool and a device, through page-locked memory."""

import os

import gpu_driver as driver
import numpy as np
import pytest
from gpu_support import (
    MIB,
    DeviceBytes,
    noise,
    serving,
    stand_in_only,
    through_device,
)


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


@stand_in_only
@pytest.mark.parametrize("lockable", [0, 2])
def test_pages_that_cannot_be_locked_are_copied_all_the_same(lockable):
    os.environ["STAND_IN_LOCKABLE_MIB"] = str(lockable)
    driver.enter()
    with serving(capacity="32M") as (_, client):
        client.pin_pool()
        exchange_through_the_pool(client, 0)
        assert driver.counters().locked_bytes == lockable * MIB
