"""The stand-in enforces the rules that the other tests rely on."""

import ctypes
import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from ctypes import c_size_t, c_void_p
from pathlib import Path

import gpu_driver as driver
import numpy as np
import pytest
from gpu_process import elsewhere
from gpu_support import MIB, noise, stand_in_only

from support.paths import ROOT
from support.processes import in_child

CUDA_H = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "include", "cuda.h")


def fails_with(code):
    return pytest.raises(driver.DriverError, match=f": {code}$")


@pytest.mark.skipif(not CUDA_H.exists(), reason=f"there is no {CUDA_H}")
@pytest.mark.skipif(shutil.which("c++") is None, reason="there is no compiler")
def test_declarations_agree_with_cuda_h(tmp_path):
    source, program = Path(__file__).with_name("declarations.cpp"), tmp_path / "declarations"
    subprocess.check_call(["c++", "-std=c++20", "-I", ROOT, "-isystem", CUDA_H.parent, source, "-o", program])
    assert subprocess.call(program) == 0


def open_twice_and_fill(handle):
    driver.enter(1)
    with fails_with(201):
        driver.open_handle(handle)
    driver.enter(0)
    with fails_with(1):
        driver.open_handle(handle, flags=0)
    address = driver.open_handle(handle)
    assert driver.open_handle(handle) == address
    driver.close_handle(address)
    seen = driver.download(address, MIB)
    driver.queue_fill(address, 7, MIB)
    driver.wait()
    driver.close_handle(address)
    with fails_with(1):
        driver.close_handle(address)
    assert (driver.counters().opens, driver.counters().open_blocks) == (2, 0)
    return seen


@stand_in_only
def test_memory_is_shared_with_other_processes_only():
    driver.enter()
    address = driver.upload(noise(MIB))
    with fails_with(1):
        driver.export(address + 256)
    with fails_with(201):
        driver.open_handle(driver.export(address))
    assert np.array_equal(elsewhere(open_twice_and_fill, driver.export(address)), noise(MIB))
    assert (driver.download(address, MIB) == 7).all()


@stand_in_only
def test_the_host_cannot_read_device_addresses():
    driver.enter()
    address = driver.allocate(MIB)
    _, pipe = os.pipe()
    with pytest.raises(OSError, match="Bad address"):
        os.write(pipe, (ctypes.c_char * 1).from_address(address))


@stand_in_only
def test_calls_need_a_start_a_context_and_the_same_process():
    with fails_with(3):
        driver.allocate(MIB)
    driver.device_count()
    with fails_with(201):
        driver.allocate(MIB)
    driver.enter()
    with ThreadPoolExecutor() as threads, fails_with(201):
        threads.submit(driver.allocate, MIB).result()
    for call in (driver.device_count, driver.new_stream):
        with fails_with(3):
            in_child(call)


@stand_in_only
def test_each_process_has_its_own_device_order():
    first, second = driver.device_uuids()
    assert first != second
    assert elsewhere(driver.device_uuids, env={"CUDA_VISIBLE_DEVICES": "1,0"}) == [second, first]
    assert elsewhere(driver.device_uuids, env={"CUDA_VISIBLE_DEVICES": "1,-1,0"}) == [second]
    with pytest.raises(AssertionError, match="cuInit: 100"):
        elsewhere(driver.device_count, env={"CUDA_VISIBLE_DEVICES": ""})


@stand_in_only
def test_work_is_done_only_when_its_stream_is_awaited():
    driver.enter()
    address, stream, other = driver.upload(np.zeros(16, np.uint8)), driver.new_stream(), driver.new_stream()
    driver.queue_fill(address, 1, 8, stream)
    driver.queue_fill(address + 8, 2, 8, other)
    assert not driver.download(address, 16).any()
    driver.wait(stream)
    assert list(driver.download(address, 16)) == [1] * 8 + [0] * 8
    driver.call("cuCtxSynchronize")
    assert list(driver.download(address, 16)) == [1] * 8 + [2] * 8


@stand_in_only
def test_memory_is_bounded():
    driver.enter()
    address = driver.allocate(768 * MIB)
    with fails_with(2):
        driver.allocate(512 * MIB)
    with fails_with(1):
        driver.download(address + 768 * MIB - 1, 2)


@stand_in_only
def test_page_locked_ranges_are_tracked():
    driver.enter()
    host, device = np.zeros(2 * MIB, np.uint8), driver.allocate(2 * MIB)
    start = host.ctypes.data
    driver.call("cuMemHostRegister_v2", c_void_p(start), c_size_t(MIB), 1)
    with fails_with(712):
        driver.call("cuMemHostRegister_v2", c_void_p(start + MIB - 1), c_size_t(MIB), 1)
    with fails_with(1):
        driver.queue_copy(device, start, MIB + 1)
    driver.queue_copy(device, start, MIB)
    driver.wait()
    assert driver.counters().locked_bytes_copied == MIB
    with fails_with(713):
        driver.call("cuMemHostUnregister", c_void_p(start + 1))
    driver.call("cuMemHostUnregister", c_void_p(start))
    assert driver.counters().locked_bytes == 0
