"""What a fingerprint needs to know of code: its digest, the names that it uses, and whose it is."""

import dis
import functools
import importlib.metadata
import itertools
import os
import sys
import sysconfig
import types
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from ._digest import digest_of

SCALARS = frozenset({type(None), type(...), bool, int, float, complex, str})
# Their versions stand for their code, also in a checkout: they draw no numbers that random_state() misses.
_LIBRARIES = frozenset(
    "einops huggingface_hub numpy PIL shmtensor tokenizers torch torchcodec torchvision transformers "  # noqa: SIM905
    "typing_extensions".split()
)
_INSTALL_FOLDERS = frozenset({"site-packages", "dist-packages"})
_TESTS = ("BINARY_SUBSCR", "COMPARE_OP", "CONTAINS_OP")
_NO_READS = ("LOAD_CLOSURE", "MAKE_CELL", "STORE_DEREF", "STORE_FAST", "STORE_GLOBAL")
_VARIABLE_STEPS = frozenset({*dis.haslocal, *dis.hasfree, dis.opmap["LOAD_GLOBAL"], dis.opmap["LOAD_NAME"]})

# The attributes that follow a variable: ("a", "b") for `x.a.b`, and none where `x` itself is used.
Chain: TypeAlias = tuple[str, ...]


class Code(NamedTuple):
    """Of a function, with the functions that are defined inside it."""

    digest: bytes  # the same wherever the source file lies, and whatever its line numbers
    globals: tuple[str, ...]
    names: tuple[str, ...]  # all, with those of attributes
    imports: tuple[str, ...]
    texts: tuple[str, ...]  # its constants that are short and of one line
    pieces: frozenset[str]  # those of them that it does more with than to compare or look up
    uses: Mapping[str, frozenset[Chain]]  # what it takes from each variable


