"""Default models for loans: tables in and out, with no files or services."""
