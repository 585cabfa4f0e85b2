"""What both pipelines' steps write and read in the same way: cells, parts, trials, fits and results."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import TypeVar

import numpy as np
import pandas as pd

from fitmill.core.errors import InputError
from fitmill.core.grid import Candidate
from fitmill.core.results import Evaluation, Leaderboard
from fitmill.core.settings import FileSettings, Settings
from fitmill.reading.delimited import Request
from fitmill.reading.files import read_partitions
from fitmill.storage.files import read_json, write_json
from fitmill.storage.steps import Source, Step
from fitmill.storage.tables import read_column, read_table, write_raw_table, write_table

AnyTrial = TypeVar("AnyTrial", bound=Settings)


def ingest_file(out: Path, source: Source, settings: FileSettings, request: Request) -> None:
    """A folder for each piece of the file."""
    for number, candidates in enumerate(read_partitions(source.path, settings, request)):
        write_raw_table(out / f"{number:05}", candidates)
    if source.has_changed():
        raise InputError(
            f"{source.path.name} changed while it was being read. Run again once it is complete."
        )


def list_pieces(raw: Step) -> list[Path]:
    return sorted(path for path in raw.folder.iterdir() if path.is_dir())


def write_parts(out: Path, parts: np.ndarray, notes: Sequence[str]) -> None:
    write_table(out / "parts.parquet", {"part": parts})
    write_notes(out, notes)


def read_parts(split: Step) -> np.ndarray:
    return read_column(split.folder / "parts.parquet", "part")


def write_notes(out: Path, notes: Sequence[str]) -> None:
    write_json(out / "notes.json", notes)


def read_notes(step: Step) -> list[str]:
    return list(read_json(step.folder / "notes.json"))


def write_report(out: Path, page: str, notes: Sequence[str]) -> None:
    (out / "report.html").write_text(page, encoding="utf-8")
    write_notes(out, notes)


def write_trials(out: Path, trials: Sequence[Settings]) -> None:
    write_json(out / "trials.json", [trial.model_dump(mode="json") for trial in trials])


def read_trials(planned: Step, kind: type[AnyTrial]) -> list[AnyTrial]:
    return [kind.parse(stored) for stored in read_json(planned.folder / "trials.json")]


def write_fit(out: Path, curve: pd.DataFrame, candidates: Sequence[Candidate]) -> None:
    write_table(out / "curve.parquet", curve)
    write_json(out / "cells.json", [asdict(candidate) for candidate in candidates])


def read_fit(fit: Step, trial: int) -> tuple[pd.DataFrame, list[Candidate]]:
    candidates = [
        replace(Candidate(**stored), trial=trial) for stored in read_json(fit.folder / "cells.json")
    ]
    return read_table(fit.folder / "curve.parquet"), candidates


def write_leaderboard(out: Path, leaderboard: Leaderboard, curves: Sequence[pd.DataFrame]) -> None:
    write_json(out / "leaderboard.json", leaderboard.model_dump(mode="json"))
    write_table(
        out / "curves.parquet", pd.concat([curve.assign(trial=trial) for trial, curve in enumerate(curves)])
    )


def read_leaderboard(chosen: Step) -> Leaderboard:
    return Leaderboard.model_validate(read_json(chosen.folder / "leaderboard.json"))


def read_curves(chosen: Step) -> list[pd.DataFrame]:
    """By trial."""
    table = read_table(chosen.folder / "curves.parquet")
    trials = 1 + max(candidate.trial for candidate in read_leaderboard(chosen).candidates)
    curves = (table[table["trial"] == trial].drop(columns="trial") for trial in range(trials))
    return [curve.dropna(axis=1, how="all") if len(curve) else curve for curve in curves]


def write_evaluation(
    out: Path, evaluation: Evaluation, seen: np.ndarray, losses: np.ndarray, plain: np.ndarray, loss: str
) -> None:
    """`seen` identifies the rows that the evaluated model trained on; `plain` are the losses of their mean.

    The folder `evaluated` is kept with the run: the refitted model has seen every row, so next week's
    model is compared with this one.
    """
    seen.sort()
    write_table(out / "evaluated" / "seen.parquet", {"identity": seen})
    write_table(out / "losses.parquet", {"loss": losses, "plain": plain})
    write_json(out / "loss.json", loss)
    write_json(out / "evaluation.json", evaluation.model_dump(mode="json"))


def read_evaluation(evaluated: Step) -> Evaluation:
    return Evaluation.model_validate(read_json(evaluated.folder / "evaluation.json"))
