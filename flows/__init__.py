"""Prefect flows. They only wire tasks."""

from fitmill.core.environment import turn_off_telemetry

turn_off_telemetry()
