"""From raw tables to labelled loans, with an audit of every row."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from fitmill.core.audit import RowAudit
from fitmill.core.errors import InputError, name_some
from fitmill.core.raw import RawTable
from fitmill.loans.data.columns import UNKNOWN, choose_columns
from fitmill.loans.data.features import describe_flaw, require_columns
from fitmill.loans.data.filtering import PartitionRows, filter_loans, read_partition
from fitmill.loans.data.labels import Target, find_target
from fitmill.loans.data.loans import Loans, Partition, hold_partition
from fitmill.loans.data.schema import Schema
from fitmill.loans.settings import CleaningSettings

File = Sequence[Callable[[], RawTable]]
"""A function that reads each of its partitions."""
Keep = Callable[[int, pd.DataFrame], Partition]


@dataclass(frozen=True)
class CleanLoans:
    loans: Loans
    audit: RowAudit
    columns: pd.DataFrame
    """For each `column` and each made feature: whether it is `used`, and `why`."""
    sources: list[str]
    sizes: dict[str, int]
    decisions: list[str]
    """Those of the audit's notes that every run repeats."""


def clean_tables(
    tables: Iterable[RawTable], settings: CleaningSettings, test: RawTable | None = None
) -> CleanLoans:
    """Tables that are in memory, each as a file of one partition."""

    def as_file(table: RawTable) -> File:
        return [lambda: table]

    return clean(list(map(as_file, tables)), settings, None if test is None else as_file(test))


def clean(
    files: Sequence[File],
    settings: CleaningSettings,
    test: File | None = None,
    keep: Keep = hold_partition,
    map_partitions: Callable[..., Iterable[Any]] = map,
) -> CleanLoans:
    """The loans of some files, then those of a test file. A file's first partition settles its columns.

    `map_partitions` may run its work in other processes, and `keep` says where the features stay.
    """
    firsts = [file[0]() for file in files]
    schema, left_out = choose_columns(firsts, settings)
    partitions_to_label = (
        raw for file, first in zip(files, firsts, strict=True) for raw in _read_all(file, first)
    )
    target = find_target(partitions_to_label, schema, settings.task, settings.label)

    every = [*files, test] if test else list(files)
    loaders = [load for file in every for load in file]
    if map_partitions is map:
        loaders = _without_reading_again(every, firsts)
    work = partial(_clean_partition, schema=schema, target=target, settings=settings, keep=keep)
    partitions, rows = zip(*map_partitions(work, range(len(loaders)), loaders), strict=True)
    sources = [raw.source for raw in firsts]
    del firsts, loaders

    remaining = iter(rows)
    by_file = [[next(remaining) for _ in file] for file in every]
    metadata, audit = filter_loans(by_file, schema, target, settings, has_test=bool(test))
    share = settings.sample_rows / max(1, len(metadata)) if settings.sample_rows else None
    loans = Loans(schema, target, settings.columns.leaky, metadata, partitions, share)
    features = loans.sample().features()
    if test:
        filled = [each for each in schema.features if features[each.name].notna().any()]
        require_columns(test[0](), filled, settings.absent)
    decisions = _describe_reading(loans.without_test_file(), left_out)
    audit.notes += decisions
    if len(features) < len(loans):
        audit.notes.append(
            "Boosting uses all of its loans. The encoder, the screening, the calibration, the baselines "
            f"and the test figures use a sample of {len(features):,}."
        )
    columns = _explain_columns(features, schema, left_out)
    return CleanLoans(loans, audit, columns, sources, {"features": int(columns["used"].sum())}, decisions)


