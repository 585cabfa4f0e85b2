"""A user's own code, named by import path.

A plugin holds the text of the user's modules, and always runs that text. So a step runs the very code that
its key names, even in a notebook that imported an earlier state of it; a Dask worker needs no copy; and a
saved model keeps its answers when the user's files change.
"""

import ast
import hashlib
import importlib
import importlib.metadata
import importlib.util
import itertools
import re
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from functools import cache, reduce
from importlib.machinery import ModuleSpec
from pathlib import Path, PurePosixPath
from types import ModuleType
from typing import Any, Self

from fitmill.core.errors import InputError
from fitmill.core.imports import digest_statements, find_module, list_imports, parse_code, walk_statements
from fitmill.core.settings import PipelineSettings, Settings

_IMPORTING = threading.RLock()


def is_import_path(name: str) -> bool:
    """`package.module.Name` or `package.module:Name`."""
    return bool(re.fullmatch(r"[^\W\d]\w*(\.[^\W\d]\w*)*[.:][^\W\d]\w*", name))


class Plugin(Settings):
    path: str
    sources: dict[str, str]
    """The text of the user's modules, by their file's path under the folder that they are imported from."""
    requirements: dict[str, str]
    """The version of each installed distribution that those import."""
    builds: str = ""
    """A digest of those distributions' files, which tells two builds of one version apart."""

    @classmethod
    def find(cls, path: str, folder: Path) -> Self:
        """The code as it is now, in `folder` or else wherever Python would import it from."""
        module = _split(path)[0]
        if module == "__main__":
            raise InputError(
                f"{path} is defined in the running script or notebook, where no later run or server could "
                "find it. Move it to a module, such as my_models.py."
            )
        importlib.invalidate_caches()
        folders = [str(folder), *sys.path]
        if not _locate(module, folders):
            raise InputError(f"{path}: there is no module {module} in {folder} or on Python's path.")
        sources, installed = _collect(module, folders)
        by_package = importlib.metadata.packages_distributions() if installed else {}
        names = sorted({name for package in installed for name in by_package.get(package, ())})
        records = "".join(importlib.metadata.distribution(name).read_text("RECORD") or "" for name in names)
        return cls(
            path=path,
            sources=dict(sorted(sources.items())),
            requirements={name: importlib.metadata.version(name) for name in names},
            builds=hashlib.sha256(records.encode()).hexdigest(),
        )

    def digest(self) -> str:
        """Of what the code does, and not of its comments."""
        return digest_statements([ast.Constant(self.builds), *map(parse_code, self.sources.values())])

    def load(self, path: str | None = None) -> Any:
        """What the plugin's path names, or another path into the same code."""
        module, name = _split(path or self.path)
        try:
            own = _import_sources(tuple(self.sources.items()), _split(self.path)[0])
            return reduce(getattr, name.split("."), own.get(module) or importlib.import_module(module))
        except Exception as error:
            raise InputError(
                f"{path or self.path} cannot be imported: {type(error).__name__}: {error}"
            ) from error


def find_plugins(settings: PipelineSettings, folder: Path) -> dict[str, Plugin]:
    """The code that the settings name, once it is known to be what they take it for."""
    plugins = {path: Plugin.find(path, folder) for path in settings.import_paths()}
    settings.check_plugins({path: plugin.load() for path, plugin in plugins.items()})
    return plugins


def _split(path: str) -> tuple[str, str]:
    module, _, name = path.rpartition(":" if ":" in path else ".")
    return module, name


def _locate(module: str, folders: Sequence[str]) -> ModuleSpec | None:
    if spec := find_module(module, folders):
        return spec
    top = module.partition(".")[0]
    if not find_module(top, folders) and (spec := importlib.util.find_spec(top)) and spec.has_location:
        origin = Path(str(spec.origin))  # An editable install is not on the path.
        return find_module(module, [str(origin.parents[bool(spec.submodule_search_locations)])])
    return None


def _collect(module: str, folders: Sequence[str]) -> tuple[dict[str, str], set[str]]:
    """The user's files that importing a module would run, and the installed packages that those import."""
    sources: dict[str, str] = {}
    installed, met, waiting = set[str](), set[str](), [module]
    imported_late: dict[str, str] = {}
    while waiting:
        for name in itertools.accumulate(waiting.pop().split("."), "{}.{}".format):
            top = name.partition(".")[0]
            if name in met or top in (*installed, "fitmill") or top in sys.stdlib_module_names:
                continue
            met.add(name)
            if not (spec := _locate(name, folders)):
                break
            place = Path(spec.origin or next(iter(spec.submodule_search_locations or ())))
            if {"site-packages", "dist-packages"} & set(place.parts):
                installed.add(top)
                continue
            is_package = spec.submodule_search_locations is not None
            file = name.replace(".", "/") + ("/__init__.py" if is_package else ".py")
            try:
                sources[file] = importlib.util.decode_source(place.read_bytes()) if spec.origin else ""
                tree, package = parse_code(sources[file]), name if is_package else name.rpartition(".")[0]
                waiting += [path for _, path in list_imports([tree], package)]
            except SyntaxError as error:
                raise InputError(f"{place}:{error.lineno} cannot be read as Python: {error.msg}.") from None
            except (ValueError, ImportError) as error:
                raise InputError(f"{place} cannot be read as Python: {error}") from None
            imported_late |= dict.fromkeys(_late_imports(tree, package), file)
    for path, file in imported_late.items():
        if path.partition(".")[0] in map(_top_module, sources):
            raise InputError(
                f"{file} imports {path} inside a function, where a saved model's own copy of it would not be "
                "used. Move the import to the top of the file."
            )
    return sources, installed


def _late_imports(tree: ast.Module, package: str) -> Iterator[str]:
    functions = (each for each in walk_statements([tree]) if isinstance(each, ast.FunctionDef))
    return (path for _, path in list_imports(functions, package))


def _top_module(file: str) -> str:
    return PurePosixPath(file).parts[0].removesuffix(".py")


@cache
def _scratch() -> tempfile.TemporaryDirectory:
    """Real files, for tracebacks and numba, that last as long as the process."""
    return tempfile.TemporaryDirectory(prefix="fitmill-")


@cache
def _import_sources(sources: tuple[tuple[str, str], ...], module: str) -> dict[str, ModuleType]:
    """The modules that these texts make. Those of the same names that the program has stay as they are."""
    tops = {_top_module(file) for file, _ in sources}

    def take_out() -> dict[str, ModuleType]:
        return {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] in tops}

    with _IMPORTING:
        folder = tempfile.mkdtemp(dir=_scratch().name)
        for file, text in sources:
            (Path(folder) / file).parent.mkdir(parents=True, exist_ok=True)
            (Path(folder) / file).write_text(text, encoding="utf-8")
        programs = take_out()
        sys.path.insert(0, folder)
        try:
            importlib.import_module(module)
        finally:
            sys.path.remove(folder)
            own = take_out()
            sys.modules.update(programs)
    return own
