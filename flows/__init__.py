"""Prefect flows. They only wire tasks."""

from fitmill.services.telemetry import turn_off_telemetry

turn_off_telemetry()
