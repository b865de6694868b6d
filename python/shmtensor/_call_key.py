"""The key of a cached call: a fingerprint of its function, its arguments and the files that they name."""

import contextlib
import functools
import importlib.metadata
import os
import re
import stat
import sys
from collections.abc import Iterable
from typing import Any

from . import _accelerators
from ._fingerprint import FILE_ENDING, LONGEST_PATH, NotKeyable
from ._named_files import MOST_FILES, Files
from ._parts import Decorated
from ._state import State

_FORMAT = 1  # of keys and of stored results
_DISTRIBUTIONS = ("numpy", "pillow", "tokenizers", "torch", "torchvision", "transformers")
_READER = re.compile(
    "open|load|read|decode|from_?file|fromtxt|memmap|glob$|listdir|iterdir|scandir|^walk$", re.I
)
# With these, code can name a file that is under a folder; and one that is beside a file, or anywhere.
_GOING_DOWN = frozenset({"glob", "iglob", "iterdir", "joinpath", "listdir", "rglob", "scandir", "walk"})
_GOING_ASIDE = frozenset(
    "__file__ cwd dirname getcwd home parent parents splitext with_name with_stem with_suffix".split()  # noqa: SIM905
)
_PATTERN = re.compile(r"\.\w+$|\S*[{%]")  # a bare ending, or a template
_URL = re.compile(r"(https?|s3|gs|hf|ftp|az|abfs|hdfs)://\S+")
_DEVICE = re.compile(r"(cuda|xpu):\d+")


class CallKey(State):
    """`arguments` are by name, and `owner` is the name of the one that is the method's `self`."""

    def __init__(
        self, function: Decorated, arguments: dict[str, Any], owner: str | None, files: Files
    ) -> None:
        super().__init__(function, is_lenient=function.version is not None)
        self._files = files
        self._words.append(_FORMAT)
        with self.whole():
            self.add_function(function)
            for name, value in arguments.items():
                self._words.append((name,))
                if name == owner:
                    self.add_owner(function, value)
                else:
                    self.add_argument(name, value)
        texts = {word for word in self._words if type(word) is str} | self._texts
        texts = {text for text in texts if 0 < len(text) < LONGEST_PATH}
        self._add_files(sorted(texts))
        self._add_surroundings(texts)
        self.name = self.digest().hex()

    def has_changed_since(self, earlier: "CallKey") -> str | None:
        """Says what has."""
        statuses, known = self._files.statuses, earlier._files.statuses
        if changed := [path for path, _ in statuses.items() ^ known.items()]:
            return f"the file {min(changed)!r}"
        return None if self.name == earlier.name else "an argument, a global or an attribute that it uses"

    def _add_files(self, texts: list[str]) -> None:
        reads = any(map(_is_reader, self.names))
        goes_down = _goes_down(self.names)
        folders = []
        for text in texts:
            path = os.path.expanduser(text) if text.startswith("~/") else text.removeprefix("file://")
            if not _exists(path):
                if "://" in text and text not in self.constants and _URL.fullmatch(text):
                    self.refuse(f"it may read {text[:80]!r}, whose content can change")
                continue
            with contextlib.suppress(OSError):
                mode = os.stat(path).st_mode
                if stat.S_ISREG(mode):
                    self._words.append((text, self._files.digest_of_file(path)))
                # A word such as "data" or "." is seldom meant as a folder by code that reads none.
                elif stat.S_ISDIR(mode) and (
                    text in self.paths or (text.strip("./") and (reads or goes_down or "/" in text))
                ):
                    folders.append(path)
        for folder in folders:
            self._add_folder(folder, texts)
        if any(map(_is_reader, self.unvouched)):
            patterns = {text for text in texts if text not in self.constants and _PATTERN.match(text)}
            self._check_made_names(self.unvouched, self.pieces | patterns, bool(folders))

    def _add_folder(self, folder: str, texts: list[str]) -> None:
        if (digests := self._files.digests_of_folder(folder)) is None:
            self.refuse(f"it may read the folder {folder!r}, which has more than {MOST_FILES} files")
            paths = (os.path.join(folder, text) for text in texts if text[0] != "/")
            digests = [(path, self._files.digest_of_file(path)) for path in paths if os.path.isfile(path)]
        self._words.append((folder, digests))

    def _check_made_names(self, names: set[str], pieces: set[str], has_folder: bool) -> None:
        has_endings = any(FILE_ENDING.fullmatch(text) and not os.path.isfile(text) for text in pieces)
        goes_aside = not names.isdisjoint(_GOING_ASIDE) or (has_endings and "replace" in names)
        if goes_aside or ((_goes_down(names) or has_endings) and not has_folder):
            raise NotKeyable("it reads a file whose name it makes, instead of being given its path")

    def refuse(self, reason: str) -> None:
        """For what is found only at the end, when it is no longer known which function has led to it."""
        if not self.is_vouched_for or any(map(_is_reader, self.unvouched)):
            raise NotKeyable(reason)

    def _add_surroundings(self, texts: Iterable[str]) -> None:
        self._words += [_versions(), _accelerators.modes()]
        if not self.names.isdisjoint(("environ", "getenv")):
            self._words.append([(text, os.environ[text]) for text in sorted(texts) if _is_variable(text)])
        if "filename" in self.names or "format" in self.names:
            self._words.append(
                [(vars(image).get("filename"), image.format) for image, _ in self.pixels.values()]
            )
        # A result on the current device is given back on the reader's, which is wrong if it was named.
        named = sorted({match[1] for text in texts if ":" in text and (match := _DEVICE.fullmatch(text))})
        self._words.append([_accelerators.current_index(kind) for kind in named])
        # What was computed under no_grad() must not answer a call whose result would have a gradient.
        may_hide_model = self.is_vouched_for and not self.has_model
        torch = sys.modules.get("torch")
        if torch and (self.requires_grad or may_hide_model) and not torch.is_grad_enabled():
            self._words.append(("no gradients",))


@functools.lru_cache(maxsize=8192)
def _is_reader(name: str) -> bool:
    return _READER.search(name) is not None


def _exists(path: str) -> bool:
    try:
        return os.access(path, os.F_OK)  # which takes half as long as a stat that fails
    except ValueError:  # no path has such characters
        return False


def _goes_down(names: set[str]) -> bool:
    return not names.isdisjoint(_GOING_DOWN) or names >= {"path", "join"}


def _is_variable(text: str) -> bool:
    return text.isidentifier() and text in os.environ


@functools.cache
def _versions() -> bytes:
    """Of the libraries that others compute with, which count even where the code does not name them."""
    found = []
    for name in _DISTRIBUTIONS:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            found.append(f"{name} {importlib.metadata.version(name)}")
    return " ".join(found).encode()
