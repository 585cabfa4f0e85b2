"""Clean loans: a few bytes about each in memory, and their features in one partition or many."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow.parquet

from fitmill.core.split import mix
from fitmill.loans.data.encoder import Encoder
from fitmill.loans.data.features import blank_feature
from fitmill.loans.data.labels import Target
from fitmill.loans.data.schema import Feature, Schema
from fitmill.storage.files import read_json, write_json
from fitmill.storage.tables import read_table, write_table

Partition = Callable[[Sequence[str]], pd.DataFrame]
"""Gives those of the named features that are not blank throughout it, for all of its rows."""


class Rows(NamedTuple):
    """Encoded loans in this process."""

    coded: pd.DataFrame
    labels: np.ndarray
    weights: np.ndarray | None = None
    population: Loans | None = None
    """The loans that these are a sample of, where Dask's workers boost on all of them."""

    def take(self, rows: np.ndarray | slice) -> Rows:
        return Rows(
            self.coded.iloc[rows], self.labels[rows], None if self.weights is None else self.weights[rows]
        )

    def typical(self, most: int) -> pd.DataFrame:
        """Evenly spaced rows that stand for all: with weights, each comes up in proportion to its own."""
        if self.weights is None:
            return self.coded.iloc[:: -(-len(self.coded) // most)]
        ends, count = np.cumsum(self.weights, dtype=float), min(most, 10 * len(self.weights))
        return self.coded.iloc[np.searchsorted(ends, (np.arange(count) + 0.5) * ends[-1] / count)]


@dataclass(frozen=True)
class Loans:
    schema: Schema
    target: Target
    leaky: bool
    metadata: pd.DataFrame
    """A row per loan: `label`, `identity`, `has_id`, its `partition` and its `row` there, `given_test`,
    the `group` that a random split keeps whole, and a column for each of the roles `time`, `amount`,
    `term` and `grade`, and for `weight` if there is one."""
    partitions: Sequence[Partition]
    sample_share: float | None = None
    """The share of them that one process takes in a partitioned run. None in any other."""

    def __len__(self) -> int:
        return len(self.metadata)

    @property
    def labels(self) -> np.ndarray:
        return self.metadata["label"].to_numpy()

    @property
    def identities(self) -> np.ndarray:
        return self.metadata["identity"].to_numpy()

    @property
    def has_ids(self) -> bool:
        return bool(self.metadata["has_id"].all())

    @property
    def groups(self) -> np.ndarray:
        return self.metadata["group"].to_numpy()

    @property
    def weights(self) -> np.ndarray | None:
        return self.metadata["weight"].to_numpy() if "weight" in self.metadata else None

    def select(self, rows: np.ndarray | slice) -> Self:
        return replace(self, metadata=self.metadata.iloc[rows].reset_index(drop=True))

    def by_partition(self) -> Iterator[Self]:
        for _, rows in self.metadata.groupby("partition"):
            yield replace(self, metadata=rows.reset_index(drop=True))

    def without_test_file(self) -> Self:
        return self.select(~self.metadata["given_test"].to_numpy())

    def sample(self) -> Self:
        """Those that this process works on. A loan is in or out by its group, in any selection."""
        if self.sample_share is None:
            return self
        drawn = mix(self.groups, 2**40) * 2.0**-64 <= self.sample_share
        return replace(self.select(drawn), sample_share=None)

    def features(self, names: Sequence[str] | None = None) -> pd.DataFrame:
        """Of all of these loans, read from their partitions."""
        by_name = {feature.name: feature for feature in self.schema.features}
        names = list(by_name if names is None else names)
        taken = []
        for number, rows in self.metadata.groupby("partition")["row"]:
            table = self.partitions[number](names)
            is_whole = len(rows) == len(table) or not len(table.columns)
            taken.append((table if is_whole else table.iloc[rows.to_numpy()], len(rows)))
        columns = {name: _join(by_name[name], taken) for name in names}
        return pd.DataFrame(columns, pd.RangeIndex(len(self)), copy=False)

    def encode(self, encoder: Encoder) -> Rows:
        sample = self.sample()
        return self.stood_for_by(
            Rows(encoder.code(sample.features(encoder.names)), sample.labels, sample.weights)
        )

    def stood_for_by(self, sample: Rows) -> Rows:
        return sample if self.sample_share is None else sample._replace(population=self)

    def write(self, folder: Path) -> None:
        """The features are there already, from `store_partition`."""
        write_table(folder / "metadata.parquet", self.metadata)
        about = {"schema": self.schema.model_dump(), "target": self.target.model_dump()}
        write_json(folder / "loans.json", about | {"leaky": self.leaky, "sample_share": self.sample_share})

    @classmethod
    def read(cls, folder: Path) -> Self:
        about = read_json(folder / "loans.json")
        return cls(
            schema=Schema.parse(about["schema"]),
            target=Target.parse(about["target"]),
            leaky=about["leaky"],
            metadata=read_table(folder / "metadata.parquet"),
            partitions=[
                partial(_read_features, path) for path in sorted(folder.glob("partitions/*.parquet"))
            ],
            sample_share=about["sample_share"],
        )


def _join(feature: Feature, taken: Sequence[tuple[pd.DataFrame, int]]) -> pd.Categorical | np.ndarray:
    columns: list[Any] = [
        table[feature.name].array if feature.name in table else blank_feature(feature, rows)
        for table, rows in taken
    ]
    if len(columns) < 2:
        column = columns[0] if columns else blank_feature(feature, 0)
        return column if feature.has_levels else np.asarray(column)
    if feature.has_levels:
        return pd.api.types.union_categoricals(
            [each.rename_categories(each.categories.astype("str")) for each in columns]
        )
    return np.concatenate(columns)


def hold_partition(number: int, features: pd.DataFrame) -> Partition:
    """In memory."""
    return lambda names: features[[name for name in names if name in features]]


def store_partition(folder: Path, number: int, features: pd.DataFrame) -> Partition:
    """In the folder that the loans will be written to."""
    write_table(path := folder / "partitions" / f"{number:05}.parquet", features)
    return partial(_read_features, path)


def _read_features(path: Path, names: Sequence[str]) -> pd.DataFrame:
    stored = set(pyarrow.parquet.read_schema(path).names)
    return read_table(path, [name for name in names if name in stored])
