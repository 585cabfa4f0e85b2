"""Which rows of the files can teach or judge a model. Only `read_piece` needs their cells."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from fitmill.core.account import Account, Sieve, show_rows
from fitmill.core.cells import Cells
from fitmill.core.errors import InputError
from fitmill.core.split import hash_texts, mix
from fitmill.loans import lendingclub
from fitmill.loans.columns import Schema
from fitmill.loans.features import build_features, read_duration, read_grade, read_months, read_number
from fitmill.loans.labels import Target, drop_immature, find_as_of, read_labels
from fitmill.loans.settings import LabelSettings

_FOR_REPORTS = {
    "term": (lendingclub.TERM, read_duration),
    "amount": (lendingclub.AMOUNT, read_number),
    "sub_grade": (lendingclub.SUB_GRADE, read_grade),
}


class Piece(NamedTuple):
    """What is kept in memory of a file or a piece of one: a few bytes a row."""

    source: str
    facts: pd.DataFrame
    """`label`, `identity` and `row`; `issued`, `term`, `amount` and `sub_grade` for the split and the report;
    and `has_id`, `mark` and `level` until sifting, which adds `piece` and `given_test`."""
    sieve: Sieve
    as_of: float


def read_piece(
    cells: Cells, schema: Schema, target: Target, label: LabelSettings, max_rejected: float
) -> tuple[pd.DataFrame, Piece]:
    """The features of every row, and what else is known of each."""
    sieve, blank = Sieve(cells, cells.lines, max_rejected), np.full(len(cells), np.nan, np.float32)
    issued, undated = read_months(cells, schema.date_column)
    features, unreadable = build_features(cells, schema, issued)
    if undated.any():
        unreadable[cells.require(schema.date_column or "", "columns.date")] = undated
    for name, rows in unreadable.items():
        sieve.reject(rows, f"{name} cannot be read", show_rows(cells, [name]))
    labels, levels = read_labels(cells, target, sieve)
    identity, has_id = identify(cells, schema, features)
    facts = {
        "label": labels,
        "identity": identity,
        "row": np.arange(len(cells), dtype=np.int32),
        "issued": issued,
    }
    for fact, (usual, reader) in _FOR_REPORTS.items():
        column = cells.find([usual])
        facts[fact] = reader(cells, column)[0] if column else blank
    numbers = [item.name for item in schema.features if item.kind == "number"]
    mark = features[lendingclub.AMOUNT if lendingclub.AMOUNT in numbers else numbers[0]] if numbers else blank
    table = pd.DataFrame(facts | {"has_id": has_id, "mark": mark}, copy=False)
    if levels is not None:
        table["level"] = levels
    return features, Piece(
        cells.source, table, sieve, find_as_of(cells, label) if target.is_status else np.nan
    )


def identify(cells: Cells, schema: Schema, features: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """A hash of each loan's id, or of its features where it has none; and which have one."""
    name = cells.find([schema.id_column]) if schema.id_column else None
    ids = cells.text(name) if name else pd.Series(index=features.index, dtype="str")
    has_id, identity = ids.notna().to_numpy(), np.zeros(len(cells), np.uint64)
    identity[has_id] = hash_texts(ids[has_id])
    for _, column in () if has_id.all() else features.items():
        # Blanks add nothing, so a loan keeps its identity when a file gains an empty column.
        hashed = mix(identity, pd.util.hash_pandas_object(column, index=False).to_numpy())
        identity = np.where(~has_id & column.notna().to_numpy(), hashed, identity)
    return identity, has_id


def sift(
    files: Sequence[Sequence[Piece]],
    target: Target,
    label: LabelSettings,
    *,
    has_test: bool,
    trusts_ids: bool,
) -> tuple[pd.DataFrame, Account]:
    """The facts of the usable rows, and the account.

    With `has_test`, the last file judges and never trains.
    """
    starts = np.cumsum([0, *map(len, files)])
    whole = [
        _join(pieces, start, has_test and number == len(files) - 1)
        for number, (pieces, start) in enumerate(zip(files, starts, strict=False))
    ]
    own = whole[: len(whole) - has_test]
    if not trusts_ids:
        _refuse_reused_ids(whole)
    _drop_repeats(own)
    for file in own:
        _drop_unlabelled(file, target, label)
    account = Account()
    if has_test:
        _hold_out(whole[-1], own, target, label)
    for file in own:
        account.add(file.sieve.account)
    if has_test:
        tested = whole[-1].sieve.account
        account.notes.append(
            f"The test file {whole[-1].source} has {tested.kept:,} usable loans{tested.mention_dropped()}."
        )
        account.rejected += tested.rejected
    kept = (
        file.facts.drop(columns=["has_id", "mark", "level"], errors="ignore")[file.sieve.keep]
        for file in whole
    )
    return pd.concat(kept, ignore_index=True), account


