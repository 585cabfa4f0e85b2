"""Prefect tasks: read, call the logic, write, log."""

from fitmill.core.environment import turn_off_telemetry

turn_off_telemetry()
