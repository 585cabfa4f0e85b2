"""A running sum of matrices `P Q'`, kept at a bounded rank."""

import numpy as np

from fitmill.core.parallel import map_threads

PENDING = 2
"""How many terms wait before they are merged."""


class ProductAverage:
    """Hundreds of draws side by side would have a rank of thousands, nearly all of it sampling noise."""

    def __init__(self, rank: int) -> None:
        self._rank = rank
        self._terms: list[tuple[np.ndarray, np.ndarray]] = []

    def add(self, left: np.ndarray, right: np.ndarray, weight: float) -> None:
        scale = np.float32(np.sqrt(weight))
        self._terms.append((left * scale, right * scale))
        if len(self._terms) > PENDING:
            self._terms = [self.sides()]

    def sides(self) -> tuple[np.ndarray, np.ndarray]:
        """The truncated SVD of the sum, with the singular values shared evenly between the sides."""

        def join(side: int) -> tuple[np.ndarray, np.ndarray]:
            joined = np.hstack([term[side] for term in self._terms])
            return joined, (joined.T @ joined).astype(np.float64)

        (left, left_gram), (right, right_gram) = map_threads(join, [0, 1])
        jitter = (1e-6 * np.trace(right_gram) + 1e-30) * np.eye(len(right_gram))
        root = np.linalg.cholesky(right_gram + jitter)
        squares, directions = np.linalg.eigh(root.T @ left_gram @ root)
        squares, directions = squares[::-1][: self._rank], directions[:, ::-1][:, : self._rank]
        balance = np.maximum(squares, 1e-12 * squares[0] + 1e-30) ** 0.25
        maps = root @ directions / balance, np.linalg.solve(root.T, directions) * balance
        new_left, new_right = map_threads(
            lambda pair: pair[0] @ pair[1].astype(np.float32), [(left, maps[0]), (right, maps[1])]
        )
        return new_left, new_right
