"""All that fitmill uses of MLflow beyond its public interface. tests/test_internals.py guards it."""

from importlib import import_module
from typing import Any


def latest_schema_revision() -> str:
    """Asked first, since a client would migrate some older databases in place, with no backup."""
    from mlflow.store.db.utils import _get_latest_schema_revision

    return str(_get_latest_schema_revision())


def create_database(uri: str, artifact_root: str, tags: dict[str, str]) -> None:
    """With tags on the default experiment. A client would put its artifacts under the current folder."""
    from mlflow.entities import ExperimentTag
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    store = SqlAlchemyStore(uri, artifact_root)
    for key, value in tags.items():
        store.set_experiment_tag("0", ExperimentTag(key, value))
    store.engine.dispose()


def server_variables(uri: str, artifact_root: str) -> dict[str, str]:
    """What `mlflow server` would tell `server_app`."""
    from mlflow.server import constants

    return {
        constants.BACKEND_STORE_URI_ENV_VAR: uri,
        constants.REGISTRY_STORE_URI_ENV_VAR: uri,
        constants.ARTIFACT_ROOT_ENV_VAR: artifact_root,
    }


def server_app() -> Any:
    """The UI as an ASGI application, so that a guard can stand before it."""
    from mlflow.server.fastapi_app import app

    return app


def keep_whole_requests(loader_module: str) -> None:
    """MLflow drops, with only a line in its log, the columns and parameters that a signature lacks.

    It has no setting for that, so its check is wrapped: fitmill's models get them, and refuse them by name.
    """
    import pandas as pd
    from mlflow import MlflowException

    pyfunc: Any = import_module("mlflow.pyfunc")
    validate = pyfunc._validate_prediction_input
    if validate.__module__ == __name__:
        return

    def validate_whole(
        data: Any, params: Any, input_schema: Any, params_schema: Any, flavor: Any = None
    ) -> Any:
        if flavor != loader_module:
            return validate(data, params, input_schema, params_schema, flavor)
        if not isinstance(params or {}, dict):
            raise MlflowException.invalid_parameter_value('params must be an object, such as {"n": 5}.')
        checked, _ = validate(data, None, input_schema, None, flavor)
        if input_schema is not None:
            given = pd.DataFrame(data) if isinstance(data, list) else data
            checked = checked.assign(
                **{str(name): None for name in getattr(given, "keys", tuple)() if name not in checked}
            )
        return checked, params

    pyfunc._validate_prediction_input = validate_whole
