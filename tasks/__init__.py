"""Prefect tasks: read, call the logic, write, log."""

from fitmill.services.telemetry import turn_off_telemetry

turn_off_telemetry()
