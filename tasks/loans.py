"""The steps of the loan flow."""

import math
import shutil
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xgboost

from fitmill.core.errors import InputError, name_some
from fitmill.core.grid import Candidate, rank_candidates
from fitmill.core.results import Leaderboard
from fitmill.core.settings import FileSettings
from fitmill.core.split import TEST, TRAIN, VALIDATION
from fitmill.loans.boosting import training
from fitmill.loans.boosting.parameters import Task
from fitmill.loans.boosting.training import Rows
from fitmill.loans.boosting.trial import Trial, plan_trials
from fitmill.loans.data import cleaning, columns
from fitmill.loans.data.encoder import Encoder
from fitmill.loans.data.splitting import split_loans
from fitmill.loans.evaluation import metrics
from fitmill.loans.evaluation.testing import evaluate_model
from fitmill.loans.fitting import Winner, fit_encoder
from fitmill.loans.model import LoanModel
from fitmill.loans.scoring import predict_and_identify
from fitmill.loans.settings import (
    HIGHER_WINS,
    Baseline,
    BoostingSettings,
    ColumnSettings,
    LabelSettings,
    LoansSplit,
)
from fitmill.orchestration.step import step
from fitmill.reading.delimited import Request
from fitmill.reports import progress
from fitmill.storage import tables
from fitmill.storage.files import read_json, write_json
from fitmill.storage.loans import StoredLoans, write_loans
from fitmill.storage.models import load_loan_model, save_loan_model
from fitmill.storage.steps import Source, Step
from fitmill.tasks import grid


class Prepared(NamedTuple):
    """The steps before any training."""

    cleaned: Step
    parts: Step
    encoded: Step


@step("ingest")
def ingest(
    out: Path,
    source: Source,
    data: FileSettings,
    label: LabelSettings,
    columns_: ColumnSettings,
    piece_mib: int | None,
) -> None:
    """Read the file's cells, whole or in pieces."""
    choose = partial(columns.worth_reading, label=label, settings=columns_)
    grid.ingest_file(
        out, source, data, Request(columns.known_names(label), choose, 2**20 * (piece_mib or math.inf))
    )


@step("clean")
def clean(
    out: Path,
    raws: list[Step],
    has_test: bool,
    task: Task,
    label: LabelSettings,
    columns_: ColumnSettings,
    max_rejected: float,
    sample_rows: int | None,
) -> None:
    """Choose the columns, label the loans, and keep those that can teach or judge."""
    pieces = [grid.list_pieces(raw) for raw in raws]
    if sample_rows:
        from fitmill.tasks import partitions

        cleaned, metadata = partitions.clean(
            out, pieces, has_test, task, label, columns_, max_rejected, sample_rows
        )
    else:
        files = [tables.load_raw_table(whole) for (whole,) in pieces]
        test = files.pop() if has_test else None
        cleaned = cleaning.clean(files, task, label, columns_, max_rejected, test)
        metadata = cleaned.loans.metadata.assign(sampled=True)
    sources = [read_json(first / "cells.json")["source"] for first, *_ in pieces[: len(pieces) - has_test]]
    cleaning.require_trainable(cleaned, name_some(sources))
    write_loans(out, cleaned, metadata, columns_.leaky)


def _read_encoder(encoded: Step) -> Encoder:
    return Encoder.parse(read_json(encoded.folder / "encoder.json"))


@step("split")
def split(out: Path, cleaned: Step, split: LoansSplit, seed: int) -> None:
    """Give each loan its part: out of time where there are issue dates."""
    stored = StoredLoans(cleaned.folder)
    parts, note = split_loans(stored.metadata, stored.target.task, split, seed)
    grid.write_parts(out, parts, [note])


@step("one-hot")
def one_hot(out: Path, cleaned: Step, parts: Step, allowed: list[str]) -> None:
    """Stop at a column that gives the label away, and fit the encoder on the training rows."""
    stored = StoredLoans(cleaned.folder)
    encoder = fit_encoder(
        stored.sample(),
        grid.read_parts(parts)[stored.sampled],
        stored.schema,
        stored.target,
        allowed,
        leaky=stored.leaky,
    )
    write_json(out / "encoder.json", encoder.model_dump())


