"""A quicker way to fill the POSIX segment in which SGLang sends a tensor to its scheduler."""

import ctypes
import mmap
import os
from collections.abc import Callable
from multiprocessing import resource_tracker
from pathlib import Path
from typing import Any

import torch
from sglang.srt.utils.stale_shm_cleanup import make_shm_name

_HUGE_PAGE = 2 << 20
_MADV_COLLAPSE, _MAP_FIXED = 25, 0x10

_libc = ctypes.CDLL(None)
_libc.mmap.restype = ctypes.c_void_p


def create(original: Callable[..., None], pointer: Any, tensor: torch.Tensor, nbytes: int) -> None:
    """Around _create_posix_segment. SGLang's own way faults in and zeroes one small page after another."""
    name = make_shm_name("mm")
    if nbytes > 0 and _write(Path("/dev/shm", name), tensor):
        pointer.shm_name = name
    else:
        original(pointer, tensor, nbytes)  # for its own error


def _write(path: Path, tensor: torch.Tensor) -> bool:
    content = tensor.detach().reshape(-1).view(torch.uint8).numpy().data
    try:
        descriptor = os.open(path, os.O_CREAT | os.O_EXCL | os.O_RDWR, 0o600)
    except OSError:
        return False
    # As for SGLang's own segments, so that one which nobody reads goes with the server.
    resource_tracker.register(f"/{path.name}", "shared_memory")
    try:
        with open(descriptor, "wb") as segment:
            _give_huge_pages(descriptor, len(content) // _HUGE_PAGE * _HUGE_PAGE)
            segment.write(content)
    except OSError:
        path.unlink()
        resource_tracker.unregister(f"/{path.name}", "shared_memory")
        return False
    return True


def _give_huge_pages(descriptor: int, nbytes: int) -> None:
    """Where the kernel will not, the write makes small ones. Nothing touches the mapping, so no SIGBUS."""
    for offset in range(0, nbytes, _HUGE_PAGE):
        os.pwrite(descriptor, b"\0", offset + _HUGE_PAGE - 1)  # a range needs a page to be collapsed
    # A huge page needs an aligned address, so the file is mapped into a larger range.
    with mmap.mmap(-1, nbytes + _HUGE_PAGE, mmap.MAP_PRIVATE) as around:
        start = ctypes.addressof(ctypes.c_char.from_buffer(around))
        address, size = ctypes.c_void_p(start + -start % _HUGE_PAGE), ctypes.c_size_t(nbytes)
        access, flags = mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_SHARED | _MAP_FIXED
        if _libc.mmap(address, size, access, flags, descriptor, ctypes.c_long(0)) == address.value:
            _libc.madvise(address, size, _MADV_COLLAPSE)
