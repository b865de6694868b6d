"""Segments that hold nothing but the inputs of one request to Triton."""

import contextlib
import errno
import fcntl
import glob
import mmap
import os
import secrets
import weakref

from ._errors import Full

FOLDER = "/dev/shm/"
PREFIX = "shmtensor-triton."


class Segment:
    """Its owner holds a lock on it, by which others know that it is still in use."""

    def __init__(self, size: int, like: str | None) -> None:
        """Whoever may open the segment `like` may open this one."""
        self.name, self.size, self.pid = PREFIX + secrets.token_hex(8), size, os.getpid()
        with contextlib.ExitStack() as undo:
            fd = os.open(FOLDER + self.name, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
            undo.callback(os.close, fd)
            undo.callback(_unlink, self.name)
            fcntl.flock(fd, fcntl.LOCK_EX)
            if like is not None:
                _share_like(fd, FOLDER + like)
            try:
                os.posix_fallocate(fd, 0, size)
            except OSError as error:
                if error.errno not in (errno.ENOSPC, errno.ENOMEM):
                    raise
                raise Full(
                    f"/dev/shm has no room for a copy of {size} bytes for Triton "
                    "(lower the daemon's --capacity, or raise Docker's --shm-size)"
                ) from None
            self.memory = mmap.mmap(fd, size)
            self.remove = weakref.finalize(self, _remove, self.pid, self.memory, undo.pop_all())


def _remove(owner: int, memory: mmap.mmap, undo: contextlib.ExitStack) -> None:
    if os.getpid() == owner:  # and no fork of it
        memory.madvise(mmap.MADV_REMOVE)  # Triton's mapping would keep the pages
        undo.close()


def _unlink(name: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(FOLDER + name)


def _share_like(fd: int, path: str) -> None:
    with contextlib.suppress(FileNotFoundError, PermissionError):
        model = os.stat(path)
        os.fchown(fd, model.st_uid if os.geteuid() == 0 else -1, model.st_gid)
        os.fchmod(fd, model.st_mode & 0o660)


def remove_abandoned() -> None:
    """Removes the segments of processes that were killed."""
    for path in glob.glob(f"{FOLDER}{PREFIX}*"):
        with contextlib.suppress(OSError):
            fd = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
            try:
                if os.fstat(fd).st_size > 0:  # an empty one may not be locked yet
                    fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    os.unlink(path)
            finally:
                os.close(fd)


def is_removed(name: str) -> bool:
    return name.startswith(PREFIX) and not os.path.exists(FOLDER + name)
