"""Prefect tasks: read, call the logic, write."""

import os

from fitmill.core.environment import quiet_variables

os.environ.update(quiet_variables())  # For a worker's process, which no session has prepared.
