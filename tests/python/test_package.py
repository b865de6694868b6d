"""The package's shape: its imports, and the async classes' likeness to the sync ones."""

import ast
import graphlib
import inspect
import re

import pytest

import shmtensor
from support.paths import ROOT

PACKAGE = ROOT / "python" / "shmtensor"


def file_of(path):
    return next((file for file in (path.with_suffix(".py"), path / "__init__.py") if file.is_file()), None)


def imported_by(source):
    """The package's files that it imports anywhere: in functions and for type checkers too."""
    for node in ast.walk(ast.parse(source.read_text())):
        if isinstance(node, ast.Import):
            assert not any(name.name.split(".")[0] == "shmtensor" for name in node.names), source
        elif isinstance(node, ast.ImportFrom) and node.level == 0:
            assert node.module.split(".")[0] != "shmtensor", source
        elif isinstance(node, ast.ImportFrom):
            folder = source.parents[node.level - 1]
            names = [node.module] if node.module else [name.name for name in node.names]
            yield from filter(None, (file_of(folder / name.replace(".", "/")) for name in names))


def test_no_modules_import_each_other():
    imports = {source: set(imported_by(source)) for source in PACKAGE.rglob("*.py")}
    assert PACKAGE / "_queues.py" in imports[PACKAGE / "_client.py"]
    graphlib.TopologicalSorter(imports).prepare()  # raises CycleError


def test_the_native_module_names_no_module_of_the_package():
    sources = list((ROOT / "python" / "native").glob("*.[ch]pp"))
    assert sources
    assert [source.name for source in sources if re.search(r'"shmtensor\.\w', source.read_text())] == []


@pytest.mark.parametrize("name", ["Client", "Queue", "Draft", "Stream", "Follower"])
def test_async_methods_have_the_parameters_of_the_sync_ones(name):
    sync, awaited = getattr(shmtensor, name), getattr(shmtensor, f"Async{name}")
    methods = [method for method in vars(sync) if not method.startswith("_")]
    assert methods
    for method in methods + ["__init__"] * (name == "Client"):
        expected, found = (inspect.signature(getattr(kind, method)).parameters for kind in (sync, awaited))
        assert list(found.values()) == list(expected.values()), method
