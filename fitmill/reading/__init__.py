"""A user's file or table in, a raw table out."""
