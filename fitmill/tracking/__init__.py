"""MLflow: runs, curves, the model registry and serving."""

from fitmill.services.telemetry import turn_off_telemetry

turn_off_telemetry()
