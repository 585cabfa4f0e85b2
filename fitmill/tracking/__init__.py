"""MLflow: runs, curves, the model registry and serving."""

from fitmill.core.environment import turn_off_telemetry

turn_off_telemetry()
