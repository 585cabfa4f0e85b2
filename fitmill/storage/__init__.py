"""Files: the workspace, users' tables, step outputs and saved models."""
