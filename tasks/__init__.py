"""Prefect tasks: read, call the logic, write, log."""