def _join(pieces: Sequence[Piece], first_number: int, is_test: bool) -> Piece:
    tables = [
        piece.facts.assign(piece=np.int32(first_number + at), given_test=is_test)
        for at, piece in enumerate(pieces)
    ]
    facts = pd.concat([table.drop(columns="level", errors="ignore") for table in tables], ignore_index=True)
    if "level" in tables[0]:
        facts["level"] = pd.api.types.union_categoricals([table["level"] for table in tables])
    for piece in pieces[1:]:
        pieces[0].sieve.extend(piece.sieve)
    return Piece(pieces[0].source, facts, pieces[0].sieve, pd.Series([piece.as_of for piece in pieces]).max())


def _repeated(files: Sequence[Piece]) -> pd.DataFrame:
    """The kept rows whose identity another has too, by their position in their file."""
    columns = ["identity", "has_id", "mark", "label"]
    rows = pd.concat(
        file.facts[columns].assign(file=number, as_of=file.as_of)[file.sieve.keep]
        for number, file in enumerate(files)
    )
    return rows[rows["identity"].duplicated(keep=False)]


def _refuse_reused_ids(files: Sequence[Piece]) -> None:
    """Row numbers that start again in each file, or a customer's number, would drop loans as repeats."""
    marks = _repeated(files).query("has_id").groupby("identity")["mark"]
    if (differing := int((marks.min() < marks.max()).sum())) > max(2, marks.ngroups / 2):
        raise InputError(
            f"{files[0].source}: {differing:,} ids are shared by loans that differ. If the column does not "
            "identify a loan, add --set 'columns.id=\"\"'. If they are states of one loan, name it with "
            "--set columns.id=NAME."
        )


def _drop_repeats(files: Sequence[Piece]) -> None:
    """Keep a loan's latest state: that of the latest file, then a finished one, then the last row.

    Rows without an id that look alike are one loan only across files.
    """
    rows = _repeated(files)
    rows = rows.assign(
        copy=np.where(rows["has_id"], 0, rows.groupby(["file", "identity"]).cumcount()),
        finished=rows["label"].notna(),
    )
    rows = rows.sort_values(["as_of", "finished"], kind="stable", na_position="first")
    earlier = rows[rows.duplicated(["identity", "copy"], keep="last")]
    for number, file in enumerate(files):
        file.sieve.drop(
            file.facts.index.isin(earlier.index[earlier["file"] == number]),
            "an earlier state of the same loan",
        )


def _drop_unlabelled(file: Piece, target: Target, label: LabelSettings) -> None:
    facts, sieve = file.facts, file.sieve
    unlabelled = facts["label"].isna().to_numpy()
    if target.is_status:
        outside = np.append(facts["level"].cat.categories.str.startswith(lendingclub.OUTSIDE_POLICY), False)
        sieve.drop(outside[facts["level"].cat.codes] & unlabelled, "outside the credit policy")
        if label.matured_only:
            drop_immature(facts, file.as_of, file.source, sieve)
    for level in facts["level"][unlabelled].dropna().unique() if "level" in facts else ():
        sieve.drop(
            (facts["level"] == level).to_numpy(),
            f"{'not finished' if target.is_status else 'another label'} ({level})",
        )
    sieve.drop(unlabelled, "no label")


def _hold_out(test: Piece, own: Sequence[Piece], target: Target, label: LabelSettings) -> None:
    _drop_repeats([test])
    _drop_unlabelled(test, target, label)
    if not test.sieve.account.kept:
        raise InputError(f"{test.source} has no loan to test on{test.sieve.account.mention_dropped()}.")
    for file in own:
        file.sieve.drop(
            file.facts["identity"].isin(test.facts["identity"][test.sieve.keep]).to_numpy(),
            "in the test file too",
        )
