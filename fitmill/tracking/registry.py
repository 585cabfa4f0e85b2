"""Log a model, and register it."""

import json
import tempfile
import warnings
from collections.abc import Mapping
from datetime import UTC, datetime
from importlib.metadata import version as installed_version
from pathlib import Path
from typing import Any, Literal

import mlflow.pyfunc
from mlflow import MlflowException
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema
from mlflow.types.schema import AnyType

from fitmill.core.pipelines import find_pipeline
from fitmill.storage.models import REGISTRATION, Model
from fitmill.storage.workspace import Workspace
from fitmill.tracking import tags
from fitmill.tracking.database import connect
from fitmill.tracking.runs import TrackedRun, as_markdown
from fitmill.tracking.versions import MODEL_FILES, Version

_LIBRARIES = ("mlflow", "filelock", "joblib", "numpy", "pandas", "pyarrow", "pydantic", "threadpoolctl")


def _signature(model: Model) -> ModelSignature | Literal[False]:
    if not model.request_columns():
        return False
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
    return ModelSignature(Schema(columns), params=ParamSchema(parameters))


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
    listed = {
        "run_id": run.run_id,
        "artifact_path": "model",
        "utc_time_created": f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S.%f}",
        "flavors": {"python_function": {}},
    }
    run.log(run_tags={tags.LOGGED_MODELS: json.dumps([listed])})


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


def stamp_model(run: TrackedRun, version: Version) -> None:
    """Tell the run's logged model which version it is, since MLflow's server does not."""
    run.client.log_text(run.run_id, version.reference, f"{MODEL_FILES}/{REGISTRATION}")


def record_verdict(workspace: Workspace, version: Version, sentence: str) -> None:
    client = connect(workspace)
    client.set_model_version_tag(version.name, str(version.number), tags.VERDICT, sentence)
    client.update_model_version(version.name, str(version.number), as_markdown(sentence))
