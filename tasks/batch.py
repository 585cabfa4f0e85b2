"""A registered model on a user's file. The command line and scheduled flows share these; no Prefect here."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from fitmill.core.raw import RawTable
from fitmill.core.settings import FileSettings
from fitmill.loans.settings import LoansSettings
from fitmill.ratings import names, queries
from fitmill.ratings.model import RatingsModel
from fitmill.ratings.settings import RatingsSettings
from fitmill.reading.files import read_raw_table
from fitmill.storage.models import load_loan_model, load_ratings_model
from fitmill.storage.workspace import Workspace
from fitmill.tracking.versions import MODEL_FILES, Version, artifact_folder, resolve

if TYPE_CHECKING:
    from fitmill.loans.model import LoanModel


@contextmanager
def open_ratings_model(
    workspace: Workspace, name: str, reference: str | None
) -> Iterator[tuple[RatingsModel, Version]]:
    version = resolve(workspace, "ratings", name, reference)
    with artifact_folder(workspace, version, MODEL_FILES) as folder:
        yield load_ratings_model(folder), version


def read_items_file(path: Path) -> pd.Series:
    return queries.read_titles(read_raw_table(path, FileSettings(), names.KNOWN))


def predict_file(
    model: RatingsModel, path: Path, settings: RatingsSettings
) -> tuple[pd.DataFrame, list[str]]:
    """The predictions, and what the user should know."""
    table = queries.predict_pairs(model, read_raw_table(path, settings.data, names.KNOWN), settings.data)
    queries.refuse_strangers(table, model, path.name)
    counts = table["source"].value_counts().drop("model", errors="ignore")
    listed = ", ".join(f"{count:,} {source}" for source, count in counts.items())
    return table, [f"{counts.sum():,} predictions are fallbacks: {listed}."] * bool(len(counts))


def open_loan_model(
    workspace: Workspace, path: Path, settings: LoansSettings, reference: str | None
) -> tuple["LoanModel", Version, RawTable]:
    """The model, and the cells of a file that it needs."""
    version = resolve(workspace, "loans", settings.name, reference)
    with artifact_folder(workspace, version, MODEL_FILES) as folder:
        model = load_loan_model(folder)
    return model, version, read_raw_table(path, settings.data, model.wanted, model.choose_columns)
