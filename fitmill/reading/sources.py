"""From what a user names as the data, to its files: a file, a pattern or a folder, or several of them."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple, Self
from urllib.parse import unquote

from fitmill.core.errors import InputError

_NOT_DATA = re.compile(
    r"\.|~\$|_(success|(common_)?metadata|temporary|started_|committed_)"
    r"|((readme|licen[cs]e)(\.(md|rst|txt))?|thumbs\.db|desktop\.ini)$",
    re.IGNORECASE,
)
_TABLE_LOGS = {"_delta_log": "Delta", ".hoodie": "Hudi"}
_QUERY_OR_ADDRESS = re.compile(r"\s*select\s|\s*with\s.*\sas\b|\w[\w+]+:$", re.IGNORECASE)
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


class DataFile(NamedTuple):
    path: Path
    name: str
    """What messages call it: with its folders, where those tell it from the other files or hold values."""
    may_be_empty: bool = False
    """One of several may be a day on which nothing happened."""

    @classmethod
    def of(cls, path: Path) -> Self:
        return cls(path, path.name)

    @property
    def is_query(self) -> bool:
        return self.path.suffix.lower() == ".sql"

    @property
    def keys(self) -> dict[str, str | None]:
        """The columns that a partitioned table keeps in the names of its folders, such as `year=2026`."""
        pairs = (folder.partition("=") for folder in PurePosixPath(self.name).parent.parts)
        return {
            unquote(key): None if value == _NO_VALUE else unquote(value)
            for key, equals, value in pairs
            if key and equals
        }


def _is_misplaced(path: Path) -> bool:
    return any(_QUERY_OR_ADDRESS.match(part) for part in path.parts)


def require_file(path: Path) -> None:
    if path.is_dir():
        raise InputError(f"{path} is a folder, and this takes one file.")
    if path.is_file():
        return
    if _is_misplaced(path):
        raise InputError(
            "That is a query or an address, not a file. Save the query as NAME.sql and name that file, with "
            "the database's address in the environment variable FITMILL_DATABASE_URL."
        )
    raise InputError(f"There is no file {path}.")


def is_pattern(path: Path) -> bool:
    return not path.exists() and bool(re.search(r"[*?[]", str(path.relative_to(_find_base(path)))))


def list_files(named: Iterable[Path]) -> list[DataFile]:
    """In the order named, and within a folder or a pattern by name, with `9` before `10`. Each comes once."""
    named = [path.expanduser() for path in named]
    if not named:
        raise InputError("Name at least one file.")
    paths = list({path.resolve(): path for each in named for path in _expand(each)}.values())
    base = os.path.commonpath([os.path.abspath(_find_base(each)) for each in named])  # noqa: PTH100
    names = [Path(os.path.relpath(path, base)) for path in paths]
    is_told_apart = len({path.name for path in paths}) == len(paths)
    return [
        DataFile(
            path,
            name.name if is_told_apart and "=" not in str(name.parent) else name.as_posix(),
            len(paths) > 1,
        )
        for path, name in zip(paths, names, strict=True)
    ]


def _find_base(path: Path) -> Path:
    """The innermost folder that is there."""
    return next(folder for folder in (path, *path.parents) if folder.is_dir() or folder == folder.parent)


def _expand(path: Path) -> list[Path]:
    if is_pattern(path) and not _is_misplaced(path):
        base = _find_base(path)
        found = _leave_asides(base.glob(str(path.relative_to(base))), base)
        paths, refusal = {file for match in found for file in _walk(match)}, f"No file matches {path}."
    elif path.is_dir():
        paths, refusal = set(_walk(path)), f"The folder {path} has no file of data."
    else:
        require_file(path)
        return [path]
    if not paths:
        raise InputError(refusal)
    return sorted(paths, key=_in_natural_order)


def _walk(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
        return
    for log, kind in _TABLE_LOGS.items():
        if (path / log).is_dir():
            raise InputError(
                f"{path} is a {kind} table, whose files hold deleted rows too. Export it as plain Parquet."
            )
    try:
        entries = list(path.iterdir())
    except PermissionError:
        raise InputError(f"You have no permission to read {path}.") from None
    for entry in _leave_asides(entries, path):
        yield from _walk(entry)


def _leave_asides(paths: Iterable[Path], base: Path) -> list[Path]:
    return [path for path in paths if not any(map(_NOT_DATA.match, path.relative_to(base).parts))]


def _in_natural_order(path: Path) -> list[str]:
    return [re.sub(r"\d+", lambda number: number[0].zfill(30), part) for part in path.parts]
