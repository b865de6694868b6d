"""What the plug-in borrows from vLLM: that it is there, is listed, and is missed when it is gone."""

import ast
import dataclasses
import inspect
import pkgutil
import sys
from pathlib import Path

import pytest
from vllm.multimodal.media import MEDIA_CONNECTOR_REGISTRY, MediaConnector
from vllm.v1.engine.input_processor import InputProcessor

import shmtensor.vllm
from shmtensor._serving.borrowed import Borrowed, exists
from shmtensor.vllm import _handles, _private

PARTS = {name: part for name, part in vars(_private).items() if isinstance(part, Borrowed)}
PACKAGE = Path(shmtensor.__file__).parent


@pytest.mark.parametrize("part", PARTS)
def test_this_release_has_them(part):
    assert dataclasses.replace(PARTS[part]).missing == []


@pytest.mark.parametrize("part", PARTS)
def test_each_is_missed_with_one_warning(part, warnings):
    for name in PARTS[part].names:
        module, _, path = name.partition("(")[0].partition(":")
        inside, _, attribute = path.rpartition(".")
        owner = pkgutil.resolve_name(f"{module}:{inside}")
        with pytest.MonkeyPatch.context() as patch:
            if inside:  # a class without it, and without the methods that would set it
                patch.setattr(sys.modules[module], inside, type(inside, (), {}))
            elif module == "vllm.envs":
                patch.delitem(owner.environment_variables, attribute)
                patch.delitem(vars(owner), attribute, raising=False)
            else:
                patch.delattr(owner, attribute)
            anew = dataclasses.replace(PARTS[part])
            assert not anew.is_there and not anew.is_there
        assert name in warnings.pop() and warnings == []


class Parent:
    def __init__(self):
        self._set, _ = 1, self._only_read

    def _method(self, first, second):
        pass


class Child(Parent):
    _declared: int


def test_attributes_of_instances_and_parameters_count():
    assert all(exists(f"{__name__}:Child.{name}") for name in ["_set", "_declared", "_method(first, second)"])
    for name in ["_only_read", "_method(second, first)", "_method(third)", "_set(first)"]:
        assert not exists(f"{__name__}:Child.{name}")
    assert not exists("no_such_module:Child._set") and not exists(f"{__name__}:Other._set")


def test_no_other_file_touches_one():
    """A private attribute is ours only if its own file sets or defines it."""
    listed = " ".join(name for part in PARTS.values() for name in part.names)
    for path in PACKAGE.glob("vllm/*.py"):
        nodes = list(ast.walk(ast.parse(path.read_text())))
        attributes = [node for node in nodes if isinstance(node, ast.Attribute)]
        ours = {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
        stored = [node for node in attributes if isinstance(node.ctx, ast.Store)]
        ours |= {node.attr for node in stored if ast.unparse(node.value) in ("self", "cls")}
        private = {node.attr for node in attributes if node.attr[0] == "_" and not node.attr.endswith("__")}
        borrowed = {name for name in private - ours if "shmtensor" not in name}
        if path.name == "_private.py":
            borrowed = {name for name in borrowed if f".{name}" not in listed and f":{name}" not in listed}
        assert not borrowed, path.name


def test_without_one_of_the_front_ends_names_none_is_hooked(monkeypatch, warnings):
    monkeypatch.delattr("vllm.v1.engine.output_processor.RequestState.make_request_output")
    monkeypatch.setattr(_private, "HANDLES", dataclasses.replace(_private.HANDLES))
    before = inspect.getattr_static(InputProcessor, "process_inputs")
    _handles.hook.__wrapped__()
    assert inspect.getattr_static(InputProcessor, "process_inputs") is before and len(warnings) == 1


def test_without_a_module_the_variable_gives_vllms_own_connector(monkeypatch, warnings):
    monkeypatch.setenv("VLLM_MEDIA_CONNECTOR", "shmtensor")
    monkeypatch.setattr(MEDIA_CONNECTOR_REGISTRY, "name2class", {})
    monkeypatch.setitem(sys.modules, "shmtensor.vllm.media", None)  # whose import then fails
    monkeypatch.delattr(shmtensor.vllm, "media", raising=False)
    shmtensor.vllm.register()
    assert type(MEDIA_CONNECTOR_REGISTRY.load("shmtensor")) is MediaConnector and len(warnings) == 1
