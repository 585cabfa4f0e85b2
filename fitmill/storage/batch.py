"""A model on a user's file: what the command line and scheduled flows ask for, and what they get."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from fitmill.core.settings import PipelineSettings
from fitmill.reading.sources import DataFile


@dataclass(frozen=True)
class Batch[AnySettings: PipelineSettings]:
    settings: AnySettings
    files: Sequence[DataFile] = ()
    n: int = 10
    """The length of a list."""
    items: Path | None = None
    """A catalogue in the place of the model's own."""
    where: Sequence[str] = ()
    only: Path | None = None
    exclude: Path | None = None
    root: Path = Path()
    """The workspace, from which the paths among the settings start."""

    def join(self, tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
        """The answers for each file, by its name. For several, a last column says whose each row is."""
        if len(self.files) == 1:
            return tables[self.files[0].name]
        return pd.concat([table.assign(file=name) for name, table in tables.items()], ignore_index=True)


@dataclass(frozen=True)
class Output:
    tables: Iterable[pd.DataFrame]
    """One table, a bounded part at a time."""
    notes: Sequence[str] = ()
    """What the user should know."""
