"""Digests of fitmill's own code: all of it, or the part that one step runs."""

import ast
import contextlib
import hashlib
import sys
import threading
from collections.abc import Callable, Iterable
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from fitmill.core.imports import digest_statements, find_module, list_imports, parse_code
from fitmill.storage.files import digest_file, digest_value, read_json, write_json
from fitmill.storage.workspace import Workspace

LIBRARIES = ("numpy", "pandas", "pyarrow", "numba", "scipy", "xgboost", "scikit-learn")
_PACKAGE = Path(__file__).resolve().parents[1]
_OUTLINING = threading.Lock()


class _Outline(NamedTuple):
    digest: str
    imports: list[str]
    """The dotted paths within fitmill that the code imports."""


@cache
def _library_versions() -> list[str]:
    return [version(name) for name in LIBRARIES]


@cache
def digest_package() -> str:
    """Of every source file and template, and of the numerical libraries' versions."""
    # In a checkout, tasks/ stands beside the package, behind a link that rglob does not follow.
    tasks = _PACKAGE / "tasks" if (_PACKAGE / "tasks").is_dir() else _PACKAGE.parent / "tasks"
    sources = (
        path
        for folder in (_PACKAGE, tasks)
        for path in folder.rglob("*")
        if path.suffix in (".py", ".html", ".csv")
    )
    return digest_value([sorted({digest_file(path) for path in sources}), _library_versions()])


def digest_step_code(function: Callable[..., Any], workspace: Workspace) -> str:
    """Of the function, of what it names in its own module, and of every module that those lead to.

    Comments, docstrings and layout do not count. The numerical libraries' versions do.
    """
    own = _outline_function(function.__module__, function.__name__)
    digests, waiting = dict[Path, str](), [*own.imports, "fitmill.storage.results"]
    with _OUTLINING:
        outlines = _Outlines.of(workspace)
        while waiting:
            if (path := _find_file(waiting.pop())) not in digests:
                outline = outlines.get(path)
                digests[path] = outline.digest
                waiting += outline.imports
        outlines.save()
    return digest_value([own.digest, sorted(digests.values()), _library_versions()])


@cache
def _find_file(dotted: str) -> Path:
    """The file of a module, or of the module that holds a name."""
    if module := sys.modules.get(dotted):
        return Path(str(module.__file__))
    spec = find_module(dotted.removeprefix("fitmill."), [str(_PACKAGE)])
    return Path(spec.origin) if spec and spec.origin else _find_file(dotted.rpartition(".")[0])


def _own_paths(paths: Iterable[str]) -> list[str]:
    return sorted({path for path in paths if path.startswith("fitmill.")})


@cache
def _parse_module(module: str) -> ast.Module:
    return parse_code(_find_file(module).read_text(encoding="utf-8"))


@cache
def _outline_function(module: str, name: str) -> _Outline:
    """Steps share a module, so each has only the statements that define the names it uses."""
    statements = _parse_module(module).body
    imported = dict(list_imports((each for each in statements if not hasattr(each, "name")), ""))
    defined: dict[str, ast.stmt] = {}
    for statement in statements:
        if isinstance(statement, ast.FunctionDef | ast.ClassDef):
            defined[statement.name] = statement
        elif isinstance(statement, ast.Assign):
            defined[ast.unparse(statement.targets[0])] = statement
    used, waiting = set[str](), [name]
    while waiting:
        if (current := waiting.pop()) in defined and current not in used:
            waiting += _global_names(defined[current])
        used.add(current)
    own = [defined[each] for each in sorted(used & set(defined))]
    paths = [*(imported[each] for each in used & set(imported)), *(path for _, path in list_imports(own, ""))]
    # The decorator decides whether the step runs, and not what it makes.
    return _Outline(
        digest_statements(own), _own_paths(path for path in paths if ".orchestration." not in path)
    )


def _global_names(statement: ast.stmt) -> set[str]:
    nodes = list(ast.walk(statement))
    names = {node.id for node in nodes if isinstance(node, ast.Name)}
    if not isinstance(statement, ast.FunctionDef):
        return names
    assigned = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    return names - assigned - {node.arg for node in nodes if isinstance(node, ast.arg)}


class _Outlines:
    """Parsing every module takes longer than most steps, so a workspace keeps the outlines by content."""

    def __init__(self, file: Path) -> None:
        self._file, self._is_saved = file, True
        self._by_path: dict[Path, _Outline] = {}
        self._by_content: dict[str, Any] = {}
        with contextlib.suppress(OSError, ValueError):
            self._by_content = read_json(file)

    @staticmethod
    @cache
    def of(workspace: Workspace) -> _Outlines:
        return _Outlines(workspace.state() / "outlines.json")

    def get(self, path: Path) -> _Outline:
        if path not in self._by_path:
            source = path.read_text(encoding="utf-8")
            content = hashlib.sha256((sys.version + source).encode()).hexdigest()
            if content not in self._by_content:
                tree = parse_code(source)
                imports = _own_paths(dotted for _, dotted in list_imports([tree], ""))
                self._by_content[content] = digest_statements([tree]), imports
                self._is_saved = False
            digest, imports = self._by_content[content]
            for template in filter(Path.exists, map(path.with_suffix, (".html", ".csv"))):
                digest += digest_file(template)
            self._by_path[path] = _Outline(digest, imports)
        return self._by_path[path]

    def save(self) -> None:
        if not self._is_saved:
            write_json(self._file, self._by_content)
            self._is_saved = True
