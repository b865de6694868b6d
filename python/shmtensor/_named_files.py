"""The content of the files and folders that a cached call may read."""

import contextlib
import functools
import os
import stat
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ._digest import digest_of
from ._turns import Cache

MOST_FILES = 256  # of a folder, whose files are all looked at in each call
# As in the daemon: a smaller or a younger file is read each time.
_MOST_ALWAYS_READ = 1 << 20
_SETTLED_NS = 2 * 10**9
_PIECE = 4 << 20
_SAMPLE = 16 << 10
_MOST_REMEMBERED = 16384

_digests: dict[str, bytes] = {}  # by what vouches for them


class Files:
    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        # They are of this node, and so no part of a key, but they tell of a change that was undone.
        self.statuses: dict[str, tuple[int, ...]] = {}

    def digest_of_file(self, path: str) -> bytes | None:
        """None if it cannot be read, which the function will find too."""
        try:
            file = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        except OSError:
            return None
        try:
            return self._digest(path, file)
        except OSError:
            return None
        finally:
            os.close(file)

    def digests_of_folder(self, path: str) -> list[tuple[str, bytes | None]] | None:
        """None if it holds too much."""
        entries: list[os.DirEntry[str]] = []
        for entry in _entries_under(path):
            entries.append(entry)
            if len(entries) > MOST_FILES:
                return None
        return sorted(
            (entry.path, self.digest_of_file(entry.path) if os.path.isfile(entry) else None)
            for entry in entries
        )

    def _digest(self, path: str, file: int) -> bytes:
        about = os.fstat(file)
        size = about.st_size if stat.S_ISREG(about.st_mode) else 0
        status = self.statuses[path] = _status_of(about)
        is_young = time.time_ns() - about.st_ctime_ns < _SETTLED_NS
        if size <= _MOST_ALWAYS_READ or is_young or _is_in_memory(about.st_dev):
            return _read(file, size)
        # Two images of a file system can have equal statuses.
        samples = [digest_of(os.pread(file, _SAMPLE, place)) for place in (0, size // 2, size - _SAMPLE)]
        name = "file/" + digest_of(ascii((_boot(), status, samples)).encode()).hex()
        if digest := _digests.get(name):
            return digest
        with self._cache.turn(name) as turn:  # since a loader's workers are new in each epoch
            if turn.found is not None:
                digest = turn.found["digest"].numpy().tobytes()
            else:
                with contextlib.suppress(OSError):  # a read-only file system may refuse
                    os.fdatasync(file)  # so that the next write through a mapping moves the times
                digest = _read(file, size)
                if _status_of(os.fstat(file)) != status:
                    return digest
                turn.keep({"digest": np.frombuffer(digest, np.uint8)})
        if len(_digests) >= _MOST_REMEMBERED:
            _digests.clear()
        _digests[name] = digest
        return digest


def _status_of(about: os.stat_result) -> tuple[int, ...]:
    return about.st_dev, about.st_ino, about.st_size, about.st_mtime_ns, about.st_ctime_ns


def _read(file: int, size: int) -> bytes:
    pieces = (os.pread(file, min(_PIECE, size - place), place) for place in range(0, size, _PIECE))
    return digest_of(b"".join(map(digest_of, pieces)))


def _entries_under(folder: str) -> Iterator[os.DirEntry[str]]:
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            yield entry
            if os.path.isdir(entry):
                yield from _entries_under(entry.path)


@functools.cache
def _boot() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text()


@functools.cache
def _is_in_memory(device: int) -> bool:
    """There a write through a mapping may never move the times."""
    number = f"{os.major(device)}:{os.minor(device)}"
    mounts = [
        line.split() for line in Path("/proc/self/mountinfo").read_bytes().decode("latin-1").splitlines()
    ]
    return any(words[2] == number and words[words.index("-") + 1] in ("tmpfs", "ramfs") for words in mounts)
