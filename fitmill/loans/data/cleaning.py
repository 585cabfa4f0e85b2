"""From loan files' cells to labelled features, with an account of every row."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from fitmill.core.audit import RowAudit
from fitmill.core.errors import InputError
from fitmill.core.raw import RawTable
from fitmill.loans.boosting.parameters import Task
from fitmill.loans.data.columns import Choice, Schema, choose_columns
from fitmill.loans.data.features import require_columns
from fitmill.loans.data.filtering import filter_loans, read_partition
from fitmill.loans.data.labels import Target, find_target
from fitmill.loans.settings import ColumnSettings, LabelSettings


@dataclass(frozen=True)
class Loans:
    features: pd.DataFrame
    metadata: pd.DataFrame
    """Never features. `sifting.Piece` names the columns."""

    def __len__(self) -> int:
        return len(self.metadata)

    @property
    def labels(self) -> np.ndarray:
        return self.metadata["label"].to_numpy()

    def select(self, rows: np.ndarray) -> "Loans":
        return (
            self
            if rows.all()
            else Loans(*(table[rows].reset_index(drop=True) for table in (self.features, self.metadata)))
        )


class Cleaned(NamedTuple):
    loans: Loans
    audit: RowAudit
    choice: Choice
    target: Target


def clean(
    files: Sequence[RawTable],
    task: Task,
    label: LabelSettings,
    columns: ColumnSettings,
    max_rejected: float,
    test: RawTable | None = None,
) -> Cleaned:
    """The loans of whole files, followed by those of a test file."""
    choice = choose_columns(files, label, columns)
    target, every = find_target(files, choice.label_column, task, label), [*files, *([test] if test else [])]
    features, pieces = zip(
        *(read_partition(raw, choice.schema, target, label, max_rejected) for raw in every), strict=True
    )
    metadata, audit = filter_loans(
        [[piece] for piece in pieces], target, label, has_test=bool(test), trusts_ids=bool(columns.id)
    )
    loans = Loans(gather(features.__getitem__, metadata, features[0]), metadata)
    if test:
        require_test_columns(test, loans, choice.schema)
    return Cleaned(loans, audit, choice, target)


def gather(
    features_of: Callable[[int], pd.DataFrame], metadata: pd.DataFrame, like: pd.DataFrame
) -> pd.DataFrame:
    """The features of the rows that `metadata` names, from their pieces. `like` gives the columns' types."""
    taken = []
    for piece, rows in metadata.groupby("partition")["row"]:
        features = features_of(piece)
        taken.append(features if len(rows) == len(features) else features.iloc[rows.to_numpy()])

    def join(name: str) -> pd.Categorical | np.ndarray:
        columns = [features[name] for features in taken or [like[:0]]]
        if like[name].dtype == "category":
            as_text = [
                column.cat.rename_categories(column.cat.categories.astype("str")) for column in columns
            ]
            return pd.api.types.union_categoricals(as_text)
        return np.concatenate(columns) if len(columns) > 1 else columns[0].to_numpy()

    return pd.DataFrame({name: join(name) for name in like}, pd.RangeIndex(len(metadata)), copy=False)


def require_test_columns(test: RawTable, loans: Loans, schema: Schema) -> None:
    require_columns(test, [item for item in schema.features if loans.features[item.name].notna().any()], [])


def require_trainable(cleaned: Cleaned, source: str) -> None:
    loans, audit, _, target = cleaned
    if not audit.kept:
        advice = " It can still be scored." if target.is_status else ""
        raise InputError(f"{source} has no loan to train on: {audit.explain_dropped()}.{advice}")
    if np.ptp(loans.labels[~loans.metadata["given_test"]]) == 0:
        raise InputError(
            f"{source}: all {audit.kept:,} usable loans have the same "
            f"{target.column}{audit.mention_dropped()}. "
            "With one class there is nothing to learn."
        )


def explain_columns(cleaned: Cleaned) -> pd.DataFrame:
    """For each column and each made feature: whether it is used, and why."""
    rows = []
    kinds = {
        "duration": "a number of months or years",
        "grade": "an ordered grade",
        "history": "months before the issue date",
    }
    for feature in cleaned.choice.schema.features:
        column = cleaned.loans.features[feature.name]
        flaw = describe_flaw(column) if len(column) else None
        use = (
            " / ".join(feature.columns)
            if feature.kind == "ratio"
            else kinds.get(feature.kind, f"a {feature.kind}")
        )
        rows.append((feature.name, not flaw, flaw or use))
    rows += [(name, False, reason) for name, reason in cleaned.choice.left_out.items()]
    return pd.DataFrame(rows, columns=["column", "used", "why"])


def describe_flaw(column: pd.Series) -> str | None:
    """Why a feature has nothing to tell, if so."""
    is_category, blanks = column.dtype == "category", column.isna().to_numpy()
    if blanks.any() or not len(column):
        return "empty" if blanks.all() else None
    return (
        None if np.ptp((column.cat.codes if is_category else column).to_numpy()) else "one value throughout"
    )
