"""Stands in for SGLang's GPU kernels, which it imports also on a CPU. Calling one is an error."""

import importlib.machinery
import sys


class _Absent:
    def __init__(self, name):
        self.__name__ = name

    def __getattr__(self, name):
        return _member(self.__name__, name)

    def __call__(self, *arguments, **keywords):
        raise NotImplementedError(f"{self.__name__} needs a GPU")


def _member(owner, name):
    if name.startswith("__"):
        raise AttributeError(name)
    return _Absent(f"{owner}.{name}")


class _Submodules:
    def find_spec(self, name, path, target=None):
        if name.startswith("sgl_kernel."):
            return importlib.machinery.ModuleSpec(name, self, is_package=True)
        return None

    def create_module(self, spec):
        return None

    def exec_module(self, module):
        module.__getattr__ = lambda name: _member(module.__name__, name)


def __getattr__(name):
    return _member(__name__, name)


sys.meta_path.append(_Submodules())
