"""The store of step outputs. A step is reused while its inputs, its settings and the code are unchanged."""

import contextlib
import hashlib
import json
import shutil
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

import fitmill
from fitmill.core.errors import InputError, name_some
from fitmill.core.parallel import map_threads
from fitmill.core.settings import flatten
from fitmill.reading.unpacking import require_file
from fitmill.storage.files import read_json, write_json
from fitmill.storage.workspace import Workspace

MANIFEST = "step.json"
_HASHING = threading.Lock()
_LIBRARIES = ("numpy", "pandas", "pyarrow", "numba", "xgboost", "scikit-learn")


def digest_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest_value(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


@cache
def digest_code() -> str:
    """Of every source file and template of the package, and of the numerical libraries' versions."""
    package = Path(fitmill.__file__).resolve().parent
    # In a checkout, tasks/ stands beside the package, behind a link that rglob does not follow.
    tasks = package / "tasks" if (package / "tasks").is_dir() else package.parent / "tasks"
    sources = (
        path for folder in (package, tasks) for path in folder.rglob("*") if path.suffix in (".py", ".html")
    )
    return digest_value(
        [sorted({digest_file(path) for path in sources}), [version(name) for name in _LIBRARIES]]
    )


@dataclass(frozen=True)
class Source:
    """A user's file as it was when a run began."""

    path: Path
    digest: str
    stamp: tuple[int, int]
    """Its size and the time of its last change."""

    @classmethod
    def of(cls, path: Path) -> "Source":
        require_file(path)
        with _HASHING:
            return cls(path, _digest_at(path, stamp := _stamp(path)), stamp)

    def has_changed(self) -> bool:
        return _stamp(self.path) != self.stamp and digest_file(self.path) != self.digest


def hash_ahead(paths: Sequence[Path]) -> None:
    """Start on the files' digests in the background, for `Source.of` to find."""

    def work() -> None:
        with contextlib.suppress(OSError, InputError):  # The run meets the same fault, and reports it.
            for path in paths:
                Source.of(path)

    threading.Thread(target=work, daemon=True).start()


@cache
def _digest_at(path: Path, stamp: tuple[int, int]) -> str:
    return digest_file(path)


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_ctime_ns


@dataclass(frozen=True)
class Step:
    """A small reference to a step's folder, which is what tasks hand to each other."""

    name: str
    folder: Path
    digest: str
    """Of the folder's content."""
    state: Literal["ran", "reused"]
    why: str
    seconds: float
    work_seconds: float
    """How long the step took when it last ran."""

    def summary(self) -> dict[str, Any]:
        place = "/".join(self.folder.parts[-2:])
        return {
            "name": self.name,
            "state": self.state,
            "seconds": round(self.seconds, 3),
            "why": self.why,
            "folder": place,
        }


def run_step(
    workspace: Workspace,
    kind: str,
    name: str,
    inputs: list[str],
    settings: Mapping[str, Any],
    produce: Callable[[Path], None],
    *,
    force: bool = False,
) -> Step:
    """Reuse the step's folder if it is whole, or have `produce` fill a draft and publish that by a rename."""
    began = time.perf_counter()
    recipe = {"name": name, "inputs": inputs, "settings": flatten(settings), "code": digest_code()}
    folder = workspace.steps / kind / digest_value(recipe)[:24]
    with workspace.lock(f"step-{folder.name}"):
        manifest = None if force else _check(folder)
        state: Literal["ran", "reused"] = "reused" if manifest else "ran"
        why = (
            "nothing has changed"
            if manifest
            else "asked for with --from"
            if force
            else _explain(folder, recipe)
        )
        if not manifest:
            draft = folder.with_suffix(".draft")
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir(parents=True)
            try:
                produce(draft)
                manifest = recipe | {"files": _digest_files(draft), "seconds": time.perf_counter() - began}
                write_json(draft / MANIFEST, manifest)
                shutil.rmtree(folder, ignore_errors=True)
                draft.rename(folder)
            finally:
                shutil.rmtree(draft, ignore_errors=True)
    return Step(
        name,
        folder,
        digest_value(manifest["files"]),
        state,
        why,
        time.perf_counter() - began,
        manifest["seconds"],
    )


def list_step_folders(workspace: Workspace) -> Iterator[Path]:
    return (folder for folder in workspace.steps.glob("*/*") if folder.is_dir())


def _digest_files(folder: Path) -> dict[str, str]:
    files = (path for path in sorted(folder.rglob("*")) if path.is_file() and path.name != MANIFEST)
    return dict(
        map_threads(lambda path: (path.relative_to(folder).as_posix(), digest_file(path)), list(files))
    )


def _read_manifest(folder: Path) -> dict[str, Any] | None:
    try:
        return dict(read_json(folder / MANIFEST))
    except (OSError, ValueError):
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


def _explain(folder: Path, recipe: dict[str, Any]) -> str:
    """Why a step must run, from how it differs from the latest one of its name."""
    if folder.exists():
        return "its output was damaged"
    siblings = sorted(
        folder.parent.glob("*/" + MANIFEST), key=lambda path: path.stat().st_mtime, reverse=True
    )
    manifests = (_read_manifest(path.parent) for path in siblings[:200])
    last = next((manifest for manifest in manifests if manifest and manifest["name"] == recipe["name"]), None)
    if not last:
        return "it has no result yet"
    old, new = last["settings"], recipe["settings"]
    reasons = ["its input changed"] * (last["inputs"] != recipe["inputs"])
    if changed := [key for key in old | new if old.get(key) != new.get(key)]:
        reasons.append(f"{name_some(changed, 3)} changed")
    return " and ".join(reasons + ["the code changed"] * (last["code"] != recipe["code"]))
