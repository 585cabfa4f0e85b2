"""Compiled loops. Python allocates, the kernels fill, and each thread writes only its own rows."""
