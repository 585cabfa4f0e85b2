"""The workspace, the step store and saved models."""
