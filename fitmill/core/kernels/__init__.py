"""The compiled loops that several pipelines share."""
