"""A fingerprint of all that a cached function can reach, with the rules for what cannot be keyed.

Without a version that is refused. With one it counts as far as it can be told apart cheaply. An argument
must always be keyed in full, unless it is a model: it is what differs from call to call.
"""

import contextlib
import functools
import itertools
import marshal
import math
import os
import sys
import types
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from . import _accelerators, _code, _model_summaries, _parts
from ._client import Client
from ._digest import digest_of
from ._fingerprint import Fingerprint, NotKeyable
from ._parts import Decorated
from ._randomness import SOURCES_OF_ENTROPY

_MOST_WALKED = 256  # items of a container that is no argument
_MOST_READ = 100_000
_SAMPLED = 16
_MOST_BYTES = 64 << 20
_CONTAINERS = (list, tuple, dict, set, frozenset)
_MAKERS = ("__init__", "__post_init__")
_NAMING = ("name", "filename", "path", "_model_path")  # attributes of files, sessions and the like
# With these, a result depends on more than any value tells.
_HIDDEN_INPUTS = frozenset(
    "environ fork_rng from_pretrained get_rank get_worker_info getenv getpid import_module load_dataset "  # noqa: SIM905
    "monotonic monotonic_ns perf_counter perf_counter_ns set_rng_state set_state setstate time_ns today "
    "urlopen utcnow uuid1".split()
)
_HIDING_BUILTINS = frozenset({"__import__", "eval", "exec", "globals", "input"})


