"""A digest of values and of the code that they lead to, which is the same in every process.

Code counts with all that it refers to: defaults, closures, globals, and so on from those. A known
library's counts by its name and version, and where a class is studied, by the code of its module too.
"""

import contextlib
import copyreg
import enum
import functools
import os
import pathlib
import re
import stat
import sys
import types
from collections.abc import Iterable
from typing import Any

import numpy as np

from . import _code, _pil, _summaries
from ._digest import digest_of

_MOST_VALUES = 20_000  # beyond which a fingerprint takes longer than most calls
# With these, code draws random numbers that leave no trace in random_state(), or reads what no key holds.
_UNKEYABLE_NAMES = frozenset(
    "Generator Random RandomState SystemRandom default_rng fork_rng manual_seed secrets seed set_rng_state "  # noqa: SIM905
    "set_state setstate urandom uuid1 uuid4 environ getenv getpid import_module datetime time time_ns "
    "fromfile genfromtxt glob imread iterdir listdir load_file loadtxt memmap read_bytes read_csv read_text "
    "rglob scandir urlopen".split()
)
_UNKEYABLE_BUILTINS = frozenset({"__import__", "eval", "exec", "globals", "open"})
# With one of each, code reads a file whose whole name is no value that a fingerprint meets.
_READERS = frozenset({"open", "load", "read_image", "decode_image", "load_image"})
_PATH_MAKERS = frozenset(
    {"Path", "__file__", "dirname", "join", "joinpath", "parent", "with_name", "with_suffix"}
)
FILE_ENDING = re.compile(r"\S*\.[A-Za-z]\w{1,10}")
LONGEST_PATH = 4096


class NotKeyable(Exception):
    """Equal fingerprints would not promise equal results."""


