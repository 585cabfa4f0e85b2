"""What both pipelines' steps write and read in the same way: cells, fits and the leaderboard."""

from collections.abc import Collection, Sequence
from dataclasses import asdict, replace
from pathlib import Path

import pandas as pd

from fitmill.core.errors import InputError
from fitmill.core.grid import Cell
from fitmill.core.results import Evaluation, Leaderboard
from fitmill.core.settings import FileSettings
from fitmill.storage.delimited import Choose
from fitmill.storage.files import read_json, write_json
from fitmill.storage.reading import read_cells
from fitmill.storage.steps import Source, Step, digest_file
from fitmill.storage.tables import read_table, write_cells, write_table


def ingest_file(
    out: Path, source: Source, settings: FileSettings, known: Collection[str], choose: Choose = list
) -> None:
    write_cells(out, read_cells(source.path, settings, known, choose))
    if digest_file(source.path) != source.digest:
        raise InputError(
            f"{source.path.name} changed while it was being read. Run again once it is complete."
        )


def write_fit(out: Path, curve: pd.DataFrame, cells: Sequence[Cell]) -> None:
    write_table(out / "curve.parquet", curve)
    write_json(out / "cells.json", [asdict(cell) for cell in cells])


def read_fit(fit: Step, trial: int) -> tuple[pd.DataFrame, list[Cell]]:
    cells = [replace(Cell(**stored), trial=trial) for stored in read_json(fit.folder / "cells.json")]
    return read_table(fit.folder / "curve.parquet"), cells


def write_leaderboard(out: Path, board: Leaderboard, curves: Sequence[pd.DataFrame]) -> None:
    write_json(out / "leaderboard.json", board.model_dump(mode="json"))
    write_table(
        out / "curves.parquet", pd.concat([curve.assign(trial=trial) for trial, curve in enumerate(curves)])
    )


def read_leaderboard(chosen: Step) -> Leaderboard:
    return Leaderboard.model_validate(read_json(chosen.folder / "leaderboard.json"))


def read_curves(chosen: Step) -> list[pd.DataFrame]:
    """By trial."""
    table = read_table(chosen.folder / "curves.parquet")
    trials = 1 + max(cell.trial for cell in read_leaderboard(chosen).cells)
    curves = (table[table["trial"] == trial].drop(columns="trial") for trial in range(trials))
    return [curve.dropna(axis=1, how="all") if len(curve) else curve for curve in curves]


def read_evaluation(evaluated: Step) -> Evaluation:
    return Evaluation.model_validate(read_json(evaluated.folder / "evaluation.json"))
