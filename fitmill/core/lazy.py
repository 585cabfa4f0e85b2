"""Imports that wait until they are needed, since most commands need few of the libraries."""

import sys
from collections.abc import Callable
from importlib import import_module
from pkgutil import resolve_name
from typing import Any, NamedTuple

from fitmill.core.environment import brief_spinning, temporary_variables


class Lazy(NamedTuple):
    """An import path."""

    path: str

    def load(self) -> Any:
        return resolve_name(self.path)


def lazy_exports(package: str, **modules: str) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """A package's `__getattr__` and `__dir__`, from the module within it that has each name."""

    def find(name: str) -> Any:
        if name not in modules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        with temporary_variables(brief_spinning()):
            return getattr(import_module(f"{package}.{modules[name]}"), name)

    return find, lambda: [*vars(sys.modules[package]), *modules]
