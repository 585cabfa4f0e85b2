"""The store of step outputs. A step is reused while its inputs, its settings and its code are unchanged."""

import contextlib
import os
import re
import shutil
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, fields, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, cast

from fitmill.core.errors import InputError, name_some
from fitmill.core.parallel import map_threads
from fitmill.reading.sources import DataFile, require_file
from fitmill.storage.access import Readers, restrict, usual_readers
from fitmill.storage.files import digest_file, digest_value, read_json, write_json
from fitmill.storage.workspace import Workspace

if TYPE_CHECKING:
    import pyarrow


MANIFEST = "step.json"
TABLES = "tables"
_HASHING = threading.Lock()


@dataclass(frozen=True)
class Source:
    """A user's file as it was when a run began."""

    file: DataFile
    digest: str
    stamp: tuple[int, int]
    """Its size and the time of its last change."""

    @classmethod
    def of(cls, file: DataFile) -> Source:
        require_file(file.path)
        with _HASHING:
            return cls(file, _digest_at(file.path, stamp := _stamp(file.path)), stamp)

    @property
    def path(self) -> Path:
        return self.file.path

    @property
    def name(self) -> str:
        return self.file.name

    def has_changed(self) -> bool:
        return _stamp(self.path) != self.stamp and digest_file(self.path) != self.digest


def digest_sources(sources: Sequence[Source]) -> str:
    """That of one file is its own."""
    digests = [source.digest for source in sources]
    return digests[0] if len(digests) == 1 else digest_value(digests)


def hash_ahead(files: Sequence[DataFile]) -> None:
    """Start on the files' digests in the background, for `Source.of` to find."""

    def work() -> None:
        with contextlib.suppress(OSError, InputError):  # The run meets the same fault, and reports it.
            for file in files:
                Source.of(file)

    threading.Thread(target=work, daemon=True).start()


@cache
def _digest_at(path: Path, stamp: tuple[int, int]) -> str:
    return digest_file(path)


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_ctime_ns


@dataclass(frozen=True)
class Step[Result]:
    """A small reference to a step's folder, which is what tasks hand to each other."""

    name: str
    kind: type[Result]
    folder: Path
    digest: str
    """Of the folder's content."""
    state: Literal["ran", "reused"]
    why: str
    seconds: float
    work_seconds: float
    """How long the step took when it last ran."""

    @property
    def result(self) -> Result:
        """A field is read from disk each time that it is asked for, so a step holds only what it uses."""
        return cast(Result, _Fields(self.folder, self.kind))

    def read(self) -> Result:
        """The whole result at once."""
        return self.kind(
            **{field.name: getattr(self.result, field.name) for field in fields(cast(Any, self.kind))}
        )

    def summary(self) -> dict[str, Any]:
        place = "/".join(self.folder.parts[-2:])
        return {
            "name": self.name,
            "state": self.state,
            "seconds": round(self.seconds, 3),
            "why": self.why,
            "folder": place,
        }


class _Fields:
    def __init__(self, folder: Path, kind: type) -> None:
        self._folder, self._kind = folder, kind

    def __getattr__(self, name: str) -> Any:
        from fitmill.storage.results import read_field  # Hashing ahead needs no pandas.

        return read_field(self._folder, self._kind, name)


@dataclass(frozen=True)
class StepKey:
    """All that a step's result depends on."""

    name: str
    inputs: list[str]
    """The digests of other steps and of users' files."""
    settings: dict[str, Any]
    code: str


