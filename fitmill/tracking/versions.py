"""Which registered models there are, and which one a user means."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any
from urllib.parse import urlparse
from urllib.request import url2pathname

from fitmill.core.errors import InputError, name_some
from fitmill.storage.models import Model, Twin
from fitmill.storage.workspace import Workspace
from fitmill.tracking import tags
from fitmill.tracking.database import connect, exists, team_uri
from fitmill.tracking.sqlite import read_versions

CHAMPION = "champion"
MODEL_FILES = "model/data/model"
"""Where in a run's artifacts the files of its model are."""
TWIN_FILES = "evaluated"


@dataclass(frozen=True)
class Version:
    name: str
    number: int
    run_id: str
    source: str
    created: float
    aliases: list[str]
    tags: dict[str, str]

    def __str__(self) -> str:
        return f"{self.name} version {self.number}"

    @property
    def reference(self) -> str:
        return f"{self.name}/{self.number}"

    @property
    def is_leaky(self) -> bool:
        return self.tags.get(tags.LEAKY) == "true"

    @property
    def run_ids(self) -> list[str]:
        """The run that made it, and the later ones that arrived at the same model."""
        return [
            self.run_id,
            *(key.removeprefix(tags.REPEATED_BY) for key in self.tags if key.startswith(tags.REPEATED_BY)),
        ]

    @property
    def local_artifacts(self) -> Path | None:
        location = urlparse(self.source.removesuffix("/model"))
        return Path(url2pathname(location.path)) if location.scheme in ("", "file") else None

    @property
    def has_files(self) -> bool:
        return self.local_artifacts is None or (self.local_artifacts / MODEL_FILES).is_dir()


def list_versions(workspace: Workspace) -> list[Version]:
    """fitmill's own, oldest first."""
    if not exists(workspace):
        return []
    versions = (
        _ask_client(workspace)
        if team_uri(workspace)
        else (Version(**each) for each in read_versions(workspace))
    )
    return sorted(
        (version for version in versions if tags.PIPELINE in version.tags),
        key=lambda version: (version.created, version.number),
    )


def _ask_client(workspace: Workspace) -> Iterator[Version]:
    client = connect(workspace)
    for model in client.search_registered_models(f"tags.`{tags.OURS}` = 'true'", max_results=1000):
        for found in (
            client.search_model_versions(f"name = '{model.name}'")
            if re.fullmatch(r"[\w.-]+", model.name)
            else ()
        ):
            aliases = [alias for alias, number in model.aliases.items() if str(number) == str(found.version)]
            yield Version(
                found.name,
                int(found.version),
                found.run_id or "",
                found.source or "",
                found.creation_timestamp / 1000,
                aliases,
                found.tags,
            )


def find_champion(versions: list[Version], name: str) -> Version | None:
    return next(
        (version for version in versions if version.name == name and CHAMPION in version.aliases), None
    )


def find_by_run(versions: list[Version], start: str) -> Version | None:
    """The latest version of the one run whose id starts with these six or more characters."""
    found = {
        run_id: version for version in versions for run_id in version.run_ids if run_id.startswith(start)
    }
    return found.popitem()[1] if len(start) >= 6 and len(found) == 1 else None


def resolve(workspace: Workspace, pipeline: str, name: str, reference: str | None) -> Version:
    """A run id or its start, a version, an alias, `NAME`, `NAME/3` or `NAME@alias`.

    By default the champion.
    """
    versions = [version for version in list_versions(workspace) if version.tags[tags.PIPELINE] == pipeline]
    names, wanted = list(dict.fromkeys(version.name for version in versions)), reference or CHAMPION
    if not versions:
        raise InputError(
            f"{workspace.root} has no {pipeline} model yet. Train one with `fitmill {pipeline} train FILE`."
        )
    if by_run := find_by_run(versions, wanted):
        return by_run
    given, *rest = re.split("[@/]", wanted, maxsplit=1)
    if given in names:
        name, wanted = given, rest[0] if rest else CHAMPION
    elif name == pipeline and name not in names and len(names) == 1:
        name = names[0]
    own = [version for version in versions if version.name == name]
    if not own:
        raise InputError(f"There is no model named {name}. Choose one with --model: {name_some(names)}.")
    if found := _pick(own, wanted, "--model {}"):
        return found
    raise InputError(
        f"--model {reference} is no run, version or alias of {name}, whose latest version is "
        f"{own[-1].number}."
    )


def find_named(workspace: Workspace, reference: str, usage: str = 'load("{name}/{{}}")') -> Version:
    """Of any pipeline: a run id or its start, `NAME`, `NAME/3` or `NAME@alias`.

    `usage` shows how to ask for a number.
    """
    versions = list_versions(workspace)
    name, *rest = re.split("[@/]", reference, maxsplit=1)
    if own := [version for version in versions if version.name == name]:
        if found := _pick(own, rest[0] if rest else CHAMPION, usage.format(name=name)):
            return found
        raise InputError(
            f"{name} has no version or alias {rest[0]!r}. Its latest version is {own[-1].number}."
        )
    if found := find_by_run(versions, reference):
        return found
    names = dict.fromkeys(version.name for version in versions)
    known = f"Its models are {name_some(names, 12)}." if names else "It has no model yet."
    raise InputError(
        f"{reference!r} is not a saved model's folder, nor a model or a run of {workspace.root}. {known}"
    )


def _pick(own: list[Version], wanted: str, usage: str) -> Version | None:
    """Among one name's versions. `usage` shows how to ask for a number."""
    for version in own:
        if wanted in (str(version.number), f"v{version.number}", *version.aliases):
            return version
    latest = own[-1]
    if wanted == CHAMPION:
        promote = (
            "" if latest.is_leaky else f", or make it the champion with `fitmill promote {latest.run_id[:8]}`"
        )
        verdict = latest.tags.get(tags.VERDICT, "")
        raise InputError(
            f"{latest.name} has no champion. {verdict} Use it with {usage.format(latest.number)}{promote}."
        )
    return latest if wanted == "latest" else None


def load_version(workspace: Workspace, version: Version) -> Any:
    with artifact_folder(workspace, version, MODEL_FILES) as folder:
        return replace(Model.read(folder), registered_as=version.reference)


@contextmanager
def load_twin(workspace: Workspace, version: Version) -> Iterator[Twin]:
    """The model as it was tested."""
    from fitmill.storage.results import read_field

    with artifact_folder(workspace, version, TWIN_FILES) as folder:
        yield Twin(*(read_field(folder, Twin, field.name) for field in fields(Twin)))


@contextmanager
def artifact_folder(workspace: Workspace, version: Version, path: str) -> Iterator[Path]:
    """A folder of the artifacts of a version's run: where it lies, or else downloaded for the block."""
    if version.local_artifacts:
        folder = version.local_artifacts / path
        if not folder.is_dir():
            raise InputError(
                f"The files of {version} are missing from {folder}. Restore them, or train again."
            )
        yield folder
    else:
        with tempfile.TemporaryDirectory(prefix="fitmill-") as scratch:
            yield Path(connect(workspace).download_artifacts(version.run_id, path, scratch))