class State(Fingerprint):
    def __init__(self, function: Decorated, is_lenient: bool) -> None:
        super().__init__()
        self.constants: set[str] = set()  # of the code
        self.unvouched: set[str] = set()  # the names in the code that no version stands for
        self.pieces: set[str] = set()  # its constants that may go into a file's name
        self.paths: set[str] = set()
        self.is_vouched_for = is_lenient  # by the version of this function, or of one that it calls
        self.has_model = self.requires_grad = self.has_other_libraries = self.has_own_generator = False
        self._has_version = self._is_lenient = is_lenient
        self._is_argument = False
        self._room = math.inf
        # Its package is the user's own, even if it is installed.
        self._home = str(getattr(function, "__module__", "")).partition(".")[0]

    @contextlib.contextmanager
    def whole(self) -> Iterator[None]:
        """At its end, adds what counts only if some code names it."""
        try:
            yield
            while self._take_from_modules() or self._take_makers():
                pass
        except RecursionError:
            raise NotKeyable("a value that it uses holds itself") from None
        self._texts |= self.paths
        self.has_own_generator |= not self.names.isdisjoint(SOURCES_OF_ENTROPY)

    def add_function(self, function: Decorated) -> None:
        self._value(function)

    def add_owner(self, method: Decorated, owner: Any) -> None:
        self._taken("self", owner, _parts.taken_by(method))

    def add_argument(self, name: str, value: Any) -> None:
        self._is_lenient, self._is_argument = False, True
        try:
            self._value(value)
        except NotKeyable as error:
            kind = type(error) if isinstance(error, NeedsVersion) else BadArgument
            raise kind(f"in its argument {name!r}, {error}") from None
        self._is_lenient, self._is_argument = self._has_version, False

    def _is_library(self, module: str) -> bool:
        if _code.is_library(module) or module.startswith("_cython_"):  # which has the type of its functions
            return True
        is_installed = module.partition(".")[0] != self._home and _code.is_installed(module)
        self.has_other_libraries |= is_installed
        return is_installed

    def _need_version(self, reason: str) -> None:
        if not self._has_version:
            raise NeedsVersion(reason)

    def _value(self, value: Any) -> None:
        kind = type(value)
        try:
            if kind in _CONTAINERS and len(value) > _MOST_WALKED and not self._is_argument:
                self._large(value)
            elif kind in _code.SCALARS or kind in _CONTAINERS or not self._is_special(value):
                super()._value(value)
        except NotKeyable:
            if not self._is_lenient:
                raise
            self.has_own_generator |= kind.__name__ in SOURCES_OF_ENTROPY
            names = [name for each in _NAMING if isinstance(name := _attribute(value, each), str)]
            self._words.append(("unkeyed", kind.__qualname__, names))

    def _is_special(self, value: Any) -> bool:
        """Adds what a plain fingerprint would miss, and tells whether that was all of the value."""
        kind = type(value)
        if issubclass(kind, os.PathLike):
            self.paths.add(path := os.fsdecode(value))
            self._words.append(("path", kind.__name__, path))
            return True
        if kind.__name__ in ("LazyBatch", "LazyRow"):  # of datasets.map, which change as they are read
            self._value(dict(value))
            return True
        if issubclass(kind, str):
            self._texts.add(str.__str__(value))
        elif issubclass(kind, np.ndarray) or kind.__name__ in ("Tensor", "Parameter"):
            if isinstance(value, np.ndarray) and value.dtype.kind == "U" and self._is_argument:
                self._texts.update(value.ravel().tolist())
            if not self._is_argument and _attribute(value, "nbytes") and value.nbytes > _MOST_BYTES:
                self._need_version(f"it uses an array of more than {_MOST_BYTES >> 20} MiB")
                self.requires_grad |= getattr(value, "requires_grad", False)
                self._words.append(("sample", _model_summaries.sample_of(value)))
                return True
        return False

    def _large(self, container: Any) -> None:
        """Files that its items name cannot be looked at in each call."""
        is_dict, step = type(container) is dict, len(container) // _SAMPLED
        items = container.items() if is_dict else container
        if isinstance(container, set | frozenset):
            sample = sorted(container, key=repr)[::step]
        else:
            sample = list(itertools.islice(items, 0, None, step) if is_dict else container[::step])
        start, known_paths = len(self._words), set(self.paths)
        self._items(f"{type(container).__name__} of {len(container)}", sample)
        texts = [word for word in self._words[start:] if type(word) is str]
        names_files = self.paths != known_paths or any(map(os.path.isfile, texts))
        self._words[start:] = [tuple(self._words[start:])]  # so that no file of the sample is read
        self.paths = known_paths
        digest = None
        with contextlib.suppress(ValueError):  # it holds objects
            digest = digest_of(marshal.dumps(container, 2)) if len(container) <= _MOST_READ else None
        if digest is None or names_files:
            self._need_version(
                f"it uses a {type(container).__name__} of {len(container)} items, which is too much to look "
                "at in each call (pass the item as an argument)"
            )
        self._words.append(digest)

    def _tensor(self, tensor: Any) -> None:
        torch = sys.modules["torch"]
        self.requires_grad |= tensor.requires_grad
        self._words.append((_accelerators.name_of(tensor.device), tensor.requires_grad))
        try:
            if type(tensor) not in (torch.Tensor, torch.nn.Parameter):  # such as torchvision's
                self._items("subclass", (type(tensor), vars(tensor)))
                tensor = tensor.as_subclass(torch.Tensor)
            super()._tensor(tensor.detach().cpu())
        except (RuntimeError, TypeError) as error:
            raise NotKeyable(f"a tensor cannot be read: {error}") from None

    def _object(self, value: Any) -> None:
        kind = type(value)
        if kind is types.FunctionType or kind is types.ModuleType:
            super()._object(value)
        elif issubclass(kind, Decorated):
            self._cached(value)
        elif issubclass(kind, Client):  # whose socket is of one run
            self._words.append(("client",))
        elif _model_summaries.is_model(value):
            self._need_version(f"it uses a {kind.__name__}, a model whose weights may change")
            self.has_model = True
            self._summary(_model_summaries.of_model(value))
        elif _model_summaries.is_tokenizer(value):
            self._summary(_model_summaries.of_tokenizer(value))
        elif kind.__name__ == "device" and kind.__module__ == "torch":
            self._words.append(("device", _accelerators.name_of(value)))
        elif kind.__name__ == "Generator" and kind.__module__.startswith("torch"):
            self._items("generator", [value.get_state()])
        else:
            super()._object(value)

    def _cached(self, function: Decorated) -> None:
        outer = self._has_version, self._is_lenient, self._is_argument
        if function.version is not None:
            self._has_version = self._is_lenient = self.is_vouched_for = True
        self._is_argument = False
        self._words.append(("cached", function.version))
        self._value(function.__wrapped__)
        while self._has_version and not outer[0] and self._take_from_modules():
            pass
        self._has_version, self._is_lenient, self._is_argument = outer

    def _summary(self, summary: _model_summaries.Summary) -> None:
        outer = self._is_lenient, self._is_argument
        self._is_lenient, self._is_argument = self._has_version, False
        self.requires_grad |= summary.requires_grad
        self._words.append((summary.digest, [*map(_accelerators.name_of, summary.devices)]))
        for kind in summary.other_classes:
            self._class_of_instance(kind)
        self._items("attributes", filter(self._is_setting, summary.loose_values()))
        self._is_lenient, self._is_argument = outer

    def _is_setting(self, value: Any) -> bool:
        """A library's hooks come and go, and some hold the weights that they have offloaded."""
        inner = value.func if type(value) is functools.partial else value
        inner = inner.__func__ if type(inner) is types.MethodType else inner
        if type(inner) is types.FunctionType:
            return not all(self._is_library(_code.module_of(layer)) for layer in _code.layers_of(inner))
        kind = type(inner)
        is_helper = kind.__module__ == "tokenizers" or kind.__name__.endswith("Hook")
        return not (is_helper and self._is_library(kind.__module__))

    def _reduced(self, value: Any) -> None:
        if not self._is_library(_code.module_of(type(value))):
            self._class_of_instance(type(value))
        super()._reduced(value)

    def _class_of_instance(self, kind: type) -> None:
        """The code that made an instance has done its work, and may well have loaded files."""
        for base in kind.__mro__:
            if id(base) not in self._seen and not self._is_library(_code.module_of(base)):
                self._left_out.setdefault(base, _MAKERS)
        self._value(kind)

    def _take_makers(self) -> bool:
        is_any = not self.names.isdisjoint(("__class__", "replace", "type"))
        made = [
            kind
            for kind, names in self._left_out.items()
            if names and (is_any or kind.__name__ in self.names)
        ]
        for base in (base for kind in made for base in kind.__mro__ if self._left_out.get(base)):
            self._left_out[base] = ()
            self._items("makers", [vars(base).get(name) for name in _MAKERS])
        return bool(made)

    def study(self, kind: type, unused: Iterable[str] = ()) -> None:
        makers = [layer for name in _MAKERS for layer in _code.layers_of(vars(kind).get(name))]
        self._words.append([_code.read(maker.__code__).digest for maker in makers])
        self._items("bases", kind.__bases__)

    def _check_name(self, value: Any) -> None:
        name = str(_attribute(value, "__name__"))
        self.has_own_generator |= name in SOURCES_OF_ENTROPY
        if not isinstance(value, types.ModuleType):
            self.names.add(name)  # which the code may know by another
            self.unvouched.update(() if self._has_version else [name])
            if name in _HIDDEN_INPUTS or (name == "time" and _attribute(value, "__module__") == "time"):
                self._need_version(f"it uses {name}")

    def _variables(self, function: types.FunctionType, code: _code.Code, values: dict[str, Any]) -> None:
        self.constants.update(code.texts)
        if not self._has_version:
            self.unvouched.update(code.names)
            self.pieces.update(code.pieces)
            hidden = {*_HIDDEN_INPUTS.intersection(code.names), *_HIDING_BUILTINS.intersection(code.globals)}
            hidden -= values.keys() - {"environ"}
            if {"datetime", "now"} <= {*code.names} or ("time",) in code.uses.get("time", ()):
                hidden.add("the clock")
            if hidden:
                self._need_version(f"{function.__qualname__} uses {min(hidden)}")
        outer = self._is_lenient, self._is_argument
        self._is_lenient, self._is_argument = self._has_version, False
        for name, value in values.items():
            self._taken(name, value, code.uses.get(name, [()]))
        self._is_lenient, self._is_argument = outer

    def _taken(self, name: str, value: Any, chains: Iterable[_code.Chain]) -> None:
        self._words.append((name,))
        parts = None if type(value) in _code.SCALARS else _parts.parts_of(value, chains)
        if parts is not None:
            for attribute, part, further in parts:
                self._taken(f"{name}.{attribute}", part, further)
            return
        try:
            self._value(value)
        except NotKeyable as error:
            raise type(error)(f"{error}, in {name!r}" if ", in '" not in str(error) else str(error)) from None


class NeedsVersion(NotKeyable):
    """A version would let it pass, even in an argument."""


class BadArgument(NotKeyable):
    """No version would."""


def _attribute(value: Any, name: str) -> Any:
    try:
        return getattr(value, name, None)
    except Exception:  # a property of the user's, or of a closed file
        return None