@step("dmatrix")
def dmatrix(out: Path, prepared: Prepared) -> None:
    """Write the training and validation matrices, with a category as the position of its hot column."""
    stored, encoder = StoredLoans(prepared.cleaned.folder), _read_encoder(prepared.encoded)
    loans, part = stored.sample(encoder.names), grid.read_parts(prepared.parts)[stored.sampled]
    coded = encoder.code(loans.features)
    for name, rows in (("train", part == TRAIN), ("validation", part == VALIDATION)):
        tables.write_table(out / name / "matrix.parquet", coded[rows])
        tables.write_table(out / name / "labels.parquet", {"label": loans.labels[rows]})


def _read_rows(folder: Path) -> Rows:
    return Rows(
        tables.read_table(folder / "matrix.parquet"), tables.read_column(folder / "labels.parquet", "label")
    )


@step("plan")
def plan(out: Path, prepared: Prepared, boosting: BoostingSettings, has_gpu: bool, seed: int) -> None:
    """List the runs that the settings ask for, and try XGBoost's parameters on a few rows."""
    stored = StoredLoans(prepared.cleaned.folder)
    grid.write_trials(
        out,
        plan_trials(boosting, stored.target, _read_encoder(prepared.encoded), leaky=stored.leaky, seed=seed),
    )


@step("train")
def train(out: Path, prepared: Prepared, matrices: Step, trial: Trial) -> None:
    """Boost one trial, for all of its round counts."""
    stored, encoder = StoredLoans(prepared.cleaned.folder), _read_encoder(prepared.encoded)
    validation = _read_rows(matrices.folder / "validation")
    if stored.is_partitioned:
        from fitmill.tasks import partitions

        part = grid.read_parts(prepared.parts)
        fit = partitions.boost(stored, part == TRAIN, encoder, trial, part == VALIDATION, validation)
    else:
        fit = training.run_trial(
            _read_rows(matrices.folder / "train"),
            encoder,
            trial,
            validation,
            progress.reporter(trial.rounds[-1]),
        )
    grid.write_fit(out, fit.curve, fit.candidates)
    (out / "booster.ubj").write_bytes(fit.booster.save_raw())


@step("choose")
def choose(out: Path, fits: list[Step], metric: str) -> None:
    """Rank the cells by their validation scores."""
    curves, by_trial = zip(*(grid.read_fit(fit, number) for number, fit in enumerate(fits)), strict=True)
    cells = [cell for trial in by_trial for cell in trial]
    ranked = rank_candidates(cells, metric, training.ADVICE, higher_wins=metric in HIGHER_WINS)
    grid.write_leaderboard(out, Leaderboard(candidates=ranked, metric=metric, notes=[]), curves)


def _read_winner(cell: Candidate, stored: StoredLoans, planned: Step) -> Winner:
    return Winner(
        grid.read_trials(planned, Trial)[cell.trial], cell, stored.schema, stored.target, stored.leaky
    )


def _fit_again(
    winner: Winner, stored: StoredLoans, loans: cleaning.Loans, among: np.ndarray
) -> tuple[LoanModel, Rows]:
    """`among` is a mask over all loans, and `loans` is their sample."""

    def boost(rows: Rows, encoder: Encoder, trial: Trial) -> xgboost.Booster:
        if stored.is_partitioned:
            from fitmill.tasks import partitions

            return partitions.boost(stored, among, encoder, trial).booster
        return training.train_again(rows, encoder, trial, progress.reporter(trial.rounds[-1]))

    return winner.fit(loans, among[stored.sampled], boost)


