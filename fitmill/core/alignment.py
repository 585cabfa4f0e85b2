"""Arrays laid out for the kernels' vector instructions."""

import numpy as np

LANES = 16
"""The float32 values in one vector."""


def padded(width: int) -> int:
    """The width rounded up to whole vectors."""
    return max(1, -(-width // LANES)) * LANES


def aligned_zeros(*shape: int) -> np.ndarray:
    """float32 zeros that start on a cache line, so that no vector straddles two."""
    size = int(np.prod(shape))
    memory = np.zeros(size + LANES, np.float32)
    start = -memory.ctypes.data % 64 // 4
    return memory[start : start + size].reshape(shape)
