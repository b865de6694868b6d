"""ShmtensorConnector: the payloads between vllm-omni's stages, through the pool."""

import os
import reprlib
import threading
import time
import weakref
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from vllm_omni.distributed.omni_connectors import SharedMemoryConnector

from .._errors import Error, InvalidArgument, Unavailable
from .._objects import Object
from .._serving.link import Link, Warnings
from .._serving.options import Options
from . import _keys, _private
from ._inbox import Inbox
from ._outbox import Outbox

_DEFAULTS = Options(ttl=600, timeout=10)
_OPTIONS = ("socket", "node", "ttl", "timeout")
_SECONDS_BETWEEN_SWEEPS = 0.5


class ShmtensorConnector(SharedMemoryConnector):
    """It has that base because vllm-omni's chunk adapter cleans up after an abort for no other."""

    _close: Callable[[], object] | None = None  # vllm-omni closes even a half-made connector

    def __init__(self, config: dict[str, Any]) -> None:
        options = _options_of(config)
        super().__init__(config)
        self._link = Link(options.socket, "payloads cannot pass between stages")
        self._bad_payloads = Warnings("a payload cannot pass between stages")
        self._outbox, self._inbox = Outbox(self._link, options), Inbox(self._link, options.node)
        self._pack, self._unpack = _codec()
        self._counts = {"puts": 0, "gets": 0, "bytes_transferred": 0, "errors": 0}
        if _private.RECEIVERS.is_there:
            _private.hook_receivers(ShmtensorConnector)
        self._link.start()
        closed = threading.Event()
        for box in self._outbox, self._inbox:  # apart, because a silent node holds the inbox up for long
            sweeping = (self._link, closed, box.sweep)
            threading.Thread(target=_repeat, args=sweeping, name="shmtensor-omni", daemon=True).start()
        # At an exit this runs while the modules are still whole, which __del__ does not.
        self._close = weakref.finalize(
            self, _close, os.getpid(), self._link, closed, self._outbox, self._inbox
        )

    def put(
        self, from_stage: str, to_stage: str, put_key: str, data: Any
    ) -> tuple[bool, int, dict[str, Any] | None]:
        # A KV cache comes as bytes, under a key that may end in ranks, and so look like a chunk's.
        chunk = None if isinstance(data, bytes) else _keys.chunk_of(put_key, from_stage)
        try:
            tensors = self._pack(data)
            self._outbox.put(put_key, chunk, tensors)
        except Exception as error:  # also of the codec: a connector answers False
            self._report(error)
            return False, 0, None
        size = sum(tensor.nbytes for tensor in tensors.values())
        self._counts["puts"] += 1
        self._counts["bytes_transferred"] += size
        return True, size, {"size": size}

    def get(
        self, from_stage: str, to_stage: str, get_key: str, metadata: dict[str, Any] | None = None
    ) -> tuple[Any, int] | None:
        try:
            taken = self._inbox.take(get_key, _keys.chunk_of(get_key, from_stage))
            if taken is None:
                return None
            with taken:
                result = self._unpack(taken), sum([taken[name].nbytes for name in taken])
        except Exception as error:
            self._report(error)
            return None
        self._counts["gets"] += 1
        return result

    def get_with_deadline(
        self,
        from_stage: str,
        to_stage: str,
        get_key: str,
        metadata: dict[str, Any] | None = None,
        *,
        deadline: float,
    ) -> tuple[Any, int] | None:
        return self.get(from_stage, to_stage, get_key, metadata) if time.monotonic() < deadline else None

    def abandon_get(self, get_key: str) -> None:
        """A diffusion stage calls this once it has its payload, or has stopped waiting for it."""
        self._inbox.leave(get_key.rpartition("_")[0])

    def leave(self, request_id: str, *, even_if_unpolled: bool = False) -> None:
        """This stage will take no more of the request's payloads, so the stage before it may drop them."""
        if self.stage_id > 0:
            series = _keys.series_of(request_id, self.stage_id - 1)
            self._inbox.leave(series, even_if_unpolled=even_if_unpolled)

    def cleanup(self, request_id: str) -> None:
        """Despite its name, the argument is the key of one put."""
        try:
            self._outbox.withdraw(request_id)
        except Error as error:
            self._report(error)

    def reap_consumed(self) -> None:
        """A thread of ours does that, since only the chunk adapter calls this."""

    def health(self) -> dict[str, Any]:
        problem = self._link.problem()
        state = {"status": "healthy"} if problem is None else {"status": "unhealthy", "error": problem}
        return {**state, **self._counts}

    def close(self) -> None:
        """Removes what has not been taken, as vllm-omni's own connector does. A fork leaves that alone."""
        if self._close is not None:
            self._close()

    def _report(self, error: Exception) -> None:
        self._counts["errors"] += 1
        if isinstance(error, Unavailable):
            self._link.report(error)
        else:
            self._bad_payloads.report(error)


def _options_of(config: Mapping[str, Any]) -> Options:
    """They have a key of their own, because models keep their settings in the same `extra`."""
    given = config.get("shmtensor")
    if not isinstance(given, Mapping | None):
        raise InvalidArgument(f"extra.shmtensor must be a mapping of options, and is {reprlib.repr(given)}")
    return _DEFAULTS.updated(given or {}, _OPTIONS)


def _codec() -> tuple[Callable[[Any], dict[str, Any]], Callable[[Object], Any]]:
    if _private.CODEC.is_there:
        from ._codec import pack, unpack

        return pack, unpack
    return (
        lambda payload: {_keys.REST: np.frombuffer(SharedMemoryConnector.serialize_obj(payload), np.uint8)},
        lambda taken: SharedMemoryConnector.deserialize_obj(taken[_keys.REST].numpy(copy=False).tobytes()),
    )


def _repeat(link: Link, closed: threading.Event, sweep: Callable[[], None]) -> None:
    """No method, or its thread would keep the connector from being collected."""
    while not closed.wait(_SECONDS_BETWEEN_SWEEPS):
        _try(link, sweep)


def _close(maker: int, link: Link, closed: threading.Event, outbox: Outbox, inbox: Inbox) -> None:
    if os.getpid() == maker:
        closed.set()
        _try(link, outbox.close)
        _try(link, inbox.close)


def _try(link: Link, step: Callable[[], None]) -> None:
    try:
        step()
    except Exception as error:  # any: without sweeps, payloads that wait would be lost
        link.report(error)
