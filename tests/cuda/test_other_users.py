"""Clients that are other users, or in other PID namespaces, on each kind of pool."""

import os
import signal

import gpu_driver as driver
import numpy as np
import pytest
from gpu_process import REAL_GPU, elsewhere
from gpu_support import MIB, InPlace, each_kind, holders_of, noise, serving

import shmtensor
from support import needs
from support.processes import eventually, is_alive

DATA = noise(MIB)
STRANGER, GROUP = 54321, 54322
OWN_PIDS = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]


def take_and_answer(socket, user):
    """Gives why it could not, or None."""
    driver.load()  # while its files can be reached
    if user is not None:
        os.setgroups([GROUP, *os.getgroups()])
        os.setuid(user)
    with shmtensor.Client(socket) as client:
        try:
            view = InPlace(client.get("k")["x"])
        except shmtensor.Error as error:
            with pytest.raises(type(error)):
                client.take("k")
            return str(error)
        driver.enter()
        client.put("answer", {"x": view.read()[::-1]}, placement="cuda")
    return None


@needs.root
@each_kind
@pytest.mark.parametrize("stranger", ["user", pytest.param("namespace", marks=needs.namespaces)])
def test_a_stranger(kind, stranger):
    with serving(f"0:4M{kind}", args=("--require-cuda-pools", f"--group={GROUP}")) as (daemon, client):
        client.put("k", {"x": DATA}, placement="cuda")
        user, prefix = (STRANGER, ()) if stranger == "user" else (None, OWN_PIDS)
        refusal = elsewhere(take_and_answer, daemon.socket, user, prefix=prefix)
        print(f"finding: 0:4M{kind} for another {stranger}: {refusal or 'it opens'}")
        if kind or (REAL_GPU and refusal is None):  # a real driver may be more forgiving
            assert refusal is None
            assert np.array_equal(client.get("answer")["x"].numpy(), DATA[::-1])
        else:
            assert "daemon's user, in the daemon's PID namespace" in refusal and ":SIZE,fd" in refusal
            assert client.list() == ["k"]


def write_through_a_view(client):
    view = InPlace(client.get("k")["x"])
    driver.enter()
    driver.queue_fill(view.address, 7, MIB)
    driver.wait()


def test_a_reader_cannot_write_to_a_pool_that_is_shared_by_descriptor():
    with serving("0:4M,fd") as (_, client):
        client.put("k", {"x": DATA}, placement="cuda")
        with pytest.raises(AssertionError, match="DriverError"):
            elsewhere(write_through_a_view, client)
        assert np.array_equal(client.get("k")["x"].numpy(), DATA)
        assert client.get("k")["x"].descriptor()["cuda_ipc_handle"] is None


def test_views_of_such_a_pool_outlast_its_exporter():
    driver.enter()
    with serving("0:4M,fd") as (daemon, client), daemon.client() as idle:
        client.put("k", {"x": DATA}, placement="cuda")
        tensor, unread = client.get("k")["x"], idle.get("k")["x"]
        view = InPlace(tensor)
        (holder,) = holders_of(daemon)
        daemon.restart(signal.SIGKILL)
        eventually(lambda: not is_alive(holder))
        client.put("next", {"x": noise(4 * MIB, 1)}, placement="cuda")
        for read in view.read, tensor.numpy, InPlace(tensor).read:
            assert np.array_equal(read(), DATA)
        for lost in unread.numpy, lambda: client.get("k"):
            with pytest.raises(shmtensor.NotFound):
                lost()
