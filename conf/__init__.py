"""The default settings and the ready recipes, as TOML."""
