"""Register a model, and change the champion."""

import json
import re
import tempfile
import warnings
from collections.abc import Mapping
from importlib.metadata import version as installed_version
from pathlib import Path
from typing import Any, Literal

import mlflow.pyfunc
from mlflow import MlflowException
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema
from mlflow.types.schema import AnyType

from fitmill.core.errors import InputError
from fitmill.core.pipelines import find_pipeline
from fitmill.storage.models import Model
from fitmill.storage.workspace import Workspace
from fitmill.tracking import tags
from fitmill.tracking.database import connect
from fitmill.tracking.runs import TrackedRun
from fitmill.tracking.versions import CHAMPION, Version, find_champion, list_versions

_LIBRARIES = ("mlflow", "filelock", "numpy", "pandas", "pyarrow", "pydantic", "threadpoolctl")


def _signature(model: Model) -> ModelSignature | Literal[False]:
    columns: list[Any] = [
        ColSpec("string" if is_text else AnyType(), name, required=False)
        for name, is_text in model.request_columns().items()
    ]
    parameters = [
        ParamSpec(name, "string", default, (-1,))
        if isinstance(default, list)
        else ParamSpec(name, "long", default)
        for name, default in model.request_parameters().items()
    ]
    return ModelSignature(Schema(columns), params=ParamSchema(parameters)) if columns else False


def log_model(run: TrackedRun, folder: Path) -> None:
    """As a pyfunc of our own, which carries fitmill's code, since no index has it."""
    model = Model.read(folder)
    versions = {
        name: installed_version(name) for name in (*_LIBRARIES, *find_pipeline(model.pipeline).libraries)
    }
    # It warns of a missing input example, which would put users' rows into the model.
    with tempfile.TemporaryDirectory(prefix="fitmill-") as scratch, warnings.catch_warnings(action="ignore"):
        mlflow.pyfunc.save_model(
            str(Path(scratch) / "model"),
            loader_module="fitmill.tracking.serving",
            data_path=str(folder),
            code_paths=[str(Path(__file__).parents[1])],
            pip_requirements=[
                f"{name}=={version}" for name, version in (versions | model.requirements()).items()
            ],
            signature=_signature(model),
            uv_project_path=scratch,  # Or MLflow copies in the project files of the user's folder.
        )
        run.log_files(Path(scratch) / "model", "model")


def add_version(run: TrackedRun, name: str, version_tags: Mapping[str, str]) -> Version:
    client = run.client
    try:
        client.create_registered_model(name, {tags.OURS: "true"})
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":
            raise
    source = f"{client.get_run(run.run_id).info.artifact_uri}/model"
    made = client.create_model_version(name, source, run.run_id, dict(version_tags))
    return Version(
        name, int(made.version), run.run_id, source, made.creation_timestamp / 1000, [], dict(version_tags)
    )


def record_verdict(workspace: Workspace, version: Version, sentence: str) -> None:
    client = connect(workspace)
    client.set_model_version_tag(version.name, str(version.number), tags.VERDICT, sentence)
    client.update_model_version(version.name, str(version.number), as_markdown(sentence))


def as_markdown(text: str) -> str:
    """Text that MLflow's descriptions show as it is."""
    return re.sub(r"[\\`*_\[\]<>&!#|]", lambda found: f"&#{ord(found[0])};", text)


def _champions(workspace: Workspace, name: str) -> list[int]:
    """Past champions and the present one, even if it was set in MLflow's UI."""
    past = json.loads(connect(workspace).get_registered_model(name).tags.get(tags.CHAMPIONS, "[]"))
    present = find_champion(list_versions(workspace), name)
    return [*past, present.number] if present and past[-1:] != [present.number] else list(past)


def _crown(workspace: Workspace, name: str, champions: list[int]) -> None:
    client = connect(workspace)
    client.set_registered_model_alias(name, CHAMPION, str(champions[-1]))
    client.set_registered_model_tag(name, tags.CHAMPIONS, json.dumps(champions[-500:]))


def promote(workspace: Workspace, version: Version) -> None:
    if version.is_leaky:
        raise InputError(
            f"{version} is leaky: it reads columns known only after a loan is issued, so it can never be the "
            "champion."
        )
    champions = _champions(workspace, version.name)
    _crown(
        workspace,
        version.name,
        champions if champions[-1:] == [version.number] else [*champions, version.number],
    )


def roll_back(workspace: Workspace, name: str) -> Version:
    """Make the champion before the present one the champion again."""
    versions = {version.number: version for version in list_versions(workspace) if version.name == name}
    if not versions:
        names = sorted({version.name for version in list_versions(workspace)})
        raise InputError(
            f"There is no model named {name!r}. "
            f"{'There are: ' + ', '.join(names) + '.' if names else 'None is trained yet.'}"
        )
    earlier = [
        number
        for number in _champions(workspace, name)[:-1]
        if number in versions and not versions[number].is_leaky
    ]
    if not earlier:
        raise InputError(f"{name} has had no earlier champion to go back to.")
    _crown(workspace, name, earlier)
    return versions[earlier[-1]]
