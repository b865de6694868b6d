"""What becomes of handles that have been sent and not read.

Their objects are tied to the sender, so a kill leaves none. This file covers the two other cases. If a pipe
loses its last reader while the sender lives, its objects expire. If the sender exits while a pipe can still
be read, a small process, the keeper, stands in for it.
"""

from __future__ import annotations

import contextlib
import fcntl
import multiprocessing
import os
import pickle
import select
import stat
import subprocess
import sys
import termios
import threading
import time
import weakref
from collections import deque
from multiprocessing import spawn, util
from multiprocessing.connection import Connection
from types import FrameType
from typing import Any, TypeAlias

from . import _native
from ._errors import Error

GRACE = 30.0  # as after a tie: the receiver may have read the pipe, and still be importing torch
_LOOK_EVERY = 0.1
_LAST_OF_ALL = -100  # among multiprocessing's finalisers; queues are flushed at -5

_Sent: TypeAlias = deque[tuple[_native.Client, str]]  # oldest first


def _forget_read(sent: _Sent) -> None:
    while sent:
        with contextlib.suppress(Error):  # the instance has been deleted
            if sent[0][0].contains(sent[0][1]):
                return
        sent.popleft()


def _remove_all(sent: _Sent) -> None:
    with contextlib.suppress(Error):
        for native, key in sent:
            if native.contains(key):
                native.remove(key)


def _is_orphan() -> bool:
    """Not by the parent's sentinel, which the workers that were forked later hold open."""
    parent = multiprocessing.parent_process()
    try:
        os.kill(parent.pid if parent and parent.pid else os.getpid(), 0)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False


class _Pipe:
    """Our own descriptor of the sending end of a pipe or a socket, and the handles that went into it."""

    def __init__(self, fd: int) -> None:
        self.fd = fd
        self.sent: _Sent = deque()
        self.connection: weakref.ref[Any] | None = None

    def is_settled(self) -> bool:
        """Whether nothing is left to watch. Its reader sees no end of file until we close it."""
        _forget_read(self.sent)
        if self._has_no_reader():
            with contextlib.suppress(Error):
                for native, key in self.sent:
                    if native.contains(key):
                        native.touch(key, GRACE)
            return True
        connection = self.connection() if self.connection else None
        may_be_written = connection is not None and not connection.closed
        return not self.sent or not (may_be_written or self._has_bytes())

    def _has_no_reader(self) -> bool:
        poll = select.poll()
        poll.register(self.fd, 0)  # errors and hang-ups are always reported
        return bool(poll.poll(0))

    def _has_bytes(self) -> bool:
        request = termios.TIOCOUTQ if stat.S_ISSOCK(os.fstat(self.fd).st_mode) else termios.FIONREAD
        with contextlib.suppress(OSError):
            return any(fcntl.ioctl(self.fd, request, bytes(4)))
        return False


class _Unread:
    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._pipes: dict[tuple[int, int], _Pipe] = {}
        self._to_loader: _Sent = deque()
        self._is_watching = False
        os.register_at_fork(
            before=lambda: self._lock.acquire(),
            after_in_parent=lambda: self._lock.release(),
            after_in_child=self._forget_all,
        )
        # A child of multiprocessing runs no atexit handlers, and starts with no finalisers.
        self._register_exit()
        util.register_after_fork(self, _Unread._register_exit)

    def note(self, native: _native.Client, key: str, to_loader: bool) -> None:
        """Called while the handle is pickled."""
        with self._lock:
            if to_loader:
                _forget_read(self._to_loader)
                self._to_loader.append((native, key))
            elif (connection := _sending_connection()) is not None:
                self._pipe_of(connection).sent.append((native, key))
            self._start_watching()

    def _pipe_of(self, connection: Any) -> _Pipe:
        status = os.fstat(connection.fileno())
        name = status.st_dev, status.st_ino
        if name not in self._pipes:
            self._pipes[name] = _Pipe(os.dup(connection.fileno()))
        self._pipes[name].connection = weakref.ref(connection)
        return self._pipes[name]

    def _start_watching(self) -> None:
        if not self._is_watching:
            with contextlib.suppress(RuntimeError):  # Python starts no thread while it exits
                threading.Thread(target=self._watch, name="shmtensor-handles", daemon=True).start()
                self._is_watching = True

    def _watch(self) -> None:
        while True:
            time.sleep(_LOOK_EVERY)
            with self._lock:
                self._close_settled()
                _forget_read(self._to_loader)
                if self._to_loader and _is_orphan():  # a worker that was still starting never notices
                    _remove_all(self._to_loader)
                if not self._pipes and not self._to_loader:
                    self._is_watching = False
                    return

    def _close_settled(self) -> None:
        for name in [name for name, pipe in self._pipes.items() if pipe.is_settled()]:
            os.close(self._pipes.pop(name).fd)

    def _forget_all(self) -> None:
        for pipe in self._pipes.values():
            os.close(pipe.fd)
        self._lock, self._pipes, self._to_loader, self._is_watching = threading.RLock(), {}, deque(), False

    def _register_exit(self) -> None:
        util.Finalize(None, self._exit, exitpriority=_LAST_OF_ALL)

    def _exit(self) -> None:
        with self._lock:
            # A loader lets a worker go only once it has read all its batches, or wants no more of them.
            _remove_all(self._to_loader)
            for _ in range(10):  # a reader that is waiting needs no keeper
                self._close_settled()
                if not self._pipes:
                    return
                time.sleep(_LOOK_EVERY / 10)
            _start_keeper(list(self._pipes.values()))
            self._forget_all()


def _sending_connection() -> Any:
    """The connection for which this thread is pickling, if it is one of multiprocessing's."""
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        if frame.f_globals.get("__name__") in ("multiprocessing.connection", "multiprocessing.queues"):
            if frame.f_code.co_name == "_feed":  # not by f_locals, which would keep the batch in that thread
                arguments = getattr(threading.current_thread(), "_args", ())
                owners = [getattr(argument, "__self__", None) for argument in arguments]
            else:
                owner = frame.f_locals.get("self")
                owners = [getattr(owner, "_writer", owner)]
            return next((end for end in owners if isinstance(end, Connection) and not end.closed), None)
        frame = frame.f_back
    return None


def _start_keeper(pipes: list[_Pipe]) -> None:
    """Returns once the objects are tied to it."""
    handles = {pipe.fd: [(native.socket, key) for native, key in pipe.sent] for pipe in pipes}
    subprocess.run(
        [spawn.get_executable(), "-m", __name__],
        input=pickle.dumps(handles),
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        pass_fds=list(handles),
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path)), "OMP_NUM_THREADS": "1"},
        start_new_session=True,
        check=False,
    )


def _keep() -> None:
    handles = pickle.load(sys.stdin.buffer)
    if os.fork() != 0:
        os._exit(0)
    clients: dict[bytes, _native.Client] = {}
    pipes = [_Pipe(fd) for fd in handles]
    for pipe in pipes:
        for socket, key in handles[pipe.fd]:
            with contextlib.suppress(Error):  # it has been read meanwhile
                clients[socket] = clients.get(socket) or _native.Client(socket, 0, False)
                clients[socket].tie(key)
                pipe.sent.append((clients[socket], key))
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # which lets the sender go
    while pipes:
        for pipe in [pipe for pipe in pipes if pipe.is_settled()]:
            pipes.remove(pipe)
            os.close(pipe.fd)
        time.sleep(_LOOK_EVERY)


if __name__ == "__main__":
    _keep()
else:
    note = _Unread().note
