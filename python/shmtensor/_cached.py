"""The decorator that keeps a function's results for all processes, epochs and nodes."""

import contextlib
import functools
import importlib
import inspect
import sys
import types
import warnings
from collections.abc import Callable
from typing import Any, TypeVar, cast, overload

from . import _parts, _stored
from ._call_key import CallKey
from ._client import Client
from ._errors import InvalidArgument
from ._fingerprint import NotKeyable
from ._named_files import Files
from ._randomness import EntropyWatch, random_state
from ._state import BadArgument, State
from ._turns import Cache, Turn

_F = TypeVar("_F", bound=Callable[..., Any])


@overload
def cached(function: _F, /, *, version: str | int | None = None, client: Client | None = None) -> _F: ...
@overload
def cached(*, version: str | int | None = None, client: Client | None = None) -> Callable[[_F], _F]: ...
def cached(function: Any = None, /, *, version: str | int | None = None, client: Client | None = None) -> Any:
    """Keeps the function's results in the daemon's memory and on its disk, and gives copies of them.

    The key covers the arguments, the code and the values and files that it uses. What cannot be keyed, such
    as a model, raises InvalidArgument unless there is a `version`, which you change whenever that changes.
    A call that draws random numbers is not cached.
    """
    if version is not None and type(version) not in (str, int):
        raise InvalidArgument(f"version must be a str or an int, not a {type(version).__name__}")
    if client is not None and not isinstance(client, Client):
        raise InvalidArgument(f"client must be a shmtensor.Client, not a {type(client).__name__}")
    if function is None:
        return functools.partial(cached, version=version, client=client)
    if isinstance(function, staticmethod | classmethod):
        return type(function)(cached(function.__func__, version=version, client=client))
    if not callable(function) or isinstance(function, type):
        raise InvalidArgument(
            f"cached takes a function, not {function!r:.80} (a version is given as version=)"
        )
    lazy_kinds = (inspect.iscoroutinefunction, inspect.isgeneratorfunction, inspect.isasyncgenfunction)
    if any(is_kind(function) for is_kind in lazy_kinds):
        raise InvalidArgument(
            "cached takes a function that returns its result, not a generator or a coroutine"
        )
    return Cached(function, version, client)


class Cached(_parts.Decorated):
    def __init__(self, function: Any, version: str | int | None, client: Client | None, _: str = "") -> None:
        self.__qualname__ = self.__name__ = type(function).__name__  # for a callable that has none
        functools.update_wrapper(self, function, updated=())
        self.version = version
        self._cache = Cache(client)
        receiver = _parts.receiver_of(function)
        self._signature = receiver and inspect.signature(receiver, follow_wrapped=False)
        first = next(iter(self._signature.parameters), None) if self._signature else None
        self._owner = first if first == "self" else None
        self._unkept = 0  # calls in a row
        self._has_passed_watch = False
        self._has_warned = False

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        named = self._by_name(arguments, keywords)
        key = self._key_of(named)
        # Calls that will not be kept would only take turns.
        with self._cache.turn(key.name, waits=self._unkept < 2) as turn:
            if turn.found is not None:
                with contextlib.suppress(_stored.NotStorable):  # its class has not been imported yet
                    result = _stored.result_of(turn.found)
                    self._unkept = 0
                    return result
            is_watched = key.has_own_generator or (key.has_other_libraries and not self._has_passed_watch)
            before, watch = random_state(), EntropyWatch()
            with watch if is_watched else contextlib.nullcontext():
                result = self.__wrapped__(*arguments, **keywords)
            self._has_passed_watch |= is_watched and not watch.has_seen
            tensors = self._tensors_of(result)
            if watch.has_seen or random_state() != before:
                self._note_unkept("it draws random numbers")
            elif changed := self._key_of(named).has_changed_since(key):
                self._note_unkept(f"{changed} changes during the call")
            else:
                self._keep(turn, tensors)
            return result

    def _by_name(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> dict[str, Any]:
        """So that it makes no difference how they are passed."""
        if self._signature is None:
            return {"arguments": arguments, "keywords": keywords}
        try:
            bound = self._signature.bind(*arguments, **keywords)
        except TypeError as error:
            raise TypeError(f"{self.__qualname__}(): {error}") from None
        bound.apply_defaults()
        return bound.arguments

    def _key_of(self, named: dict[str, Any]) -> CallKey:
        try:
            return CallKey(self, named, self._owner, Files(self._cache))
        except NotKeyable as error:
            has_way_out = self.version is None and not isinstance(error, BadArgument)
            way_out = (
                'To vouch for that, name a version, as in @shmtensor.cached(version="1"), and change it '
                "whenever that changes."
                if has_way_out
                else "Pass its content or its path instead."
            )
            raise InvalidArgument(f"cannot cache {self.__qualname__}: {error}. {way_out}") from None

    def _tensors_of(self, result: Any) -> dict[str, Any]:
        try:
            return _stored.tensors_of(result, on_devices=True)
        except _stored.NotStorable as error:
            raise InvalidArgument(f"cannot cache {self.__qualname__}: {error}") from None

    def _keep(self, turn: Turn, tensors: dict[str, Any]) -> None:
        self._unkept = 0
        try:
            turn.keep(tensors)
        except InvalidArgument as error:  # it is over a limit of objects
            self._warn(str(error))
        if self._cache.trouble:
            self._warn(self._cache.trouble)

    def _note_unkept(self, reason: str) -> None:
        self._unkept += 1
        if self._unkept > 1:  # a first call often loads or prepares something
            self._warn(reason)

    def _warn(self, reason: str) -> None:
        if not self._has_warned:
            self._has_warned = True
            warnings.warn(f"{self.__qualname__} is computed and not cached: {reason}", RuntimeWarning, 4)

    def __reduce__(self) -> tuple[Any, ...]:
        """By name, as a function is. The digest is for those who hash a pickle, as datasets.map does."""
        state = State(self, is_lenient=True)
        with contextlib.suppress(NotKeyable), state.whole():
            state.add_function(self)
        digest = state.digest().hex()
        if _named(sys.modules.get(self.__module__), self.__qualname__) is self:
            return _imported, (self.__module__, self.__qualname__, digest)
        return Cached, (self.__wrapped__, self.version, self._cache.client, digest)

    def __repr__(self) -> str:
        return f"<cached function {self.__qualname__}>"


def _named(module: Any, name: str) -> Any:
    found = functools.reduce(lambda owner, part: getattr(owner, part, None), name.split("."), module)
    return getattr(found, "__func__", found)


def _imported(module: str, name: str, digest: str) -> Cached:
    if (found := _named(importlib.import_module(module), name)) is None:
        raise AttributeError(f"module {module!r} has no cached function {name!r}")
    return cast("Cached", found)