def run_step[Result](
    workspace: Workspace,
    shelf: str,
    key: StepKey,
    kind: type[Result],
    produce: Callable[[Path], Result],
    *,
    force: bool = False,
    readers: Readers = Readers.ANYONE,
) -> Step[Result]:
    """Reuse the step's folder if it is whole. Else store what `produce` gives, and publish it by a rename.

    `produce` is told the draft folder, for files that other processes write.
    """
    from fitmill.storage.results import write_fields

    began = time.perf_counter()
    if readers:  # So that no user of a shared workspace meets another's closed folder.
        whose = os.getuid() if readers == Readers.OWNER else "group"
        key = replace(key, settings=key.settings | {"who may read it": whose})
    folder = workspace.steps / shelf / digest_value(asdict(key))[:24]
    state: Literal["ran", "reused"]
    with workspace.lock(f"step-{folder.name}"):
        if not force and (manifest := _check(folder)):
            state, why = "reused", "nothing has changed"
        else:
            state, why = "ran", "asked for with --from" if force else _explain(folder, key)
            draft = folder.with_suffix(".draft")
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir(parents=True)
            restrict(draft, readers)
            try:
                write_fields(draft, kind, produce(draft))
                manifest = asdict(key) | {
                    "files": _digest_files(draft),
                    "seconds": time.perf_counter() - began,
                }
                write_json(draft / MANIFEST, manifest)
                restrict(draft, readers)
                shutil.rmtree(folder, ignore_errors=True)
                draft.rename(folder)
            finally:
                shutil.rmtree(draft, ignore_errors=True)
    return Step(
        name=key.name,
        kind=kind,
        folder=folder,
        digest=digest_value(manifest["files"]),
        state=state,
        why=why,
        seconds=time.perf_counter() - began,
        work_seconds=manifest["seconds"],
    )


def store_table(workspace: Workspace, table: pyarrow.Table, name: str) -> Path:
    """A Python caller's table as a file among the steps, where a rerun finds it and `clean` can free it."""
    from fitmill.storage.tables import write_table

    shelf = workspace.steps / TABLES
    shelf.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=shelf) as scratch:
        draft = Path(scratch) / name
        write_table(draft, table)
        restrict(draft, usual_readers(workspace))
        target = shelf / digest_file(draft)[:24] / name
        target.parent.mkdir(exist_ok=True)
        draft.replace(target)
    return target


def list_step_folders(workspace: Workspace) -> Iterator[Path]:
    """Only what fitmill made, which it names by a digest."""
    folders = workspace.steps.glob("*/*")
    return (each for each in folders if each.is_dir() and re.fullmatch(r"[0-9a-f]{24}(\.draft)?", each.name))


def _digest_files(folder: Path) -> dict[str, str]:
    files = (path for path in sorted(folder.rglob("*")) if path.is_file() and path.name != MANIFEST)
    return dict(
        map_threads(lambda path: (path.relative_to(folder).as_posix(), digest_file(path)), list(files))
    )


def _read_manifest(folder: Path) -> dict[str, Any] | None:
    try:
        return dict(read_json(folder / MANIFEST))
    except OSError, ValueError:
        return None


def _check(folder: Path) -> dict[str, Any] | None:
    """The manifest, if every file that it lists is as it was written."""
    manifest = _read_manifest(folder)
    if manifest and all(
        (folder / name).is_file() and digest_file(folder / name) == digest
        for name, digest in manifest["files"].items()
    ):
        return manifest
    return None


def _explain(folder: Path, key: StepKey) -> str:
    """Why a step must run, from how it differs from the latest one of its name."""
    if folder.exists():
        return "its output was damaged"
    siblings = sorted(
        folder.parent.glob("*/" + MANIFEST), key=lambda path: path.stat().st_mtime, reverse=True
    )
    manifests = (_read_manifest(path.parent) for path in siblings[:200])
    last = next((manifest for manifest in manifests if manifest and manifest["name"] == key.name), None)
    if not last:
        return "it has no result yet"
    old, new, reasons = last["settings"], key.settings, []
    if last["inputs"] != key.inputs:
        reasons.append("its input changed")
    if changed := [setting for setting in old | new if old.get(setting) != new.get(setting)]:
        reasons.append(f"{name_some(changed, 3)} changed")
    if last["code"] != key.code:
        reasons.append("the code changed")
    return " and ".join(reasons)
