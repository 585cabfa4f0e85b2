"""The environment variables that Prefect and MLflow read, and a first look at their servers."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from fitmill.core.errors import ServiceError
from fitmill.core.privacy import bare_address

NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
}
"""Both report usage to their makers unless told not to before they are imported."""
POOL_VARIABLE = "MLFLOW_SQLALCHEMYSTORE_POOLCLASS"
_NO_MLFLOW_CHATTER = {
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
}


def quiet_variables() -> dict[str, str]:
    """Those of them that the user has not set otherwise."""
    variables = NO_TELEMETRY | _NO_MLFLOW_CHATTER
    return {name: value for name, value in variables.items() if name not in os.environ} | brief_spinning()


def brief_spinning() -> dict[str, str]:
    """OpenMP reads it as XGBoost is imported. By default a waiting thread spins for milliseconds, which on a
    busy machine keeps the one that it waits for off the processor."""
    return {} if {"GOMP_SPINCOUNT", "OMP_WAIT_POLICY"} & set(os.environ) else {"GOMP_SPINCOUNT": "1000"}


@contextmanager
def temporary_variables(variables: Mapping[str, str]) -> Iterator[None]:
    earlier = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in earlier.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


def require_reachable(url: str, service: str, variable: str) -> None:
    """Both clients retry for minutes, so ask once first. Any answer will do, even a refusal."""
    import httpx

    address = bare_address(url).rstrip("/")  # The connection is not verified.
    try:
        httpx.get(f"{address}/health", timeout=5, verify=False)
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise ServiceError(
            f"The {service} server at {address} cannot be reached: {error}. Start it, or unset "
            f"{variable} to use the workspace's own."
        ) from None
