import contextlib
import ctypes
import json
from ctypes import POINTER, c_int32, c_int64, c_uint8, c_uint16, c_uint64, c_void_p

import gpu_driver as driver
import numpy as np
import pytest
from gpu_process import REAL_GPU

from support.daemon import RealDaemon
from support.processes import children_of

MIB = 1 << 20

stand_in_only = pytest.mark.skipif(REAL_GPU, reason="needs the stand-in's counters, rules or two devices")
each_kind = pytest.mark.parametrize("kind", ["", ",fd"], ids=["plain", "fd"])


@contextlib.contextmanager
def serving(*pools, args=("--require-cuda-pools",), **options):
    """A daemon with these device pools, and a client of it."""
    daemon = RealDaemon(*(f"--cuda-pool={pool}" for pool in pools), *args, **options)
    try:
        with daemon.start().client() as client:
            yield daemon, client
    finally:
        daemon.close()


def reserved(client):
    return client.stats()["cuda_reserved_bytes"]


def holders_of(daemon):
    return children_of(daemon.process.pid, "shmtensord")


def listed(daemon):
    return {row["key"]: row for row in json.loads(daemon.tool("shm-ls", "--json").stdout)["objects"]}


def noise(nbytes, seed=0):
    return np.frombuffer(np.random.default_rng(seed).bytes(nbytes), np.uint8)


class _ManagedTensor(ctypes.Structure):
    """DLPack's DLManagedTensor."""

    _fields_ = (
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device", c_int32),
        ("rank", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
        ("manager", c_void_p),
        ("deleter", c_void_p),
    )


_new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, c_void_p, ctypes.c_char_p, c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_CAPSULE_NAME = b"dltensor"
_DLPACK_CUDA, _DLPACK_UINT = 2, 1


class DeviceBytes:
    """A DLPack producer of a copy of the array's bytes, in the current context."""

    def __init__(self, array, device=0):
        self.address = driver.upload(array)
        self._shape = (c_int64 * 1)(array.nbytes)
        self._tensor = _ManagedTensor(self.address, _DLPACK_CUDA, device, 1, _DLPACK_UINT, 8, 1, self._shape)

    def __dlpack__(self, **options):
        return _new_capsule(ctypes.addressof(self._tensor), _CAPSULE_NAME, None)


def exported_by(capsule):
    return _ManagedTensor.from_address(_capsule_pointer(capsule, _CAPSULE_NAME))


class InPlace:
    """Takes the capsule that torch() hands to torch, and holds it as a torch tensor would."""

    def __init__(self, tensor):
        self._capsule = tensor._view.dlpack()
        exported = exported_by(self._capsule)
        assert (exported.device_type, exported.rank, exported.bits) == (_DLPACK_CUDA, 1, 8)
        self.address = exported.data + exported.byte_offset
        self.device, self.nbytes = exported.device, exported.shape[0]

    def read(self):
        return driver.download(self.address, self.nbytes)


def through_device(tensor):
    """The bytes, by way of the copy that torch(device="cuda") makes."""
    address = driver.allocate(tensor.nbytes)
    tensor._view.copy_into(address, tensor.nbytes, True, 0)
    return driver.download(address, tensor.nbytes)
