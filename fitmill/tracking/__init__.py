"""MLflow: runs, curves, the model registry and serving."""
