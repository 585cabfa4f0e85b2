"""Which rows of the files can teach or judge a model. Only `read_partition` needs their raw tables."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fitmill.core.audit import RowAudit, RowFilter, by_file, join_audits, show_rows
from fitmill.core.errors import InputError
from fitmill.core.raw import RawTable
from fitmill.core.split import hash_texts, mix
from fitmill.loans.data.features import (
    build_features,
    read_duration,
    read_grade,
    read_months,
    read_number,
    to_month,
)
from fitmill.loans.data.labels import Target, read_labels
from fitmill.loans.data.maturity import drop_immature, find_as_of, find_open
from fitmill.loans.data.schema import Schema
from fitmill.loans.settings import CleaningSettings, LabelSettings, Role

_READERS: dict[Role, Callable[[RawTable, str], tuple[np.ndarray, np.ndarray]]] = {
    "term": read_duration,
    "amount": read_number,
    "grade": read_grade,
}
MOST_NAMED_LABELS = 12
MOST_COPIES = 12
"""Up to so many rows that look alike may be copies of one loan. More are loans with little on record."""


class PartitionRows(NamedTuple):
    """What is kept in memory of a file or a partition of one: a few bytes a row."""

    source: str
    metadata: pd.DataFrame
    """As that of `Loans`, with a number of the loan as its `fingerprint`, and its label's `level`."""
    row_filter: RowFilter
    as_of: float


def read_partition(
    raw: RawTable, schema: Schema, target: Target, settings: CleaningSettings
) -> tuple[pd.DataFrame, PartitionRows]:
    """The features of every row, and what else is known of each."""
    row_filter = RowFilter(raw, raw.lines, settings.max_rejected)
    issued, undated = read_months(raw, schema.roles.get("time"))
    features, unreadable = build_features(raw, schema, issued)
    if undated.any():
        unreadable[raw.require(schema.roles["time"], "columns.date")] = undated
    for name, rows in unreadable.items():
        row_filter.reject(rows, f"{name} cannot be read", show_rows(raw, [name]))
    labels, levels = read_labels(raw, target, row_filter)
    identity, has_id = identify(raw, schema, features)
    metadata: dict[str, Any] = {
        "label": labels,
        "identity": identity,
        "row": np.arange(len(raw), dtype=np.int32),
        "time": issued,
        "has_id": has_id,
    }
    if "weight" in schema.roles:
        metadata["weight"] = _read_weights(raw, schema.roles["weight"], row_filter)
    metadata["group"] = identity
    if "customer" in schema.roles and (column := raw.find([schema.roles["customer"]])):
        customers = raw.text(column)
        metadata["group"] = np.where(customers.notna(), hash_texts(customers.fillna("")), identity)
    blank = np.full(len(raw), np.nan, np.float32)
    for role, read in _READERS.items():
        column = raw.find([schema.roles[role]]) if role in schema.roles else None
        metadata[role] = read(raw, column)[0] if column else blank
    numbers = schema.numbers
    metadata["fingerprint"] = (
        metadata["amount"] if "amount" in schema.roles or not numbers else features[numbers[0]]
    )
    if levels is not None:
        metadata["level"] = levels
    if settings.label.as_of:
        as_of = to_month(settings.label.as_of)
    else:
        as_of = find_as_of(raw, schema.profile) if target.is_status else np.nan
    return features, PartitionRows(raw.source, pd.DataFrame(metadata, copy=False), row_filter, as_of)


def _read_weights(raw: RawTable, name: str, row_filter: RowFilter) -> np.ndarray:
    column = raw.require(name, "columns.weight")
    weights = read_number(raw, column)[0]
    row_filter.reject(~(weights >= 0), f"{column} is not a weight of 0 or more", show_rows(raw, [column]))
    row_filter.drop(weights == 0, "a weight of 0")
    return weights


