"""Exact SHAP contributions of shallow trees, from tables.

A leaf's part in a loan's contributions depends only on which of the conditions on its path the loan meets.
With few conditions, every pattern's parts are worked out once, and a loan only looks them up. This gives
what XGBoost's `pred_contribs` gives, many times faster on many loans.
"""

import json
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numba
import numpy as np
import xgboost

from fitmill.core.parallel import batches, map_threads

DEEPEST = 6
BLOCK_ROWS = 512


class Tables(NamedTuple):
    """By leaf and then by the distinct columns on its path, padded with conditions that always hold."""

    columns: np.ndarray
    bounds: np.ndarray
    """(leaves, depth, 3): the lowest value that passes, the first above that fails, 1 if a blank passes."""
    parts: np.ndarray
    """(leaves, depth, patterns)."""
    depths: np.ndarray


def _leaves(tree: dict[str, Any]) -> Iterator[tuple[float, dict[int, tuple[float, float, bool, float]]]]:
    """Each leaf's value, and by column: its bounds, whether a blank passes, and the share that passed."""
    waiting: list[tuple[int, dict]] = [(0, {})]
    while waiting:
        node, path = waiting.pop()
        left, right, value = (
            tree["left_children"][node],
            tree["right_children"][node],
            tree["split_conditions"][node],
        )
        if left < 0:
            yield value, path
            continue
        column, blanks_left = tree["split_indices"][node], bool(tree["default_left"][node])
        low, high, blank, share = path.get(column, (-np.inf, np.inf, True, 1.0))
        for child, bounds in (
            (left, (low, min(high, value), blank and blanks_left)),
            (right, (max(low, value), high, blank and not blanks_left)),
        ):
            waiting.append(
                (
                    child,
                    path
                    | {column: (*bounds, share * tree["sum_hessian"][child] / tree["sum_hessian"][node])},
                )
            )


def build_tables(booster: xgboost.Booster) -> Tables | None:
    """None for a booster that is not a plain sum of shallow trees with one output."""
    learner = json.loads(booster.save_raw("json"))["learner"]
    model = learner["gradient_booster"]
    if (
        model["name"] != "gbtree"
        or "weight_drop" in model
        or int(learner["learner_model_param"]["num_class"])
    ):
        return None
    leaves = [leaf for tree in model["model"]["trees"] for leaf in _leaves(tree) if leaf[1]]
    depth = max((len(path) for _, path in leaves), default=0)
    if not 0 < depth <= DEEPEST:
        return None
    columns = np.array([[*path, *[0] * (depth - len(path))] for _, path in leaves], np.int32)
    conditions = np.array(
        [[*path.values(), *[(-np.inf, np.inf, True, 1.0)] * (depth - len(path))] for _, path in leaves]
    )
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
    return Tables(
        columns, conditions[:, :, :3].astype(np.float32), parts, np.array([len(path) for _, path in leaves])
    )


@numba.njit(cache=True, nogil=True)
def _look_up(
    values: np.ndarray, tables: Tables, groups: np.ndarray, patterns: np.ndarray, sums: np.ndarray
) -> None:
    """`values` and `sums` have a row per column or group and a column per loan. `patterns` is scratch."""
    for leaf in range(len(tables.depths)):
        depth = tables.depths[leaf]
        padding = np.uint32(tables.parts.shape[2] - (1 << depth))
        for loan in range(len(patterns)):
            patterns[loan] = padding
        for at in range(depth):
            column, bit = values[tables.columns[leaf, at]], np.uint32(1 << at)
            low, high, blank = (
                tables.bounds[leaf, at, 0],
                tables.bounds[leaf, at, 1],
                tables.bounds[leaf, at, 2] > 0,
            )
            for loan in range(len(patterns)):
                value = column[loan]
                patterns[loan] |= (
                    bit if ((value >= low) & (value < high)) | (blank & (value != value)) else np.uint32(0)
                )
        for at in range(depth):
            total, parts = sums[groups[tables.columns[leaf, at]]], tables.parts[leaf, at]
            for loan in range(len(patterns)):
                total[loan] += parts[patterns[loan]]


def contribute(tables: Tables, matrix: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """(loans, groups): the contributions of the matrix's columns, summed by each one's group."""

    def work(rows: slice) -> np.ndarray:
        values = np.ascontiguousarray(matrix[rows].T)
        sums = np.zeros((groups.max() + 1, values.shape[1]), np.float32)
        _look_up(values, tables, groups, np.empty(values.shape[1], np.uint32), sums)
        return sums.T

    return np.concatenate(map_threads(work, batches(len(matrix), BLOCK_ROWS)))
