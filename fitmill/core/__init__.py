"""What the pipelines share: raw tables, settings, splits, grids, metrics' directions and promotion."""

PIPELINES = ("ratings", "events", "loans")
"""Each has `fitmill.NAME.pipeline` and `fitmill.cli.NAME`."""
