"""Exact SHAP contributions of shallow trees, from tables.

A leaf's part in a loan's contributions depends only on which of the conditions on its path the loan meets.
With few conditions, every pattern's parts are worked out once, and a loan only looks them up. This gives
what XGBoost's `pred_contribs` gives, many times faster on many loans.
"""

import json
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import xgboost

from fitmill.core.kernels.compiling import compiled
from fitmill.core.parallel import batches, map_threads

MOST_PARTS = 2**26
"""In all tables together."""
BLOCK_ROWS = 512


class Tables(NamedTuple):
    """Of the leaves whose paths have one number of distinct columns: by leaf, and then by those columns."""

    columns: np.ndarray
    bounds: np.ndarray
    """(leaves, depth, 3): the lowest value that passes, the first above that fails, 1 if a blank passes."""
    parts: np.ndarray
    """(leaves, depth, patterns)."""


Leaf = tuple[float, dict[int, tuple[float, float, bool, float]]]
"""Its value, and by column: its bounds, whether a blank passes, and the share that passed."""


def _leaves(tree: dict[str, Any]) -> Iterator[Leaf]:
    waiting: list[tuple[int, dict]] = [(0, {})]
    while waiting:
        node, path = waiting.pop()
        left, right = tree["left_children"][node], tree["right_children"][node]
        value = tree["split_conditions"][node]
        if left < 0:
            yield value, path
            continue
        column, blanks_left = tree["split_indices"][node], bool(tree["default_left"][node])
        low, high, blank, share = path.get(column, (-np.inf, np.inf, True, 1.0))
        for child, bounds in (
            (left, (low, min(high, value), blank and blanks_left)),
            (right, (max(low, value), high, blank and not blanks_left)),
        ):
            passed = share * tree["sum_hessian"][child] / tree["sum_hessian"][node]
            waiting.append((child, path | {column: (*bounds, passed)}))


def build_tables(booster: xgboost.Booster) -> list[Tables]:
    """No tables for a booster that is not a plain sum of shallow trees with one output."""
    learner = json.loads(booster.save_raw("json"))["learner"]
    model = learner["gradient_booster"]
    if (
        model["name"] != "gbtree"
        or "weight_drop" in model
        or int(learner["learner_model_param"]["num_class"])
    ):
        return []
    leaves = [leaf for tree in model["model"]["trees"] for leaf in _leaves(tree) if leaf[1]]
    if sum(len(path) << len(path) for _, path in leaves) > MOST_PARTS:
        return []
    depths = sorted({len(path) for _, path in leaves})
    return [_tabulate([leaf for leaf in leaves if len(leaf[1]) == depth], depth) for depth in depths]


def _tabulate(leaves: list[Leaf], depth: int) -> Tables:
    columns = np.array([list(path) for _, path in leaves], np.int32)
    conditions = np.array([list(path.values()) for _, path in leaves])
    shares, meets = conditions[:, :, 3, None], (np.arange(2**depth) >> np.arange(depth)[:, None]) & 1
    weights = [1 / (depth * math.comb(depth - 1, size)) for size in range(depth)]
    parts = np.empty((len(leaves), depth, 2**depth), np.float32)
    for own in range(depth):
        # The sums over coalitions of each size are the coefficients of the product of (share + meets x).
        sums = [np.array([value for value, _ in leaves])[:, None]]
        for other in set(range(depth)) - {own}:
            sums = [
                without * shares[:, other] + within * meets[other]
                for without, within in zip([*sums, 0], [0, *sums], strict=True)
            ]
        parts[:, own] = (meets[own] - shares[:, own]) * sum(
            weight * total for weight, total in zip(weights, sums, strict=True)
        )
    return Tables(columns, conditions[:, :, :3].astype(np.float32), parts)


@compiled
def _look_up(
    values: np.ndarray, tables: Tables, groups: np.ndarray, patterns: np.ndarray, sums: np.ndarray
) -> None:
    """`values` and `sums` have a row per column or group and a column per loan. `patterns` is scratch."""
    leaves, depth = tables.columns.shape
    for leaf in range(leaves):
        for loan in range(len(patterns)):
            patterns[loan] = 0
        for at in range(depth):
            column, bit = values[tables.columns[leaf, at]], np.uint32(1 << at)
            low, high = tables.bounds[leaf, at, 0], tables.bounds[leaf, at, 1]
            blank = tables.bounds[leaf, at, 2] > 0
            for loan in range(len(patterns)):
                value = column[loan]
                patterns[loan] |= (
                    bit if ((value >= low) & (value < high)) | (blank & (value != value)) else np.uint32(0)
                )
        for at in range(depth):
            total, parts = sums[groups[tables.columns[leaf, at]]], tables.parts[leaf, at]
            for loan in range(len(patterns)):
                total[loan] += parts[patterns[loan]]


def contribute(tables: list[Tables], matrix: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """(loans, groups): the contributions of the matrix's columns, summed by each one's group."""

    def work(rows: slice) -> np.ndarray:
        values = np.ascontiguousarray(matrix[rows].T)
        sums = np.zeros((groups.max() + 1, values.shape[1]), np.float32)
        for table in tables:
            _look_up(values, table, groups, np.empty(values.shape[1], np.uint32), sums)
        return sums.T

    return np.concatenate(map_threads(work, batches(len(matrix), BLOCK_ROWS)))
