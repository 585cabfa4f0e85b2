"""What the pipelines share: raw tables, settings, splits, grids, metrics' directions and promotion."""