class Fingerprint:
    def __init__(self) -> None:
        self.names: set[str] = set()  # all that the code which was read uses, with those of attributes
        self.pixels: dict[int, tuple[Any, Any]] = {}  # each PIL image with its pixels, by its id
        self._words: list[object] = [sys.version]
        self._seen: dict[int, tuple[int, object]] = {}  # it keeps each alive, so that no id is used again
        self._room: float = _MOST_VALUES
        self._modules: dict[types.ModuleType, set[str]] = {}  # with the members that have been added
        self._texts: set[str] = set()  # that may name files
        self._left_out: dict[type, Iterable[str]] = {}

    def digest(self) -> bytes:
        return digest_of(ascii(self._words).encode())

    def add(self, value: Any) -> None:
        try:
            self._value(value)
            while self._take_from_modules():
                pass
        except RecursionError:
            raise NotKeyable("a value holds itself") from None

    def study(self, kind: type, unused: Iterable[str] = ()) -> None:
        """Adds a class and its bases so that a change in them counts, even if they are a library's."""
        self._left_out |= dict.fromkeys(kind.__mro__, unused) if unused else {}
        for owner in _summaries.owners_of(kind):
            if not _code.is_library(_code.module_of(owner)):
                self.add(owner if isinstance(owner, type) else None)
            elif self._is_new(summary := _summaries.summary_of(owner)):
                self._words.append(summary.digest)
                if summary.changeable:
                    self.add(summary.changeable)

    def add_files(self, settings: Iterable[Any]) -> None:
        """Adds the state of the files that the settings name, or any text that code may come by."""
        # Only code that was read can be expected to open what any text names.
        texts = {word for word in self._words if type(word) is str} if self.names else set()
        texts |= {os.fspath(value) for value in settings if isinstance(value, str | pathlib.PurePath)}
        for text in sorted(texts | self._texts):
            if len(text) < LONGEST_PATH and "\0" not in text and os.access(text, os.F_OK):
                with contextlib.suppress(OSError):
                    if stat.S_ISREG((status := os.stat(text)).st_mode):
                        self._words.append((text, status.st_ino, status.st_size, status.st_ctime_ns))

    def _is_library(self, module: str) -> bool:
        """Whether its name and version stand for its code."""
        return _code.is_library(module)

    def _is_new(self, thing: object) -> bool:
        if (earlier := self._seen.get(id(thing))) is not None:
            self._words.append(("again", earlier[0]))
        else:
            self._seen[id(thing)] = (len(self._seen), thing)
        return earlier is None

    def _value(self, value: Any) -> None:
        kind = type(value)
        self._room -= 1
        if kind in _code.SCALARS:
            self._words.append(value)
        elif kind in (list, tuple):
            self._items(kind.__name__, value)
        elif kind in (dict, types.MappingProxyType):
            self._items("dict", [*value, *value.values()])
        elif kind in (set, frozenset):
            self._items("set", sorted(value, key=repr))
        elif kind in (bytes, bytearray):
            self._words.append((kind.__name__, digest_of(value)))
        elif kind is np.ndarray and not value.dtype.hasobject:
            self._array(value)
        elif issubclass(kind, getattr(sys.modules.get("torch"), "Tensor", ())):
            self._tensor(value)
        elif issubclass(kind, getattr(sys.modules.get("PIL.Image"), "Image", ())):
            self._image(value)
        elif issubclass(kind, enum.Enum):
            self._items("member", (kind, value.name, value.value))
        elif issubclass(kind, pathlib.PurePath):
            self._texts.add(str(value))
            self._words.append(("path", str(value)))
        elif self._is_new(value := _code.without_shortcut(value) if kind is types.FunctionType else value):
            self._object(value)

    def _items(self, label: str, items: Iterable[Any]) -> None:
        self._words.append((label,))
        for item in items:
            if type(item) in _code.SCALARS:  # most are, and a call costs more than the rest
                self._room -= 1
                self._words.append(item)
            else:
                self._value(item)
        if self._room < 0:
            raise NotKeyable(f"there are more than {_MOST_VALUES} values")
        self._words.append(())

    def _array(self, array: Any) -> None:
        """In the order of its memory, so that a transposed one is not copied."""
        order = sorted(range(array.ndim), key=lambda axis: -array.strides[axis])
        dense = np.ascontiguousarray(array.transpose(order)).reshape(-1)
        kind = (array.dtype.descr, array.dtype.type.__name__)  # the first is the same for all types of float8
        self._words.append(("array", kind, array.shape, order, digest_of(dense.view(np.uint8))))

    def _tensor(self, tensor: Any) -> None:
        torch = sys.modules["torch"]
        is_plain = type(tensor) in (torch.Tensor, torch.nn.Parameter) and tensor.layout == torch.strided
        if not is_plain or not tensor.is_cpu or tensor.is_nested or tensor.is_quantized:
            raise NotKeyable("a tensor is not a dense one on the CPU")
        self._words.append(("tensor", str(tensor.dtype), tensor.requires_grad))
        values = tensor.detach().resolve_conj().resolve_neg()
        if values.is_floating_point() and values.element_size() <= 2:  # NumPy lacks most such types
            values = values.view(torch.int16 if values.element_size() == 2 else torch.int8)
        self._array(values.numpy())

    def _image(self, image: Any) -> None:
        try:
            image.load()  # which may change the mode and the rest
            pixels = _pil.array_of(image) if image.mode in ("RGB", "RGBA") else image.tobytes()
            self.pixels[id(image)] = (image, pixels)
            about = (image.mode, image.size, image.info, image.getexif().get(0x112))
            self._items(
                "image", (*about, image.palette and image.palette.mode, image.getpalette(None), pixels)
            )
        except (OSError, SyntaxError, ValueError) as error:
            raise NotKeyable(f"an image cannot be loaded: {error}") from error

    def _object(self, value: Any) -> None:
        kind = type(value)
        if callable(value) or kind is types.ModuleType:
            self._check_name(value)
        if kind is types.FunctionType:
            self._function(value)
        elif issubclass(kind, type):
            self._class(value)
        elif issubclass(kind, types.ModuleType):
            self._name(value)
            self._modules.setdefault(value, set())
        elif kind is types.MethodType:
            self._items("method", (value.__func__, value.__self__))
        elif issubclass(kind, property):
            self._items("property", (value.fget, value.fset))
        elif kind is functools.cached_property:
            self._items("property", (value.func,))
        elif kind in (staticmethod, classmethod, functools._lru_cache_wrapper):
            self._items(kind.__name__, (value.__wrapped__,))
        else:
            self._reduced(value)

    def _check_name(self, value: Any) -> None:
        if str(getattr(value, "__name__", "")) in _UNKEYABLE_NAMES:  # the code may know it by another
            raise NotKeyable(f"the code uses {value.__name__}")

    def _reduced(self, value: Any) -> None:
        """Whatever else can be pickled tells its class and its state."""
        try:
            reducer = copyreg.dispatch_table.get(type(value))
            parts: Any = reducer(value) if reducer else value.__reduce_ex__(4)
        except Exception as error:
            raise NotKeyable(f"a {type(value).__name__} does not tell its state") from error
        if isinstance(parts, str):
            module = str(getattr(value, "__module__", None) or type(value).__module__)
            self._words.append(("global", module, parts, _code.version_of(module)))
            return
        maker, arguments, state, items, pairs = (*parts, None, None, None)[:5]
        if type(state) is dict and all(type(name) is str for name in state):
            state = dict(sorted(state.items()))
        self._items("object", (type(value), maker, arguments, state, list(items or ()), list(pairs or ())))

    def _name(self, thing: Any) -> None:
        module = _code.module_of(thing)
        origin = (module, _code.version_of(module)) if _code.is_installed(module) else ()
        self._words.append(("name", getattr(thing, "__qualname__", ""), *origin))

    def _class(self, kind: type) -> None:
        self._name(kind)
        if not self._is_library(_code.module_of(kind)):
            members = {name: member for name, member in vars(kind).items() if _code.is_member(name, member)}
            for name in self._left_out.get(kind, ()):
                members.pop(name, None)
            self._items("class", (members, list(getattr(kind, "__annotations__", ()))))
            self.study(kind)

    def _function(self, function: types.FunctionType) -> None:
        self._name(function)
        code = _code.read(function.__code__)
        named_cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        cells = {name: cell.cell_contents for name, cell in named_cells if cell != types.CellType()}
        self._words.append(code.digest)
        if self._is_library(_code.module_of(function)):
            # One that a library made for the user, as a decorator does, holds what it was given.
            is_made = "<locals>" in function.__qualname__ or not all(
                self._is_library(_code.module_of(layer)) for layer in _code.layers_of(function)
            )
            self._items("closure", cells.values() if is_made else ())
            return
        used = {name: function.__globals__[name] for name in code.globals if name in function.__globals__}
        attributes = {name: value for name, value in vars(function).items() if _code.is_member(name, value)}
        self._variables(function, code, used | cells)
        self._items("function", (function.__defaults__, function.__kwdefaults__, attributes))
        self._items("imports", _code.imported_by(function))
        self.names.update(code.names)
        self._texts.update(code.texts)

    def _variables(self, function: types.FunctionType, code: _code.Code, values: dict[str, Any]) -> None:
        """Adds the globals and the closed-over values, or refuses code that depends on more."""
        unkeyable = _UNKEYABLE_NAMES.intersection(code.names) | _UNKEYABLE_BUILTINS.intersection(code.globals)
        if not _READERS.isdisjoint(code.names):
            endings = [
                text for text in code.texts if FILE_ENDING.fullmatch(text) and not os.path.isfile(text)
            ]
            if endings or not _PATH_MAKERS.isdisjoint(code.names):
                raise NotKeyable(f"{function.__qualname__} reads a file whose name it makes")
        if unkeyable:
            raise NotKeyable(f"{function.__qualname__} uses {min(unkeyable)}")
        self._value(values)

    def _take_from_modules(self) -> bool:
        """Adds what the code may take from the modules, and tells whether there was any."""
        has_added = False
        for module, added in list(self._modules.items()):
            members, home = vars(module), module.__name__
            # By the names in all of the code, since one function may hand a module to another.
            takes_any = not self.names.isdisjoint(("getattr", "vars")) and not _code.is_installed(home)
            for name in sorted((members.keys() if takes_any else members.keys() & self.names) - added):
                added.add(name)
                value = members[name]
                if not _code.is_member(name, value):
                    continue
                has_added = True
                if not self._is_library(home):
                    self._items(
                        "taken",
                        (self._seen[id(module)][0] if id(module) in self._seen else None, name, value),
                    )
                elif home.partition(".")[0] in sys.stdlib_module_names:
                    continue
                elif isinstance(value, types.ModuleType):  # with no word, as it may be imported later
                    self._modules.setdefault(value, set())
                elif _code.is_plain_data(value):
                    self._items("setting", (home, name, value))
        return has_added
