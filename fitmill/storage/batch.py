"""A model on a user's file: what the command line and scheduled flows ask for, and what they get."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Generic

import pandas as pd

from fitmill.core.pipelines import AnySettings


@dataclass(frozen=True)
class Batch(Generic[AnySettings]):
    settings: AnySettings
    files: Sequence[Path] = ()
    """The last is read."""
    n: int = 10
    """The length of a list."""
    items: Path | None = None
    """A catalogue in the place of the model's own."""
    where: Sequence[str] = ()
    only: Path | None = None
    exclude: Path | None = None
    root: Path = Path()
    """The workspace, from which the paths among the settings start."""


@dataclass(frozen=True)
class Output:
    tables: Iterable[pd.DataFrame]
    """One table, a bounded part at a time."""
    notes: Sequence[str] = ()
    """What the user should know."""
