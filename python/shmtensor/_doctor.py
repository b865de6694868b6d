"""Says what shmtensor finds on this machine, and what stands in its way."""

import ctypes
import mmap
import os
import platform
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

from . import _native, _programs
from ._client import Client
from ._daemon import Daemon
from ._errors import Error

_HUGE_PAGE = 2 << 20
_MADV_COLLAPSE = 25


def run(socket: str | None) -> int:
    """Gives 0 if there is a daemon to use, or if a private one can start."""
    print(f"{'shmtensor':<16}{_native.version} in {Path(__file__).parent}")
    print(f"{'system':<16}Python {platform.python_version()}, {platform.platform()}")
    can_work = [_report("daemon", lambda: _daemon(socket)), _report("private daemon", _private_daemon)]
    _report("/dev/shm", _room)
    _report("huge pages", _huge_pages)
    _report("CUDA", _cuda)
    _report("shm-gateway", lambda: _programs.find("shm-gateway"))
    _report("decoders", _decoders)
    return 0 if any(can_work) else 1


def _report(topic: str, check: Callable[[], str]) -> bool:
    try:
        found, passed = check(), True
    except (Error, OSError) as error:
        found, passed = f"no: {error}", False
    print(f"{topic:<16}" + found.replace("\n", "\n" + " " * 16), flush=True)
    return passed


def _mib(size: int) -> str:
    return f"{size >> 20:,} MiB"


def _daemon(socket: str | None) -> str:
    with Client(socket, daemon_timeout=2) as client:
        stats = client.stats()
    used, capacity = _mib(stats["reserved_bytes"]), _mib(stats["capacity_bytes"])
    return f"answers at {client.socket!r}, and uses {used} of {capacity}"


def _private_daemon() -> str:
    import numpy as np

    with Daemon("8M", workers=1) as daemon, Client(daemon) as client:
        client.audio(np.zeros(1600, np.float32), "whisper", rate=16000)
    return "starts, and computes features"


def _room() -> str:
    room = shutil.disk_usage("/dev/shm")
    if room.total == 0:
        return "has no limit"
    advice = "; too little for Daemon()'s 1G, so raise Docker's --shm-size" if room.free < 1032 << 20 else ""
    return f"{_mib(room.free)} free of {_mib(room.total)}{advice}"


def _huge_pages() -> str:
    with tempfile.TemporaryFile(dir="/dev/shm") as file:
        os.posix_fallocate(file.fileno(), 0, _HUGE_PAGE)
        libc = ctypes.CDLL(None, use_errno=True)
        libc.mmap.restype = ctypes.c_void_p
        # A huge page needs an aligned address, so the file is mapped into a larger range.
        with mmap.mmap(-1, 2 * _HUGE_PAGE) as around:
            start = ctypes.addressof(ctypes.c_char.from_buffer(around))
            address, size = ctypes.c_void_p(start + -start % _HUGE_PAGE), ctypes.c_size_t(_HUGE_PAGE)
            fixed = 0x10
            access = mmap.PROT_READ | mmap.PROT_WRITE
            libc.mmap(address, size, access, mmap.MAP_SHARED | fixed, file.fileno(), ctypes.c_long(0))
            ctypes.memset(address, 0, 1)
            if libc.madvise(address, size, _MADV_COLLAPSE) == 0:
                return "yes"
    return "no, so the first use of memory is slower; they need Linux 6.1 and transparent huge pages"


def _cuda() -> str:
    driver, version, count = ctypes.CDLL("libcuda.so.1"), ctypes.c_int(), ctypes.c_int()
    if (code := driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count))) != 0:
        raise OSError(f"the driver does not start, with CUDA's error {code}")
    driver.cuDriverGetVersion(ctypes.byref(version))
    return f"a driver for CUDA {version.value // 1000}.{version.value % 1000 // 10}; devices: {count.value}"


def _decoders() -> str:
    ended = subprocess.run([_programs.find("shmtensor-worker"), "--decoders"], capture_output=True, text=True)
    if ended.returncode != 0:
        raise OSError(ended.stderr.strip())
    return ended.stdout.strip()
