"""Prefect and MLflow report usage to their makers unless told not to."""

import os

QUIET = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
}


def turn_off_telemetry() -> None:
    """Call before either is imported. What the user has set stands."""
    for name, value in QUIET.items():
        os.environ.setdefault(name, value)
