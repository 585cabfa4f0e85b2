"""The model that a name stands for, kept up to date while requests go on."""

import time

from fitmill.core.errors import InputError, name_some
from fitmill.core.privacy import shareable
from fitmill.reports.progress import say
from fitmill.storage.models import Model
from fitmill.storage.workspace import Workspace
from fitmill.tracking.versions import Version, find_named, list_versions, load_version

POLL_SECONDS = 1


class CurrentModel:
    """A request reads `model` once, so it gets all of its answer from one version."""

    def __init__(self, workspace: Workspace, reference: str | None) -> None:
        self._workspace = workspace
        self._reference = reference or _find_only_name(workspace)
        self.version = self._find()
        self.model = self._load(self.version)

    def _find(self) -> Version:
        return find_named(self._workspace, self._reference, "--model {name}/{{}}")

    def _load(self, version: Version) -> Model:
        model: Model = load_version(self._workspace, version)
        model.warm_up()
        return model

    def follow(self) -> None:
        """For ever. A version that cannot be loaded leaves the present one serving."""
        last_complaint = ""
        while True:
            time.sleep(POLL_SECONDS)
            try:
                if (version := self._find()).reference != self.version.reference:
                    self.model, self.version = self._load(version), version
                    say(f"Now serving {version}.")
                last_complaint = ""
            except Exception as error:
                if (complaint := shareable(error)) != last_complaint:
                    say(f"{self.version} goes on serving: {(last_complaint := complaint)}")


def _find_only_name(workspace: Workspace) -> str:
    names = list(dict.fromkeys(version.name for version in list_versions(workspace)))
    if not names:
        raise InputError(f"{workspace.root} has no model yet. Train one with `fitmill PIPELINE train FILE`.")
    if len(names) > 1:
        raise InputError(f"Choose a model with --model: {name_some(names, 12)}.")
    return names[0]
