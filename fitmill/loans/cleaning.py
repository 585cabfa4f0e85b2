"""From loan files' cells to labelled features, with an account of every row."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from fitmill.core.account import Account, Sieve, show_rows
from fitmill.core.cells import Cells
from fitmill.core.errors import InputError
from fitmill.core.split import hash_texts, mix
from fitmill.loans import lendingclub
from fitmill.loans.columns import Choice, Feature, Schema, choose_columns
from fitmill.loans.features import (
    build_features,
    read_duration,
    read_grade,
    read_months,
    read_number,
    require_columns,
)
from fitmill.loans.labels import Target, drop_immature, find_as_of, find_target, read_labels
from fitmill.loans.parameters import Task
from fitmill.loans.settings import ColumnSettings, LabelSettings


@dataclass(frozen=True)
class Loans:
    features: pd.DataFrame
    facts: pd.DataFrame
    """Never features: `label` and `identity`; where each came from (`file`, `row`, `given_test`); and for the
    split and the report `issued`, `term`, `amount` and `sub_grade`."""

    def __len__(self) -> int:
        return len(self.facts)

    @property
    def labels(self) -> np.ndarray:
        return self.facts["label"].to_numpy()

    def select(self, rows: np.ndarray) -> "Loans":
        return (
            self
            if rows.all()
            else Loans(*(table[rows].reset_index(drop=True) for table in (self.features, self.facts)))
        )


class Cleaned(NamedTuple):
    loans: Loans
    account: Account
    choice: Choice
    target: Target


class _File(NamedTuple):
    cells: Cells
    loans: Loans
    sieve: Sieve
    levels: pd.Categorical | None
    has_id: np.ndarray
    as_of: float


def clean(
    files: Sequence[Cells], task: Task, label: LabelSettings, columns: ColumnSettings, max_rejected: float
) -> Cleaned:
    choice = choose_columns(files, label, columns)
    target = find_target(files, choice.label_column, task, label)
    return Cleaned(*prepare(files, choice.schema, target, label, max_rejected), choice, target)


def prepare(
    files: Sequence[Cells], schema: Schema, target: Target, label: LabelSettings, max_rejected: float
) -> tuple[Loans, Account]:
    """The rows of these files that can train or judge a model with this schema."""
    read = [_read(cells, schema, target, label, max_rejected) for cells in files]
    for number, file in enumerate(read):
        file.loans.facts["file"] = np.int16(number)
    _drop_repeats(read)
    account = Account()
    for cells, loans, sieve, levels, _, as_of in read:
        if target.is_status and levels is not None:
            outside = np.append(levels.categories.str.startswith(lendingclub.OUTSIDE_POLICY), False)
            sieve.drop(outside[levels.codes] & np.isnan(loans.labels), "outside the credit policy")
            if label.matured_only:
                drop_immature(loans.facts, as_of, cells.source, sieve)
        for code in (
            [] if levels is None else np.unique(levels.codes[np.isnan(loans.labels) & (levels.codes >= 0)])
        ):
            why = "not finished" if target.is_status else "another label"
            sieve.drop(levels.codes == code, f"{why} ({levels.categories[code]})")  # type: ignore[union-attr]
        sieve.drop(np.isnan(loans.labels), "no label")
        account.add(sieve.account)
    return _join([file.loans.select(file.sieve.keep) for file in read]), account


def add_test_file(
    cleaned: Cleaned, cells: Cells, number: int, label: LabelSettings, max_rejected: float
) -> Cleaned:
    """With the test file's loans added as file `number`. A loan that it has never trains."""
    loans, account, choice, target = cleaned
    require_columns(
        cells, [item for item in choice.schema.features if loans.features[item.name].notna().any()], []
    )
    test, test_account = prepare([cells], choice.schema, target, label, max_rejected)
    dropped = f" (dropped: {test_account.explain_dropped()})" if test_account.dropped else ""
    if not len(test):
        raise InputError(f"{cells.source} has no loan to test on{dropped}.")
    shared = loans.facts["identity"].isin(test.facts["identity"]).to_numpy()
    account.count("in the test file too", shared.sum())
    account.notes.append(f"The test file {cells.source} has {len(test):,} usable loans{dropped}.")
    account.rejected += test_account.rejected
    test = Loans(test.features, test.facts.assign(file=np.int16(number), given_test=True))
    return Cleaned(_join([loans.select(~shared), test]), account, choice, target)


def reread(cells: Cells, schema: Schema, needed: Sequence[Feature]) -> tuple[pd.DataFrame, np.ndarray]:
    """The features and the identities that another model's schema gives these rows."""
    require_columns(cells, needed, [])
    features, _ = build_features(cells, schema, read_months(cells, schema.date_column)[0])
    return features, _identify(cells, schema, features)[0]