@functools.lru_cache(maxsize=8192)
def read(code: types.CodeType) -> Code:
    inner = [read(constant) for constant in code.co_consts if isinstance(constant, types.CodeType)]
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    global_names = {step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
    imports = {step.argval for step in steps if step.opname == "IMPORT_NAME"}
    parts = (
        code.co_code,
        getattr(code, "co_exceptiontable", b""),
        [_text_of(constant) for constant in code.co_consts],
        (code.co_names, code.co_varnames, code.co_freevars, code.co_cellvars),
        (code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, code.co_flags),
    )
    return Code(
        digest_of(ascii(parts).encode()),
        tuple(sorted(global_names.union(*(each.globals for each in inner)))),
        tuple(sorted(set(code.co_names).union(*(each.names for each in inner)))),
        tuple(sorted(imports.union(*(each.imports for each in inner)))),
        tuple(sorted(set(_short_texts_in(code.co_consts)).union(*(each.texts for each in inner)))),
        _pieces_in(steps).union(*(each.pieces for each in inner)),
        _uses_in(steps, inner),
    )


def _pieces_in(steps: list[dis.Instruction]) -> frozenset[str]:
    return frozenset(
        text
        for before, step, after in zip([steps[0], *steps], steps, steps[1:], strict=False)
        if step.opname == "LOAD_CONST" and before.argval != "endswith" and after.opname not in _TESTS
        for text in _short_texts_in(step.argval)
    )


def _uses_in(steps: list[dis.Instruction], inner: list[Code]) -> dict[str, frozenset[Chain]]:
    found = [(name, chain) for each in inner for name, chains in each.uses.items() for chain in chains]
    for place, step in enumerate(steps):
        if step.opcode in _VARIABLE_STEPS and step.opname not in _NO_READS:
            *earlier, name = step.argval if isinstance(step.argval, tuple) else (step.argval,)
            following = (steps[later] for later in range(place + 1, len(steps)))
            taken = itertools.takewhile(lambda each: each.opname in ("LOAD_ATTR", "LOAD_METHOD"), following)
            found += [*((other, ()) for other in earlier), (name, tuple(each.argval for each in taken))]
    uses: dict[str, frozenset[Chain]] = {}
    for name, chain in found:
        uses[name] = uses.get(name, frozenset()) | {chain}
    return uses


def _short_texts_in(constant: object) -> list[str]:
    if isinstance(constant, tuple | frozenset):
        return [text for item in constant for text in _short_texts_in(item)]
    return [constant] if isinstance(constant, str) and len(constant) < 256 and "\n" not in constant else []


def _text_of(constant: object) -> str:
    if isinstance(constant, types.CodeType):
        return read(constant).digest.hex()
    if isinstance(constant, frozenset):  # whose order changes from run to run
        return f"{{{sorted(map(_text_of, constant))}}}"
    if isinstance(constant, tuple):
        return str([_text_of(item) for item in constant])
    return ascii(constant)


def module_of(thing: Any) -> str:
    """A function's __module__ may be that of another, which it wraps."""
    if isinstance(thing, types.ModuleType):
        return thing.__name__
    if isinstance(thing, types.FunctionType):
        return str(thing.__globals__.get("__name__"))
    return str(thing.__module__)


def is_library(module: str) -> bool:
    """Python's own modules, and the known libraries. Any other code is read as the user's own is."""
    package = module.partition(".")[0]
    return package in _LIBRARIES or (package in sys.stdlib_module_names and is_installed(module))


def is_installed(module: str) -> bool:
    """Scripts, checkouts and remote code are not, and have no version."""
    package = module.partition(".")[0]
    if package in _LIBRARIES:
        return True
    file = vars(sys.modules[module]).get("__file__") if module in sys.modules else None
    if not isinstance(file, str):
        return package in sys.stdlib_module_names
    return package != "__main__" and _is_installed(package, file)


@functools.cache
def _is_installed(package: str, file: str) -> bool:
    is_standard = file.startswith(sysconfig.get_path("stdlib") + os.sep)
    if is_standard or not _INSTALL_FOLDERS.isdisjoint(file.split(os.sep)):
        return True
    # As pip leaves it with --target, where the user's own code may lie beside it.
    folders = [folder for folder in Path(file).parents if folder.name == package]
    return any(any(folder.parent.glob(f"{package}-*.dist-info")) for folder in folders)


def version_of(module: str) -> str:
    """Of the library. Python's own modules have none."""
    package = module.partition(".")[0]
    if package in sys.stdlib_module_names:
        return ""
    loaded = vars(sys.modules[package]).get("__version__") if package in sys.modules else None
    return loaded if isinstance(loaded, str) else installed_version_of(package)


@functools.cache
def installed_version_of(package: str) -> str:
    """Empty if it is not installed."""
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:  # it may be installed under another name
        owners = _distributions().get(package, [])
        return " ".join(map(importlib.metadata.version, sorted(set(owners))))


_distributions = functools.cache(importlib.metadata.packages_distributions)


def imported_by(function: types.FunctionType) -> list[Any]:
    """The modules that its own import statements may name, be they absolute or relative."""
    package = (function.__globals__.get("__package__") or "").split(".")
    starts = [package[:length] for length in range(len(package) + 1)]
    names = read(function.__code__).imports
    candidates = {".".join(filter(None, (*start, name))) for start in starts for name in names}
    candidates |= {name.partition(".")[0] for name in names}
    return [sys.modules[name] for name in sorted(candidates) if name in sys.modules]


def is_member(name: str, value: object) -> bool:
    """Python's own notes on a class or a module, some of which come later, do not count."""
    if name.startswith("__") and name.endswith("__"):
        return isinstance(value, types.FunctionType | staticmethod | classmethod)
    return name != "_abc_impl"


def is_plain_data(value: object, depth: int = 4) -> bool:
    """Scalars, in containers that are not nested deeply."""
    if type(value) is dict:
        value = [*value, *value.values()]
    if type(value) in (list, tuple, set, frozenset) and isinstance(value, Iterable):
        return depth > 0 and all(is_plain_data(item, depth - 1) for item in value)
    return type(value) in SCALARS


def without_shortcut(function: types.FunctionType) -> Any:
    """shmtensor wraps some functions of libraries once it needs to, which changes no result."""
    is_ours = module_of(function).startswith("shmtensor.")
    return vars(function).get("__wrapped__", function) if is_ours else function


def layers_of(value: Any) -> list[types.FunctionType]:
    """The functions in a method, a property or a decorated function."""
    layers = []
    while True:
        if type(value) is property:
            value = value.fget
        elif type(value) in (staticmethod, classmethod, functools._lru_cache_wrapper):
            value = value.__wrapped__
        elif type(value) is types.FunctionType and value not in layers:
            layers.append(without_shortcut(value))
            value = vars(layers[-1]).get("__wrapped__")
        else:
            return layers