def identify(raw: RawTable, schema: Schema, features: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """A hash of each loan's id, or of its features where it has none; and which have one."""
    name = raw.find([schema.roles["id"]]) if "id" in schema.roles else None
    ids = raw.text(name) if name else pd.Series(index=features.index, dtype="str")
    has_id, identity = ids.notna().to_numpy(), np.zeros(len(raw), np.uint64)
    identity[has_id] = hash_texts(ids[has_id])
    return (identity if has_id.all() else np.where(has_id, identity, hash_features(features))), has_id


def hash_features(features: pd.DataFrame) -> np.ndarray:
    """Blanks add nothing, so a loan keeps its hash when a file gains an empty column."""
    hashes = np.zeros(len(features), np.uint64)
    for _, column in features.items():
        hashed = mix(hashes, pd.util.hash_pandas_object(column, index=False).to_numpy())
        hashes = np.where(column.notna().to_numpy(), hashed, hashes)
    return hashes


def filter_loans(
    files: Sequence[Sequence[PartitionRows]],
    schema: Schema,
    target: Target,
    settings: CleaningSettings,
    *,
    has_test: bool,
) -> tuple[pd.DataFrame, RowAudit]:
    """The usable rows' metadata, and the audit. With `has_test`, the last file judges and never trains."""
    starts = np.cumsum([0, *map(len, files)])
    whole = [
        _join(file, starts[number], has_test and number == len(files) - 1)
        for number, file in enumerate(files)
    ]
    own = whole[:-1] if has_test else whole
    if not settings.columns.id:
        _refuse_reused_ids(whole)
    _drop_repeats(own)
    if has_test:
        _drop_repeats(whole[-1:])
    for file in whole:
        _drop_unlabelled(file, schema, target, settings.label)
    if has_test:
        _hold_out(whole[-1], own)
    audit = join_audits(by_file((file.source, file.row_filter.audit) for file in own))
    if has_test:
        tested = whole[-1].row_filter.audit
        audit.notes.append(
            f"The test file {whole[-1].source} has {tested.kept:,} usable loans{tested.mention_dropped()}."
        )
        audit.rejected += tested.rejected
    kept = (file.metadata.drop(columns="level", errors="ignore")[file.row_filter.keep] for file in whole)
    metadata = pd.concat(kept, ignore_index=True)
    return metadata.assign(group=_part_look_alikes(metadata)).drop(columns="fingerprint"), audit


def _part_look_alikes(metadata: pd.DataFrame) -> np.ndarray:
    """The groups, with one of its own for each loan that has no id, no customer and many look-alikes."""
    groups = metadata["group"].to_numpy().copy()
    nameless = metadata["group"][~metadata["has_id"] & (metadata["group"] == metadata["identity"])]
    alike = nameless.groupby(nameless)
    copies = alike.cumcount()[alike.transform("size") > MOST_COPIES]
    groups[copies.index] = mix(groups[copies.index], copies.to_numpy())
    return groups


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
    columns = ["identity", "has_id", "fingerprint", "label"]
    rows = pd.concat(
        file.metadata[columns].assign(file=number, as_of=file.as_of)[file.row_filter.keep]
        for number, file in enumerate(files)
    )
    return rows[rows["identity"].duplicated(keep=False)]


def _refuse_reused_ids(files: Sequence[PartitionRows]) -> None:
    """Row numbers that start again in each file, or a customer's number, would drop loans as repeats."""
    fingerprints = _repeated(files).query("has_id").groupby("identity")["fingerprint"]
    if (differing := int((fingerprints.min() < fingerprints.max()).sum())) > max(2, fingerprints.ngroups / 2):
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


def _drop_unlabelled(file: PartitionRows, schema: Schema, target: Target, label: LabelSettings) -> None:
    metadata, row_filter = file.metadata, file.row_filter
    unlabelled = metadata["label"].isna().to_numpy()
    if target.is_status:
        outside = np.append(
            metadata["level"].cat.categories.str.startswith(schema.profile.outside_policy), False
        )
        row_filter.drop(outside[metadata["level"].cat.codes] & unlabelled, "outside the credit policy")
    if label.matured_only and target.task == "binary":
        is_open = unlabelled if target.is_status else find_open(metadata)
        if target.is_status or label.as_of or is_open.any():
            drop_immature(metadata, is_open, file.as_of, file.source, row_filter)
    if "level" in metadata and (others := metadata["level"][unlabelled].nunique()) > MOST_NAMED_LABELS:
        row_filter.drop(unlabelled & metadata["level"].notna().to_numpy(), f"{others:,} other labels")
        unlabelled = unlabelled & row_filter.keep
    for level in metadata["level"][unlabelled].dropna().unique() if "level" in metadata else ():
        row_filter.drop(
            (metadata["level"] == level).to_numpy(),
            f"{'not finished' if target.is_status else 'another label'} ({level})",
        )
    row_filter.drop(unlabelled, "no label")


def _hold_out(test: PartitionRows, own: Sequence[PartitionRows]) -> None:
    if not test.row_filter.audit.kept:
        raise InputError(f"{test.source} has no loan to test on{test.row_filter.audit.mention_dropped()}.")
    for file in own:
        file.row_filter.drop(
            file.metadata["identity"].isin(test.metadata["identity"][test.row_filter.keep]).to_numpy(),
            "in the test file too",
        )
