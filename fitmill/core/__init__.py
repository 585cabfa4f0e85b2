"""What the logic of both pipelines stands on: cells, settings, splits and comparisons."""
