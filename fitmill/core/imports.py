"""What a Python file does and imports, found without running it."""

import ast
import hashlib
from collections.abc import Iterable, Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import resolve_name

_BLOCKS = ("body", "orelse", "finalbody", "handlers", "cases")


def find_module(name: str, folders: Sequence[str]) -> ModuleSpec | None:
    """As an import would find it in these folders, but without importing its parents."""
    spec = None
    for part in name.split("."):
        if not (spec := PathFinder.find_spec(part, list(folders))):
            return None
        folders = list(spec.submodule_search_locations or ())
    return spec


def parse_code(source: str) -> ast.Module:
    """Without docstrings, which change nothing that the code does."""
    tree = ast.parse(source)
    for statement in [tree, *walk_statements([tree])]:
        if body := getattr(statement, "body", None):
            body[:] = [
                each
                for each in body
                if not (isinstance(each, ast.Expr) and isinstance(each.value, ast.Constant))
            ]
    return tree


def digest_statements(statements: Iterable[ast.AST]) -> str:
    """The same whatever the comments and the layout."""
    return hashlib.sha256(
        "".join(ast.dump(each, annotate_fields=False) for each in statements).encode()
    ).hexdigest()


def walk_statements(statements: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """These statements and all within them. Unlike `ast.walk`, it does not enter expressions."""
    for statement in statements:
        yield statement
        for block in _BLOCKS:
            yield from walk_statements(getattr(statement, block, ()))


def list_imports(statements: Iterable[ast.AST], package: str) -> Iterator[tuple[str, str]]:
    """Each name that the statements import, with its dotted path: a module, or something in one."""
    for statement in walk_statements(statements):
        if isinstance(statement, ast.Import):
            for alias in statement.names:
                yield alias.asname or alias.name.partition(".")[0], alias.name
        elif isinstance(statement, ast.ImportFrom):
            module = resolve_name("." * statement.level + (statement.module or ""), package)
            for alias in statement.names:
                yield alias.asname or alias.name, f"{module}.{alias.name}"