def _describe_reading(loans: Loans, left_out: dict[str, str]) -> list[str]:
    """What a lender must know was decided: which loans are bad, and what the model does not see."""
    notes, target, roles = [], loans.target, loans.schema.roles
    if target.task == "binary" and len(loans):
        notes.append(
            f"{int(loans.labels.sum()):,} kept loans ({loans.labels.mean(dtype=float):.1%}) are bad: "
            f"{target.column} is {' or '.join(target.bad)}."
        )
    if "weight" in roles and len(loans):
        mean = np.average(loans.labels, weights=loans.weights)
        rate = f", under which {mean:.1%} are bad" if target.task == "binary" else ""
        notes.append(f"Training and every figure use the weights in {roles['weight']}{rate}.")
    if "customer" in roles:
        notes.append(f"A random split keeps the loans of one {roles['customer']} together.")
    if protected := loans.schema.protected:
        notes.append(f"Left out as protected: {', '.join(protected)}. columns.include brings one back.")
    if unknown := [name for name, why in left_out.items() if why == UNKNOWN]:
        notes.append(
            f"Left out, because LendingClub has no such column at application: {name_some(unknown, 12)}. "
            "If one is known then, name it in columns.include."
        )
    return notes


def _read_all(file: File, first: RawTable) -> Iterable[RawTable]:
    yield first
    yield from (load() for load in file[1:])


def _without_reading_again(files: Sequence[File], firsts: Sequence[RawTable]) -> list[Callable[[], RawTable]]:
    known = {file[0]: first for file, first in zip(files, firsts, strict=False)}
    return [partial(known.pop, load) if load in known else load for file in files for load in file]


def _clean_partition(
    number: int,
    load: Callable[[], RawTable],
    schema: Schema,
    target: Target,
    settings: CleaningSettings,
    keep: Keep,
) -> tuple[Partition, PartitionRows]:
    features, rows = read_partition(load(), schema, target, settings)
    filled = {name: column for name, column in features.items() if column.notna().any()}
    return keep(number, pd.DataFrame(filled, copy=False)), rows


def require_trainable(cleaned: CleanLoans) -> None:
    loans, audit, source = cleaned.loans, cleaned.audit, name_some(cleaned.sources)
    if not audit.kept:
        advice = " It can still be scored." if loans.target.is_status else ""
        if "immature" in audit.dropped and "time" not in loans.schema.roles:
            advice += (
                " Many loans are open, and without issue dates the old ones cannot be told from the young. "
                "Name their column with --set columns.date=NAME, or accept too high a bad rate with "
                "label.matured_only=false."
            )
        raise InputError(f"{source} has no loan to train on: {audit.explain_dropped()}.{advice}")
    if np.ptp(loans.labels[~loans.metadata["given_test"]]) == 0:
        raise InputError(
            f"{source}: all {audit.kept:,} usable loans have the same {loans.target.column}"
            f"{audit.mention_dropped()}. With one class there is nothing to learn."
        )
    if not cleaned.columns["used"].any():
        reasons = (f"{row.column} ({row.why})" for row in cleaned.columns.itertuples())
        raise InputError(f"No column is left to learn from in {source}: {name_some(reasons, 8)}.")


def _explain_columns(features: pd.DataFrame, schema: Schema, left_out: dict[str, str]) -> pd.DataFrame:
    kinds = {
        "duration": "a number of months",
        "years": "a number of years",
        "code": "which of data.missing stands in a number's place",
        "grade": "an ordered grade",
        "history": "months before the issue date",
    }
    rows = []
    for feature in schema.features:
        flaw = describe_flaw(features[feature.name]) if len(features) else None
        use = (
            " / ".join(feature.columns)
            if feature.kind == "ratio"
            else kinds.get(feature.kind, f"a {feature.kind}")
        )
        if not (flaw and feature.kind == "code"):
            rows.append((feature.name, not flaw, flaw or use))
    rows += [(name, False, reason) for name, reason in left_out.items()]
    return pd.DataFrame(rows, columns=["column", "used", "why"])


def describe_columns(columns: pd.DataFrame) -> list[str]:
    """A line for each use and each reason, from a `CleanLoans`' table."""
    groups = columns.sort_values("used", ascending=False, kind="stable").groupby(["used", "why"], sort=False)
    return [
        f"{'Used' if used else 'Left out'} ({why}): {name_some(names, 8)}."
        for (used, why), names in groups["column"]
    ]