@step("evaluate")
def evaluate(
    out: Path,
    prepared: Prepared,
    planned: Step,
    chosen: Step,
    fit: Step,
    baselines: list[Baseline],
    loss_given_default: float,
    seed: int,
) -> None:
    """Score the winner and the baselines on the test rows.

    Where validation rows had something to choose, the winner is first fitted with them too.
    """
    stored, encoder, cells = (
        StoredLoans(prepared.cleaned.folder),
        _read_encoder(prepared.encoded),
        grid.read_leaderboard(chosen).candidates,
    )
    loans, part, winner = (
        stored.sample(encoder.names),
        grid.read_parts(prepared.parts),
        _read_winner(cells[0], stored, planned),
    )
    if len(cells) > 1 or (winner.trial.early_stopping and (part == VALIDATION).any()):
        trained = (part != TEST)[stored.sampled]
        model, rows = _fit_again(winner, stored, loans, part != TEST)
    else:
        trained = (part == TRAIN)[stored.sampled]
        rows = Rows(encoder.code(loans.features)[trained], loans.labels[trained])
        model = winner.finish(
            xgboost.Booster(model_file=bytearray((fit.folder / "booster.ubj").read_bytes())),
            rows.coded,
            encoder,
        )
    grades, test = loans.metadata["sub_grade"].to_numpy()[trained], loans.select(part[stored.sampled] == TEST)
    del loans
    result = evaluate_model(model, winner, rows, grades, test, baselines, loss_given_default, seed)
    for name, table in result.tables.items():
        tables.write_table(out / "tables" / f"{name}.parquet", table)
    save_loan_model(out / "evaluated" / "model", model)
    seen = stored.metadata["identity"].to_numpy()[part != TEST]
    grid.write_evaluation(
        out,
        result.evaluation,
        seen,
        result.losses,
        result.plain_losses,
        metrics.LOSS_NAMES[stored.target.task],
    )


@step("refit")
def refit(out: Path, cleaned: Step, planned: Step, evaluated: Step, refit: bool) -> None:
    """Fit the winner on all rows but those of a test file, or keep the evaluated model."""
    folder, stored = evaluated.folder / "evaluated" / "model", StoredLoans(cleaned.folder)
    own = ~stored.metadata["given_test"].to_numpy()
    if refit and grid.read_evaluation(evaluated).train_rows < own[stored.sampled].sum():
        winner, names = (
            _read_winner(grid.read_evaluation(evaluated).winner, stored, planned),
            load_loan_model(folder).card.encoder.names,
        )
        save_loan_model(out / "model", _fit_again(winner, stored, stored.sample(names), own)[0])
    else:
        shutil.copytree(folder, out / "model")


@step("report")
def report(
    out: Path,
    title: str,
    prepared: Prepared,
    planned: Step,
    chosen: Step,
    evaluated: Step,
    settings: dict[str, Any],
) -> None:
    """Write the validation report."""
    from fitmill.reports import loans, page  # matplotlib, which a reused report does not need.

    evaluation, folder = grid.read_evaluation(evaluated), prepared.cleaned.folder
    found = {path.stem: tables.read_table(path) for path in (evaluated.folder / "tables").iterdir()}
    names = [trial.name for trial in grid.read_trials(planned, Trial)]
    sections = [
        *loans.build_sections(
            grid.read_leaderboard(chosen),
            grid.read_curves(chosen),
            names,
            evaluation,
            found,
            settings["loss_given_default"],
        ),
        page.data_section(tables.read_audit(folder), "Loans kept and excluded"),
        loans.columns_section(tables.read_table(folder / "columns.parquet")),
    ]
    notes = [*evaluation.notes, *grid.read_notes(prepared.parts)]
    grid.write_report(out, page.render(title, evaluation, notes, sections, settings), notes)


def score_champion(raws: list[Step], prepared: Prepared, folder: Path) -> tuple[np.ndarray, np.ndarray]:
    """The identity of each test row, and the champion's loss on it, both by the champion's own reading."""
    champion, stored = load_loan_model(folder), StoredLoans(prepared.cleaned.folder)
    if not champion.card.target.agrees_with(stored.target):
        raise InputError("the two predict different labels")
    test, pieces = (
        stored.metadata[(grid.read_parts(prepared.parts) == TEST) & stored.sampled],
        [piece for raw in raws for piece in grid.list_pieces(raw)],
    )
    answers = [
        predict_and_identify(champion, tables.load_raw_table(pieces[piece]).take(rows.to_numpy()))
        for piece, rows in test.groupby("partition")["row"]
    ]
    predictions, identities = (np.concatenate(column) for column in zip(*answers, strict=True))
    return identities, metrics.row_losses(predictions, test["label"].to_numpy(), stored.target.task)
