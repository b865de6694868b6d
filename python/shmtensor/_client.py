from __future__ import annotations

import builtins
import contextlib
import functools
import os
import sys
from collections.abc import Iterable, Mapping
from typing import Any, Literal, TypeAlias, cast

from . import _arguments, _content, _dtypes, _native
from ._arguments import DEFAULT_TTL, Meta, Ttl, meta_text
from ._daemon import Daemon
from ._deadline import Deadline
from ._errors import Full, InvalidArgument, NotFound
from ._features import Request
from ._objects import Draft, Object, new_instance
from ._presets import Preset
from ._queues import Queue
from ._streams import Follower, Stream

Address: TypeAlias = str | os.PathLike[str] | Daemon | None

_IMPORTED_BY = os.getpid()


class _Closed:
    def __getattr__(self, name: str) -> Any:
        raise InvalidArgument("the client has been closed")


class Client:
    """A connection to a daemon: thread-safe, fork-safe and picklable. It outlasts the daemon's restarts.

    With no socket it uses SHMTENSOR_SOCKET, else the user's own daemon, else the service. A call fails with
    Unavailable when the daemon has been away or silent for `daemon_timeout` seconds.
    """

    _runs_processors = True

    def __init__(self, socket: Address = None, *, daemon_timeout: float = 10) -> None:
        self._attach(socket, daemon_timeout, starts_daemon=False)

    def _attach(self, socket: Address, daemon_timeout: float, starts_daemon: bool) -> None:
        path = socket.socket if isinstance(socket, Daemon) else socket or ""
        self._native = _native.Client(os.fsencode(path), daemon_timeout, starts_daemon)
        self._daemon_timeout = daemon_timeout
        self.socket = os.fsdecode(self._native.socket)

    def put(
        self,
        key: str,
        tensors: Any = None,
        *,
        meta: Meta = None,
        ttl: Ttl = ...,
        evictable: bool = False,
        placement: str = "pool",
        timeout: float | None = None,
        overwrite: bool = False,
    ) -> None:
        """Copies a NumPy, torch or DLPack tensor, or dicts, lists and tuples of them, into a new object.

        It stays while this process lives, and becomes evictable ten minutes later. With a `ttl` it lives for
        that many seconds, or with None until it is removed. `timeout` is how long to wait for memory.
        """
        text = "" if meta is None else meta_text(meta)
        if not self._native.put(key, tensors, text, ttl, timeout, evictable, placement, overwrite):
            content = _content.prepare(tensors, meta)  # it is no dict of plain arrays
            self._native.put(key, content, text, ttl, timeout, evictable, placement, overwrite)

    def create(
        self,
        key: str,
        tensors: Mapping[str, tuple[Iterable[int], Any]],
        *,
        meta: Meta = None,
        ttl: Ttl = ...,
        evictable: bool = False,
        placement: str = "pool",
        timeout: float | None = None,
        overwrite: bool = False,
        zero: bool = True,
        stream: Any = None,
    ) -> Draft:
        """Reserves an object to write in place, from {name: (shape, dtype)}. It starts as zeros.

        With `zero=False` it has the bytes of earlier objects instead, so write all of it.
        On a device, the seal waits for the CUDA `stream` that writes it; with none, for all work there.
        """
        specs = _arguments.specs_of(tensors)
        draft = self._native.create(
            key, specs, meta_text(meta), ttl, timeout, evictable, placement, overwrite, zero
        )
        return Draft(draft, stream)

    def get(self, key: str, timeout: float | None = None, *, node: str | None = None) -> Object:
        """Leases a sealed object. With no timeout it raises NotFound at once; math.inf waits for good.

        With a `node`, "HOST:PORT", it gives a copy of that node's object, through shm-gateway.
        """
        if node is not None:
            return Object(self._native.fetch(node, key, timeout, False))
        found = new_instance(Object)
        found._held = self._native.get(key, timeout)
        return found

    def take(self, key: str, timeout: float | None = None, *, node: str | None = None) -> Object:
        """A get that also ends the object. Of all who try, one succeeds; a take that fails leaves it.

        After a failed take from a `node`, the object is still there, or is kept for takes from this node.
        """
        if node is not None:
            return Object(self._native.fetch(node, key, timeout, True))
        taken = new_instance(Object)
        taken._held = self._native.take(key, timeout)
        return taken

    def remove(self, key: str, *, missing_ok: bool = False) -> None:
        """Hides the key at once. Readers that hold the object keep it."""
        try:
            self._native.remove(key)
        except NotFound:
            if not missing_ok:
                raise

    def touch(self, key: str, ttl: float | None = DEFAULT_TTL) -> None:
        """Makes the object expire `ttl` seconds from now, or with None never."""
        self._native.touch(key, ttl)

    def fail(self, key: str, reason: str, ttl: float | None = DEFAULT_TTL) -> None:
        """Whoever asks for the key, now or within `ttl`, gets Aborted with the reason, until it is put."""
        self._native.fail(key, reason, ttl)

    def queue(
        self,
        name: str,
        capacity: str | int | None = None,
        *,
        max_deliveries: int | None = None,
        timeout: float | None = None,
    ) -> Queue:
        """Opens the queue, or creates it: by default with 64 MiB and no limit on deliveries.

        Settings that differ from an existing queue's raise AlreadyExists. `timeout` is the wait for memory.
        """
        size = 0 if capacity is None else _arguments.bytes_of(capacity)
        opened = self._native.queue(name, size, max_deliveries, timeout)
        return Queue(
            name, opened, functools.partial(self.queue, name, capacity, max_deliveries=max_deliveries)
        )

    def list(self, prefix: str = "") -> builtins.list[str]:
        """The sorted keys of sealed objects and open streams."""
        return self._native.keys(prefix)

    def stats(self) -> dict[str, int]:
        return self._native.stats()

    def __contains__(self, key: str) -> bool:
        return self._native.contains(key)

    def create_stream(
        self,
        key: str,
        row_shape: Iterable[int],
        dtype: Any,
        max_rows: int,
        *,
        meta: Meta = None,
        ttl: Ttl = ...,
        evictable: bool = False,
        timeout: float | None = None,
    ) -> Stream:
        """Opens a stream, with memory for `max_rows`. Its `ttl` counts from its end."""
        shape, number = _arguments.shape_of(row_shape), _dtypes.number_of(dtype)
        stream = self._native.create_stream(
            key, shape, number, max_rows, meta_text(meta), ttl, timeout, evictable
        )
        return Stream(stream, shape, number)

    def follow(self, key: str, timeout: float | None = None, *, poll: bool = False) -> Follower:
        """Follows a stream. `timeout` limits the wait for it to appear, and then each wait for rows.

        With none, the stream must exist, and rows are awaited for good. `poll` spins instead of sleeping.
        """
        return Follower(self._native.follow(key, timeout, poll), timeout)

    def audio(
        self,
        source: Any,
        preset: Preset,
        *,
        rate: int | None = None,
        timeout: float | None = None,
        placement: str = "pool",
        keep: bool = False,
        key: str | None = None,
        ttl: Ttl = ...,
        overwrite: bool = False,
        **options: Any,
    ) -> Object:
        """Features of a path, a URL, bytes, an open file, or samples at `rate`; computed once and cached.

        `keep` forbids eviction. With a `key`, a copy is put under it and returned. `timeout` also limits the
        wait for memory. With none, a second in which no room comes raises Full.
        """
        request = Request("audio", source, preset, options, rate, placement, keep, key, ttl, overwrite)
        return self._compute(request, timeout)

    def video(
        self,
        source: Any,
        preset: Preset,
        *,
        timeout: float | None = None,
        placement: str = "pool",
        keep: bool = False,
        key: str | None = None,
        ttl: Ttl = ...,
        overwrite: bool = False,
        **options: Any,
    ) -> Object:
        """Sampled frames of a file or of a list of images, as audio() gives features."""
        request = Request("video", source, preset, options, None, placement, keep, key, ttl, overwrite)
        return self._compute(request, timeout)

    def image(
        self,
        source: Any,
        preset: Preset,
        *,
        timeout: float | None = None,
        placement: str = "pool",
        keep: bool = False,
        key: str | None = None,
        ttl: Ttl = ...,
        overwrite: bool = False,
        **options: Any,
    ) -> Object:
        """A model's tensors for a file, a PIL image or a uint8 array, as audio() gives features."""
        request = Request("image", source, preset, options, None, placement, keep, key, ttl, overwrite)
        return self._compute(request, timeout)

    def probe(
        self,
        source: Any,
        preset: Preset | None = None,
        *,
        kind: str | None = None,
        track: int | None = None,
        timeout: float | None = None,
        **options: Any,
    ) -> dict[str, Any]:
        """An image's size and format; or a file's duration and streams, and its video's frames, fps and size.

        With a preset and its options, also the size and the tokens that the image or the video would get.
        """
        request = Request("probe", source, preset, {"kind": kind, "track": track, **options})
        deadline = Deadline(timeout)
        return request.describe(self, request.prepare(deadline), deadline.timeout_left())

    def prefetch(
        self,
        kind: Literal["audio", "video", "image"],
        source: Any,
        preset: Preset,
        *,
        placement: str = "pool",
        keep: bool = False,
        **options: Any,
    ) -> None:
        """Queues the computation, behind those that somebody waits for."""
        rate = options.pop("rate", None) if kind == "audio" else None
        key = options.pop("key", None)  # which the library refuses, with the reason
        request = Request(kind, source, preset, options, rate, placement, keep, key)
        request.prefetch(self, request.prepare(Deadline(None)))

    def _compute(self, request: Request, timeout: float | None) -> Object:
        deadline = Deadline(timeout)
        return request.compute(self, request.prepare(deadline), deadline.timeout_left())

    def _native_only(self) -> Client:
        """The same connection, for callers that run a processor themselves where the daemon has no recipe."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _runs_processors=False)
        return twin

    def pin_pool(self) -> None:
        """Page-locks the pool as this client copies between it and a GPU, for the full speed of the bus."""
        self._native.pin_pool()

    def close(self) -> None:
        """Objects and arrays that are still held stay valid."""
        self._native = cast("_native.Client", _Closed())

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(type(self), daemon_timeout=self._daemon_timeout), (self.socket,)

    def __repr__(self) -> str:
        return f"shmtensor.Client({self.socket!r})"


def connect(socket: Address = None, *, daemon_timeout: float = 10) -> Client:
    """A client of the configured daemon or the service; else of this user's own, which it starts if need be.

    All of the user's processes share that daemon. It ends a minute after its last client, unless it holds an
    object that is not evictable. In a worker, the process that started it counts as a client.
    """
    client = Client.__new__(Client)
    client._attach(socket, daemon_timeout, starts_daemon=True)
    for pid in _starters():
        with contextlib.suppress(NotFound, Full):  # it has ended, or many others keep the daemon
            client._native.keep_daemon_for(pid)
    return client


def _starters() -> set[int]:
    """The processes whose worker or fork this is. datasets has a multiprocessing of its own."""
    modules = [sys.modules[name] for name in ("multiprocessing", "multiprocess") if name in sys.modules]
    parents = [module.parent_process() for module in modules]
    return {_IMPORTED_BY, *(parent.pid for parent in parents if parent is not None)} - {os.getpid()}


def shared_client() -> Client:
    """The one client, from connect(), of all in this process that was given none."""
    return _client_while(os.environ.get("SHMTENSOR_SOCKET"))


@functools.lru_cache(maxsize=1)
def _client_while(configured_socket: str | None) -> Client:
    return connect()
