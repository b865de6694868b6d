"""The CUDA driver through ctypes, real or stand-in, as a program without shmtensor would use it."""

import contextlib
import ctypes
import uuid
from ctypes import byref, c_int, c_size_t, c_uint64, c_void_p

import numpy as np


class IpcHandle(ctypes.Structure):
    _fields_ = (("bytes", ctypes.c_ubyte * 64),)


class Counters(ctypes.Structure):
    _fields_ = tuple(
        (name, c_uint64)
        for name in (
            "opens",
            "open_blocks",
            "registrations",
            "locked_bytes",
            "locked_bytes_copied",
            "events",
            "direct_peer_bytes",
            "staged_peer_bytes",
        )
    )


class DriverError(Exception):
    """Its text is the function's name and the CUresult."""


def load():
    return ctypes.CDLL("libcuda.so.1")


def call(name, *args):
    if result := getattr(load(), name)(*args):
        raise DriverError(f"{name}: {result}")


def output_of(name, kind, *args):
    output = kind()
    call(name, byref(output), *args)
    return getattr(output, "value", output)


def device_count():
    call("cuInit", 0)
    return output_of("cuDeviceGetCount", c_int)


def device_uuids():
    raw = [output_of("cuDeviceGetUuid_v2", ctypes.c_ubyte * 16, device) for device in range(device_count())]
    return [f"GPU-{uuid.UUID(bytes=bytes(each))}" for each in raw]


def enter(device=0):
    """Makes the device's primary context current."""
    call("cuInit", 0)
    call("cuCtxPushCurrent_v2", c_void_p(output_of("cuDevicePrimaryCtxRetain", c_void_p, device)))


def allocate(nbytes):
    return output_of("cuMemAlloc_v2", c_uint64, c_size_t(nbytes))


def new_stream():
    non_blocking = 1
    return output_of("cuStreamCreate", c_void_p, non_blocking)


def queue_copy(to, source, nbytes, stream=None):
    call("cuMemcpyAsync", c_uint64(to), c_uint64(source), c_size_t(nbytes), c_void_p(stream))


def queue_fill(to, value, nbytes, stream=None):
    call("cuMemsetD8Async", c_uint64(to), value, c_size_t(nbytes), c_void_p(stream))


def wait(stream=None):
    call("cuStreamSynchronize", c_void_p(stream))


def upload(array):
    address = allocate(array.nbytes)
    queue_copy(address, array.ctypes.data, array.nbytes)
    wait()
    return address


def download(address, nbytes):
    array = np.empty(nbytes, np.uint8)
    queue_copy(array.ctypes.data, address, nbytes)
    wait()
    return array


def export(address):
    return bytes(output_of("cuIpcGetMemHandle", IpcHandle, c_uint64(address)))


def open_handle(handle, flags=1):
    return output_of("cuIpcOpenMemHandle_v2", c_uint64, IpcHandle.from_buffer_copy(handle), flags)


def close_handle(address):
    call("cuIpcCloseMemHandle", c_uint64(address))


@contextlib.contextmanager
def held(stream):
    """The stand-in runs none of the stream's work meanwhile, so whatever waits for it hangs."""
    call("standInHold", c_void_p(stream), 1)
    try:
        yield
    finally:
        call("standInHold", c_void_p(stream), 0)


def has_context(device=0):
    flags, active = ctypes.c_uint(), c_int()
    call("cuDevicePrimaryCtxGetState", device, byref(flags), byref(active))
    return bool(active.value)


def counters():
    """Only the stand-in has them."""
    result = Counters()
    load().standInCounters(byref(result))
    return result
