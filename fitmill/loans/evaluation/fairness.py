"""How a model treats the groups of each protected column."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from fitmill.core.raw import RawTable
from fitmill.loans.data.features import read_category
from fitmill.loans.data.loans import Loans
from fitmill.loans.data.names import find_protected_trait
from fitmill.loans.evaluation.groups import FEWEST_LOANS, TOO_FEW, measure_groups, read_outcomes

FOUR_FIFTHS = 0.8
FLAGGED = "under four fifths"
MOST_GROUPS = 12
BLANK, OTHERS = "(blank)", "(others)"
_AGES = {"under 25": -np.inf, "25 to 34": 25, "35 to 44": 35, "45 to 61": 45, "62 and over": 62}
_ADULT_YEARS = (16, 110)


def read_groups(
    loans: Loans, partitions: Sequence[Callable[[], RawTable]], named: Sequence[str] = ()
) -> dict[str, pd.Categorical]:
    """Each loan's group in each protected column, whether the model leaves it out or is allowed to use it.

    `partitions` are the raw ones, and `named` is `columns.protected`.
    """
    schema = loans.schema
    used = (feature.name for feature in schema.features if feature.columns == [feature.name])
    names = list(dict.fromkeys([*schema.protected, *filter(find_protected_trait, used), *named]))
    if not names or not len(loans):
        return {}
    parts = []
    for number, rows in loans.metadata.groupby("partition")["row"]:
        raw = partitions[number]().take(rows.to_numpy())
        found = {name: raw.text(column) for name in names if (column := raw.find([name]))}
        parts.append(pd.DataFrame(found, pd.RangeIndex(len(raw))))
    texts = pd.concat(parts, ignore_index=True).astype("str")
    raw = replace(raw, table=pa.Table.from_pandas(texts, preserve_index=False), lines=np.arange(len(texts)))
    return {name: _find_groups(raw, name) for name in texts}


def _find_groups(raw: RawTable, name: str) -> pd.Categorical:
    groups = read_category(raw, name)
    if len(groups.categories) > MOST_GROUPS:
        groups = _bin_values(raw, name, groups)
    else:
        groups = groups.reorder_categories(sorted(groups.categories))
    return groups.add_categories([each for each in [BLANK] if each not in groups.categories]).fillna(BLANK)


def _bin_values(raw: RawTable, name: str, levels: pd.Categorical) -> pd.Categorical:
    """Ages go in bands, birth dates in decades, other numbers in fifths, and rare words together."""
    (numbers, others), trait = raw.numbers(name), find_protected_trait(name)
    if others.mean() < 0.2:
        for days in (1, 365.25) if trait in ("age", "birth date") else ():
            years = np.abs(numbers) / days
            is_year_of_birth = 1900 <= np.nanmedian(numbers) <= 2100
            if _ADULT_YEARS[0] <= np.nanmedian(years) <= _ADULT_YEARS[1] and not is_year_of_birth:
                return pd.cut(years, [*_AGES.values(), np.inf], right=False, labels=list(_AGES))
        fifths = pd.qcut(numbers, 5, duplicates="drop")
        ends = pd.Series(numbers).groupby(fifths, observed=False).agg(["min", "max"])
        return fifths.rename_categories([f"{low:g} to {high:g}" for low, high in ends.to_numpy()])
    if trait == "birth date":
        dates = replace(raw, day_first=bool(raw.day_first)).dates(name)[0]  # Either order gives the decade.
        if not np.isnat(dates).all():
            decades = pd.Categorical(pd.DatetimeIndex(dates).year // 10 * 10)
            return decades.rename_categories(lambda decade: f"born in the {decade:.0f}s")
    common = sorted(levels.value_counts().nlargest(MOST_GROUPS).index)
    texts = pd.Series(levels, dtype="str")
    return pd.Categorical(texts.where(texts.isin(common) | texts.isna(), OTHERS), [*common, OTHERS])


def measure_fairness(
    groups: dict[str, pd.Categorical], probabilities: np.ndarray, metadata: pd.DataFrame, cutoff: float
) -> pd.DataFrame:
    """A row per column and group. A ratio is to the most approved of the groups that are large enough."""
    (_, weights), tables = read_outcomes(metadata), []
    for column, own in groups.items():
        table = measure_groups("group", own, probabilities, metadata, "binary")
        approved, all_loans = (
            np.bincount(own.codes, each) for each in (weights * (probabilities <= cutoff), weights)
        )
        rates = pd.Series(approved[all_loans > 0] / all_loans[all_loans > 0])
        is_large = table["loans"] >= FEWEST_LOANS
        ratios = rates / (rates[is_large].max() or np.nan)
        approval = np.select([~is_large, ratios < FOUR_FIFTHS], [TOO_FEW, FLAGGED], "no flag")
        tables.append(
            table.assign(
                cutoff=cutoff, column=column, approval_rate=rates, approval_ratio=ratios, approval=approval
            )
        )
    order = [
        "column",
        "group",
        "loans",
        "cutoff",
        "approval_rate",
        "approval_ratio",
        "approval",
        "mean_probability",
        "bad_rate",
        "probabilities",
        "auc",
    ]
    return pd.concat(tables, ignore_index=True)[order] if tables else pd.DataFrame()
