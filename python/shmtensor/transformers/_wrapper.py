"""A stand-in for a processor, or one of its parts, which sends the calls with media through the daemon."""

from __future__ import annotations

import copy
import functools
import sys
import types
from typing import Any, TypeVar, cast

from .._client import Client
from ._fallback import Daemon
from ._parts import StandIn, kind_of, unwrapped

_Processor = TypeVar("_Processor")


def wrap(processor: _Processor, client: Client | None = None) -> _Processor:
    """The processor, with its media decoded and prepared by the daemon, side by side and cached.

    It may also be an image processor, a video processor or a feature extractor alone. It is not changed, and
    the result reads and sets its attributes. With no client, the first call with media uses connect().
    """
    return wrap_with(processor, Daemon(client))


def wrap_with(processor: _Processor, daemon: Daemon) -> _Processor:
    return cast("_Processor", _Wrapper(unwrapped(processor), daemon))


def _takes_media(processor: Any, method: str) -> bool:
    if kind_of(processor) is None:
        return method.startswith(("apply_", "preprocess", "process"))
    return method in ("preprocess", "fetch_audio")


class _Wrapper(StandIn):
    """Each call works on a shallow copy with hooks, so it sees the processor's settings as they are then."""

    # Any other name would hide an attribute of the processor.
    __slots__ = ("_shmtensor_daemon", "_shmtensor_own", "_shmtensor_parts")
    _shmtensor_daemon: Daemon
    _shmtensor_own: dict[str, Any]  # attributes that replace the processor's
    _shmtensor_parts: dict[str, _Wrapper]

    def __init__(self, processor: Any, daemon: Daemon) -> None:
        object.__setattr__(self, "__wrapped__", processor)
        object.__setattr__(self, "_shmtensor_daemon", daemon)
        object.__setattr__(self, "_shmtensor_own", {})
        object.__setattr__(self, "_shmtensor_parts", {})

    @property
    def __call__(self) -> Any:
        """A property, so that it has the signature of the processor's."""
        return _method_of(self, "__call__")

    def __getattr__(self, name: str) -> Any:
        found = self._shmtensor_own.get(name) or getattr(self.__wrapped__, name)
        if kind_of(found) is None:
            is_own_method = getattr(found, "__self__", None) is self.__wrapped__
            return _method_of(self, name) if is_own_method and _takes_media(self, name) else found
        part = self._shmtensor_parts.get(name)
        if part is None or part.__wrapped__ is not unwrapped(found):
            part = self._shmtensor_parts[name] = wrap_with(found, self._shmtensor_daemon)
        return part

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self.__wrapped__, name, unwrapped(value))

    def __delattr__(self, name: str) -> None:
        delattr(self.__wrapped__, name)

    def __dir__(self) -> list[str]:
        return dir(self.__wrapped__)

    @property
    def __dict__(self) -> Any:  # type: ignore[override]
        return vars(self.__wrapped__)

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        """Trainers ask isinstance() what they were given."""
        return type(self.__wrapped__)

    def __copy__(self) -> Any:
        return wrap_with(copy.copy(self.__wrapped__), self._shmtensor_daemon)

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return wrap_with(copy.deepcopy(self.__wrapped__, memo), self._shmtensor_daemon)

    def __reduce_ex__(self, protocol: Any) -> Any:
        # datasets hashes a pickle to name its cache files, and the socket would change that from run to run.
        # Only the caller tells its pickler from others, as datasets may be imported after the wrapping.
        pickler = sys._getframe(1).f_locals.get("self")
        if type(pickler).__module__.startswith("datasets."):
            return self.__wrapped__.__reduce_ex__(protocol)
        return wrap, (self.__wrapped__, self._shmtensor_daemon.given_client)

    def __str__(self) -> str:
        return str(self.__wrapped__)

    def __repr__(self) -> str:
        return f"shmtensor.transformers.wrap({self.__wrapped__!r}, {self._shmtensor_daemon.given_client!r})"


def _method_of(wrapper: _Wrapper, name: str) -> Any:
    def method(self: _Wrapper, /, *arguments: Any, **keywords: Any) -> Any:
        from . import _calls  # here, because it imports transformers

        processor, daemon = self.__wrapped__, self._shmtensor_daemon
        if kind_of(processor) is None:
            return _calls.run_whole(processor, daemon, wrap_with, name, arguments, keywords)
        return _calls.run_part(processor, daemon, name, arguments, keywords)

    if (declared := getattr(type(wrapper.__wrapped__), name, None)) is not None:
        functools.update_wrapper(method, declared, updated=())
    method.__name__ = name  # by which it is pickled
    return types.MethodType(method, wrapper)
