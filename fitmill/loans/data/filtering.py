"""Which rows of the files can teach or judge a model. Only `read_partition` needs their cells."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from fitmill.core.audit import RowAudit, RowFilter, show_rows
from fitmill.core.errors import InputError
from fitmill.core.raw import RawTable
from fitmill.core.split import hash_texts, mix
from fitmill.loans.data import lendingclub
from fitmill.loans.data.columns import Schema
from fitmill.loans.data.features import build_features, read_duration, read_grade, read_months, read_number
from fitmill.loans.data.labels import Target, drop_immature, find_as_of, read_labels
from fitmill.loans.settings import LabelSettings

_FOR_REPORTS = {
    "term": (lendingclub.TERM, read_duration),
    "amount": (lendingclub.AMOUNT, read_number),
    "sub_grade": (lendingclub.SUB_GRADE, read_grade),
}


class PartitionRows(NamedTuple):
    """What is kept in memory of a file or a piece of one: a few bytes a row."""

    source: str
    metadata: pd.DataFrame
    """`label`, `identity` and `row`; `issued`, `term`, `amount` and `sub_grade` for the split and the report;
    and `has_id`, `mark` and `level` until sifting, which adds `partition` and `given_test`."""
    row_filter: RowFilter
    as_of: float


def read_partition(
    raw: RawTable, schema: Schema, target: Target, label: LabelSettings, max_rejected: float
) -> tuple[pd.DataFrame, PartitionRows]:
    """The features of every row, and what else is known of each."""
    row_filter, blank = RowFilter(raw, raw.lines, max_rejected), np.full(len(raw), np.nan, np.float32)
    issued, undated = read_months(raw, schema.date_column)
    features, unreadable = build_features(raw, schema, issued)
    if undated.any():
        unreadable[raw.require(schema.date_column or "", "columns.date")] = undated
    for name, rows in unreadable.items():
        row_filter.reject(rows, f"{name} cannot be read", show_rows(raw, [name]))
    labels, levels = read_labels(raw, target, row_filter)
    identity, has_id = identify(raw, schema, features)
    metadata = {
        "label": labels,
        "identity": identity,
        "row": np.arange(len(raw), dtype=np.int32),
        "issued": issued,
    }
    for fact, (usual, reader) in _FOR_REPORTS.items():
        column = raw.find([usual])
        metadata[fact] = reader(raw, column)[0] if column else blank
    numbers = [item.name for item in schema.features if item.kind == "number"]
    mark = features[lendingclub.AMOUNT if lendingclub.AMOUNT in numbers else numbers[0]] if numbers else blank
    table = pd.DataFrame(metadata | {"has_id": has_id, "mark": mark}, copy=False)
    if levels is not None:
        table["level"] = levels
    return features, PartitionRows(
        raw.source, table, row_filter, find_as_of(raw, label) if target.is_status else np.nan
    )


def identify(raw: RawTable, schema: Schema, features: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """A hash of each loan's id, or of its features where it has none; and which have one."""
    name = raw.find([schema.id_column]) if schema.id_column else None
    ids = raw.text(name) if name else pd.Series(index=features.index, dtype="str")
    has_id, identity = ids.notna().to_numpy(), np.zeros(len(raw), np.uint64)
    identity[has_id] = hash_texts(ids[has_id])
    for _, column in () if has_id.all() else features.items():
        # Blanks add nothing, so a loan keeps its identity when a file gains an empty column.
        hashed = mix(identity, pd.util.hash_pandas_object(column, index=False).to_numpy())
        identity = np.where(~has_id & column.notna().to_numpy(), hashed, identity)
    return identity, has_id


