"""Who may read what is made from a user's rows: nobody who may not read the rows' own file."""

import os
import stat
from collections.abc import Iterable
from enum import IntEnum
from pathlib import Path

from fitmill.storage.workspace import Workspace


class Readers(IntEnum):
    """By the permission bits that are withheld."""

    ANYONE = 0
    GROUP = 0o007
    OWNER = 0o077


def find_readers(workspace: Workspace, files: Iterable[Path]) -> Readers:
    """Those who may read all of the files. A folder that guards the workspace too makes no difference."""
    readers = Readers.ANYONE
    for file in (each.resolve() for each in files):
        way = [file, *(folder for folder in file.parents if not workspace.root.is_relative_to(folder))]
        for path in way:
            status = path.stat()
            permission = stat.S_IXOTH if path != file else stat.S_IROTH
            if not status.st_mode & permission:
                is_shared = status.st_mode & permission << 3 and status.st_gid == _new_files_group(workspace)
                readers = max(readers, Readers.GROUP if is_shared else Readers.OWNER)
    return readers


def usual_readers(workspace: Workspace) -> Readers:
    """For rows that have no file, such as a query's: the group only where it shares the workspace."""
    return Readers.GROUP if workspace.root.stat().st_mode & stat.S_IWGRP else Readers.OWNER


def _new_files_group(workspace: Workspace) -> int:
    folder = next(each for each in (workspace.steps, *workspace.steps.parents) if each.exists()).stat()
    return folder.st_gid if folder.st_mode & stat.S_ISGID else os.getegid()


def restrict(path: Path, readers: Readers) -> None:
    """A file, or a folder with all in it."""
    for each in (path, *path.rglob("*")) if readers else ():
        each.chmod(stat.S_IMODE(each.stat().st_mode) & ~readers)