def _read(cells: Cells, schema: Schema, target: Target, label: LabelSettings, max_rejected: float) -> _File:
    sieve = Sieve(cells, cells.lines, max_rejected)
    issued, undated = read_months(cells, schema.date_column)
    features, unreadable = build_features(cells, schema, issued)
    if undated.any() and (date_column := cells.find([schema.date_column or ""])):
        unreadable[date_column] = undated
    for name, rows in unreadable.items():
        sieve.reject(rows, f"{name} cannot be read", show_rows(cells, [name]))
    labels, levels = read_labels(cells, target, sieve)
    identity, has_id = _identify(cells, schema, features)
    facts = {
        "label": labels,
        "identity": identity,
        "issued": issued,
        "row": np.arange(len(cells), dtype=np.int32),
    }
    facts["given_test"] = np.zeros(len(cells), bool)
    readers = {
        "term": (lendingclub.TERM, read_duration),
        "amount": (lendingclub.AMOUNT, read_number),
        "sub_grade": (lendingclub.SUB_GRADE, read_grade),
    }
    for fact, (usual, reader) in readers.items():
        column = cells.find([usual])
        facts[fact] = reader(cells, column)[0] if column else np.full(len(cells), np.nan, np.float32)
    as_of = find_as_of(cells, label) if target.is_status else np.nan
    return _File(cells, Loans(features, pd.DataFrame(facts, copy=False)), sieve, levels, has_id, as_of)


def _identify(cells: Cells, schema: Schema, features: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """A hash of each loan's id, or of its features where it has none; and which have one."""
    name = cells.find([schema.id_column]) if schema.id_column else None
    ids = cells.text(name) if name else pd.Series(index=features.index, dtype="str")
    has_id = ids.notna().to_numpy()
    identity = np.zeros(len(cells), np.uint64)
    identity[has_id] = hash_texts(ids[has_id])
    if not has_id.all():
        for _, column in features.items():
            # Blanks add nothing, so a loan keeps its identity when a file gains an empty column.
            rows = ~has_id & column.notna().to_numpy()
            identity[rows] = mix(
                identity[rows], pd.util.hash_pandas_object(column[rows], index=False).to_numpy()
            )
    return identity, has_id


def _drop_repeats(files: Sequence[_File]) -> None:
    """Keep a loan's latest state: that of the latest file, then a finished one, then the last row.

    Rows without an id that look alike are one loan only across files.
    """
    rows = pd.concat(
        pd.DataFrame(
            {
                "identity": file.loans.facts["identity"],
                "has_id": file.has_id,
                "finished": ~np.isnan(file.loans.labels),
            }
        ).assign(file=number, as_of=file.as_of)[file.sieve.keep]
        for number, file in enumerate(files)
    )
    rows = rows[rows["identity"].duplicated(keep=False)]
    rows = rows.assign(copy=np.where(rows["has_id"], 0, rows.groupby(["file", "identity"]).cumcount()))
    rows = rows.sort_values(["as_of", "finished"], kind="stable", na_position="first")
    earlier = rows[rows.duplicated(["identity", "copy"], keep="last")]
    for number, file in enumerate(files):
        positions = earlier.index[earlier["file"] == number]
        file.sieve.drop(np.isin(np.arange(len(file.loans)), positions), "an earlier state of the same loan")


def _join(parts: Sequence[Loans]) -> Loans:
    if len(parts) == 1:
        return parts[0]

    def join(name: str) -> pd.Categorical | np.ndarray:
        pieces = [part.features[name] for part in parts]
        return (
            pd.api.types.union_categoricals(pieces)
            if pieces[0].dtype == "category"
            else np.concatenate(pieces)
        )

    facts = pd.concat([part.facts for part in parts], ignore_index=True)
    return Loans(
        pd.DataFrame({name: join(name) for name in parts[0].features}, facts.index, copy=False), facts
    )


def require_trainable(cleaned: Cleaned, source: str) -> None:
    loans, account, _, target = cleaned
    if not account.kept:
        advice = " It can still be scored." if target.is_status else ""
        raise InputError(f"{source} has no loan to train on: {account.explain_dropped()}.{advice}")
    if np.ptp(loans.labels[~loans.facts["given_test"]]) == 0:
        dropped = f" (dropped: {account.explain_dropped()})" if account.dropped else ""
        raise InputError(
            f"{source}: all {account.kept:,} usable loans have the same {target.column}{dropped}. "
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
    values = column.cat.codes.where(column.notna()) if column.dtype == "category" else column
    if values.isna().all():
        return "empty"
    return "one value throughout" if values.notna().all() and values.min() == values.max() else None