def filter_loans(
    files: Sequence[Sequence[PartitionRows]],
    target: Target,
    label: LabelSettings,
    *,
    has_test: bool,
    trusts_ids: bool,
) -> tuple[pd.DataFrame, RowAudit]:
    """The facts of the usable rows, and the account.

    With `has_test`, the last file judges and never trains.
    """
    starts = np.cumsum([0, *map(len, files)])
    whole = [
        _join(partitions, start, has_test and number == len(files) - 1)
        for number, (partitions, start) in enumerate(zip(files, starts, strict=False))
    ]
    own = whole[: len(whole) - has_test]
    if not trusts_ids:
        _refuse_reused_ids(whole)
    _drop_repeats(own)
    for file in own:
        _drop_unlabelled(file, target, label)
    audit = RowAudit()
    if has_test:
        _hold_out(whole[-1], own, target, label)
    for file in own:
        audit.add(file.row_filter.audit)
    if has_test:
        tested = whole[-1].row_filter.audit
        audit.notes.append(
            f"The test file {whole[-1].source} has {tested.kept:,} usable loans{tested.mention_dropped()}."
        )
        audit.rejected += tested.rejected
    kept = (
        file.metadata.drop(columns=["has_id", "mark", "level"], errors="ignore")[file.row_filter.keep]
        for file in whole
    )
    return pd.concat(kept, ignore_index=True), audit


def _join(partitions: Sequence[PartitionRows], first_number: int, is_test: bool) -> PartitionRows:
    tables = [
        partition.metadata.assign(partition=np.int32(first_number + at), given_test=is_test)
        for at, partition in enumerate(partitions)
    ]
    metadata = pd.concat(
        [table.drop(columns="level", errors="ignore") for table in tables], ignore_index=True
    )
    if "level" in tables[0]:
        metadata["level"] = pd.api.types.union_categoricals([table["level"] for table in tables])
    for partition in partitions[1:]:
        partitions[0].row_filter.extend(partition.row_filter)
    return PartitionRows(
        partitions[0].source,
        metadata,
        partitions[0].row_filter,
        pd.Series([partition.as_of for partition in partitions]).max(),
    )


def _repeated(files: Sequence[PartitionRows]) -> pd.DataFrame:
    """The kept rows whose identity another has too, by their position in their file."""
    columns = ["identity", "has_id", "mark", "label"]
    rows = pd.concat(
        file.metadata[columns].assign(file=number, as_of=file.as_of)[file.row_filter.keep]
        for number, file in enumerate(files)
    )
    return rows[rows["identity"].duplicated(keep=False)]


def _refuse_reused_ids(files: Sequence[PartitionRows]) -> None:
    """Row numbers that start again in each file, or a customer's number, would drop loans as repeats."""
    marks = _repeated(files).query("has_id").groupby("identity")["mark"]
    if (differing := int((marks.min() < marks.max()).sum())) > max(2, marks.ngroups / 2):
        raise InputError(
            f"{files[0].source}: {differing:,} ids are shared by loans that differ. If the column does not "
            "identify a loan, add --set 'columns.id=\"\"'. If they are states of one loan, name it with "
            "--set columns.id=NAME."
        )


def _drop_repeats(files: Sequence[PartitionRows]) -> None:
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
        file.row_filter.drop(
            file.metadata.index.isin(earlier.index[earlier["file"] == number]),
            "an earlier state of the same loan",
        )


def _drop_unlabelled(file: PartitionRows, target: Target, label: LabelSettings) -> None:
    metadata, row_filter = file.metadata, file.row_filter
    unlabelled = metadata["label"].isna().to_numpy()
    if target.is_status:
        outside = np.append(
            metadata["level"].cat.categories.str.startswith(lendingclub.OUTSIDE_POLICY), False
        )
        row_filter.drop(outside[metadata["level"].cat.codes] & unlabelled, "outside the credit policy")
        if label.matured_only:
            drop_immature(metadata, file.as_of, file.source, row_filter)
    for level in metadata["level"][unlabelled].dropna().unique() if "level" in metadata else ():
        row_filter.drop(
            (metadata["level"] == level).to_numpy(),
            f"{'not finished' if target.is_status else 'another label'} ({level})",
        )
    row_filter.drop(unlabelled, "no label")


def _hold_out(
    test: PartitionRows, own: Sequence[PartitionRows], target: Target, label: LabelSettings
) -> None:
    _drop_repeats([test])
    _drop_unlabelled(test, target, label)
    if not test.row_filter.audit.kept:
        raise InputError(f"{test.source} has no loan to test on{test.row_filter.audit.mention_dropped()}.")
    for file in own:
        file.row_filter.drop(
            file.metadata["identity"].isin(test.metadata["identity"][test.row_filter.keep]).to_numpy(),
            "in the test file too",
        )
