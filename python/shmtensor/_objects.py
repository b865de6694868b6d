"""Objects: held for reading, or being written."""

from __future__ import annotations

import json
import threading
from collections.abc import Iterator, Mapping
from typing import Any, NoReturn

from . import _content, _native
from ._arguments import PLACEMENTS
from ._errors import InvalidArgument
from ._tensors import DraftTensor, Tensor

# For the calls of a hand-off, where running an __init__ would be a tenth of their time.
new_instance = object.__new__


class Object(Mapping[str, Tensor]):
    """A lease on a sealed object, and its tensors by name."""

    __slots__ = ("_held",)

    def __init__(self, held: _native.Object) -> None:
        self._held: _native.Object | None = held

    def _open(self) -> _native.Object:
        held = self._held
        if held is None:
            raise InvalidArgument("the object has been released")
        return held

    @property
    def key(self) -> str:
        return self._open().key

    @property
    def meta(self) -> dict[str, Any]:
        meta: dict[str, Any] = json.loads(self._open().meta)
        return meta

    @property
    def placement(self) -> str:
        return PLACEMENTS[self._open().placement]

    def torch(self, *, copy: bool = True, device: Any = None, stream: Any = None) -> Any:
        """What was put: the bare tensor, or its nesting as dicts and lists. The options are Tensor's."""
        return _content.rebuild(
            self._open().nesting,
            list(self),
            lambda name: self[name].torch(copy=copy, device=device, stream=stream),
        )

    def numpy(self, *, copy: bool = True) -> Any:
        """As torch(), with arrays."""
        return _content.rebuild(self._open().nesting, list(self), lambda name: self[name].numpy(copy=copy))

    def release(self) -> None:
        """Gives up this lease. Tensors and arrays that came from the object keep their own."""
        self._held = None

    # A handle, not a value: Mapping's versions would make it unequal to itself, and unhashable.
    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __bool__(self) -> bool:
        return True

    def __reduce__(self) -> NoReturn:
        raise TypeError("a shmtensor.Object cannot be pickled: send its key, or copies of its tensors")

    def __getitem__(self, name: str) -> Tensor:
        tensor = new_instance(Tensor)
        tensor._view = (self._held or self._open()).tensor(name)
        return tensor

    def __iter__(self) -> Iterator[str]:
        return iter(self._open().names())

    def __len__(self) -> int:
        return len(self._open().names())

    def __enter__(self) -> Object:
        return self

    def __exit__(self, *exception: object) -> None:
        self._held = None

    async def __aenter__(self) -> Object:
        return self

    async def __aexit__(self, *exception: object) -> None:
        self._held = None

    def __repr__(self) -> str:
        return (
            f"<shmtensor.Object {self.key!r} {list(self)}>" if self._held else "<shmtensor.Object, released>"
        )


class Draft:
    """An object that is being written. In a `with` it is sealed on exit, or aborted by an exception."""

    def __init__(self, draft: _native.Draft, stream: Any = None) -> None:
        self._draft: _native.Draft | None = draft
        self._stream = stream
        self._lock = threading.Lock()

    def _open(self) -> _native.Draft:
        if self._draft is None:
            raise InvalidArgument("the draft has been sealed or aborted")
        return self._draft

    def __getitem__(self, name: str) -> DraftTensor:
        with self._lock:
            return DraftTensor(self._open().tensor(name)).view(stream=self._stream)

    def seal(self) -> None:
        """Publishes the object. If that fails, the draft is aborted."""
        with self._lock:
            draft, self._draft = self._open(), None
            try:
                draft.seal()
            finally:
                draft.abort()
                del draft  # or a traceback would keep its lease

    def abort(self) -> None:
        with self._lock:
            if self._draft is not None:
                self._draft.abort()
            self._draft = None

    def __enter__(self) -> Draft:
        return self

    def __exit__(self, kind: type[BaseException] | None, *exception: object) -> None:
        if kind is None and self._draft is not None:
            self.seal()
        self.abort()
