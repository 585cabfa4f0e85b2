"""Cleaned loans in a step's folder."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fitmill.core.parallel import map_threads
from fitmill.loans.data.cleaning import Cleaned, Loans, explain_columns
from fitmill.loans.data.columns import Schema
from fitmill.loans.data.labels import Target
from fitmill.storage.files import read_json, write_json
from fitmill.storage.tables import read_table, write_audit, write_table


def piece_path(folder: Path, piece: int) -> Path:
    """The features of every row of a piece, in a partitioned run."""
    return folder / "pieces" / f"{piece:05}.parquet"


def write_loans(folder: Path, cleaned: Cleaned, metadata: pd.DataFrame, leaky: bool) -> None:
    """`metadata` are those of all loans, with `sampled` marking the ones that `cleaned` holds."""
    columns = explain_columns(cleaned)
    tables = {"features": cleaned.loans.features[list(columns["column"][columns["used"]])], "facts": metadata}
    map_threads(lambda name: write_table(folder / f"{name}.parquet", tables[name]), list(tables))
    write_table(folder / "columns.parquet", columns)
    write_audit(folder, cleaned.audit)
    write_json(
        folder / "about.json",
        {"schema": cleaned.choice.schema.model_dump(), "target": cleaned.target.model_dump(), "leaky": leaky},
    )


@dataclass(frozen=True)
class StoredLoans:
    """The facts of all loans, and the features of a sample.

    Unless the run is partitioned, that is all of them.
    """

    folder: Path

    @cached_property
    def _about(self) -> dict[str, Any]:
        return dict(read_json(self.folder / "about.json"))

    @property
    def schema(self) -> Schema:
        return Schema.parse(self._about["schema"])

    @property
    def target(self) -> Target:
        return Target.parse(self._about["target"])

    @property
    def leaky(self) -> bool:
        return bool(self._about["leaky"])

    @property
    def is_partitioned(self) -> bool:
        return piece_path(self.folder, 0).exists()

    @cached_property
    def metadata(self) -> pd.DataFrame:
        return read_table(self.folder / "facts.parquet")

    @property
    def sampled(self) -> np.ndarray:
        return self.metadata["sampled"].to_numpy()

    def sample(self, features: list[str] | None = None) -> Loans:
        metadata = self.metadata if self.sampled.all() else self.metadata[self.sampled].reset_index(drop=True)
        return Loans(read_table(self.folder / "features.parquet", features), metadata)
