"""The steps of the loan flow."""

import shutil
from pathlib import Path
from typing import Any

import numpy as np
import xgboost

from fitmill.core.errors import InputError, name_some
from fitmill.core.grid import Cell, rank_cells
from fitmill.core.results import Evaluation, Leaderboard
from fitmill.core.settings import FileSettings
from fitmill.core.split import TEST, TRAIN, VALIDATION
from fitmill.loans import cleaning, columns, metrics, training
from fitmill.loans.cleaning import Loans
from fitmill.loans.columns import Schema
from fitmill.loans.encoder import Encoder
from fitmill.loans.fitting import Winner, expose_leak, fit_encoder
from fitmill.loans.labels import Target
from fitmill.loans.parameters import Task
from fitmill.loans.reasons import measure_importance
from fitmill.loans.settings import (
    HIGHER_WINS,
    Baseline,
    BoostingSettings,
    ColumnSettings,
    LabelSettings,
    LoansSplit,
)
from fitmill.loans.splitting import split_loans
from fitmill.loans.training import Rows
from fitmill.loans.trial import Trial, plan_trials
from fitmill.loans.validation import build_tables
from fitmill.reports import progress
from fitmill.storage import tables
from fitmill.storage.files import read_json, write_json
from fitmill.storage.models import load_loan_model, save_loan_model
from fitmill.storage.steps import Source, Step
from fitmill.tasks import grid
from fitmill.tasks.registration import write_evaluation
from fitmill.tasks.step import step


@step("ingest")
def ingest(
    out: Path, source: Source, data: FileSettings, label: LabelSettings, columns_: ColumnSettings
) -> None:
    """Read the file's cells."""
    grid.ingest_file(
        out,
        source,
        data,
        columns.known_names(label),
        lambda names: columns.worth_reading(names, label, columns_),
    )


@step("clean")
def clean(
    out: Path,
    raws: list[Step],
    test: Step | None,
    task: Task,
    label: LabelSettings,
    columns_: ColumnSettings,
    max_rejected: float,
) -> None:
    """Choose the columns, label the loans, and keep those that can teach or judge."""
    files = [tables.read_step_cells(raw.folder) for raw in raws]
    cleaned = cleaning.clean(files, task, label, columns_, max_rejected)
    if test:
        cleaned = cleaning.add_test_file(
            cleaned, tables.read_step_cells(test.folder), len(files), label, max_rejected
        )
    cleaning.require_trainable(cleaned, name_some(cells.source for cells in files))
    tables.write_table(out / "features.parquet", cleaned.loans.features)
    tables.write_table(out / "facts.parquet", cleaned.loans.facts)
    tables.write_table(out / "columns.parquet", cleaning.explain_columns(cleaned))
    tables.write_account(out, cleaned.account)
    about = {
        "schema": cleaned.choice.schema.model_dump(),
        "target": cleaned.target.model_dump(),
        "leaky": columns_.leaky,
    }
    write_json(out / "about.json", about)


def _read_about(cleaned: Step) -> tuple[Schema, Target, bool]:
    about = read_json(cleaned.folder / "about.json")
    return Schema.parse(about["schema"]), Target.parse(about["target"]), about["leaky"]


def _read_loans(cleaned: Step, features: list[str] | None = None) -> Loans:
    return Loans(
        tables.read_table(cleaned.folder / "features.parquet", features),
        tables.read_table(cleaned.folder / "facts.parquet"),
    )


def _read_parts(parts: Step) -> np.ndarray:
    return tables.read_column(parts.folder / "parts.parquet", "part")


def _read_encoder(encoded: Step) -> Encoder:
    return Encoder.parse(read_json(encoded.folder / "encoder.json"))


@step("split")
def split(out: Path, cleaned: Step, split: LoansSplit, seed: int) -> None:
    """Give each loan its part: out of time where there are issue dates."""
    parts, note = split_loans(
        tables.read_table(cleaned.folder / "facts.parquet"), _read_about(cleaned)[1].task, split, seed
    )
    tables.write_table(out / "parts.parquet", {"part": parts})
    write_json(out / "notes.json", [note])


@step("one-hot")
def one_hot(out: Path, cleaned: Step, parts: Step, vouched: list[str]) -> None:
    """Stop at a column that gives the label away, and fit the encoder on the training rows."""
    loans, part, (schema, target, leaky) = _read_loans(cleaned), _read_parts(parts), _read_about(cleaned)
    encoder = fit_encoder(loans, part, schema, target, vouched, leaky=leaky)
    write_json(out / "encoder.json", encoder.model_dump())


@step("dmatrix")
def dmatrix(out: Path, cleaned: Step, parts: Step, encoded: Step) -> None:
    """Write the training and validation matrices, with a category as the position of its hot column."""
    encoder, part = _read_encoder(encoded), _read_parts(parts)
    loans = _read_loans(cleaned, encoder.names)
    coded = encoder.code(loans.features)
    for name, rows in (("train", part == TRAIN), ("validation", part == VALIDATION)):
        tables.write_table(out / name / "matrix.parquet", coded[rows])
        tables.write_table(out / name / "labels.parquet", {"label": loans.labels[rows]})


def _read_rows(folder: Path) -> Rows:
    return Rows(
        tables.read_table(folder / "matrix.parquet"), tables.read_column(folder / "labels.parquet", "label")
    )


@step("plan")
def plan(
    out: Path, cleaned: Step, encoded: Step, boosting: BoostingSettings, has_gpu: bool, seed: int
) -> None:
    """List the runs that the settings ask for, and try XGBoost's parameters on a few rows."""
    _, target, leaky = _read_about(cleaned)
    trials = plan_trials(boosting, target, _read_encoder(encoded), leaky=leaky, seed=seed)
    write_json(out / "trials.json", [trial.model_dump(mode="json") for trial in trials])


def read_trials(planned: Step) -> list[Trial]:
    return [Trial.model_validate(stored) for stored in read_json(planned.folder / "trials.json")]


@step("train")
def train(out: Path, matrices: Step, encoded: Step, trial: Trial) -> None:
    """Boost one trial, for all of its round counts."""
    rows, validation = (_read_rows(matrices.folder / part) for part in ("train", "validation"))
    fit = training.run_trial(
        rows, _read_encoder(encoded), trial, validation, progress.reporter(trial.rounds[-1])
    )
    grid.write_fit(out, fit.curve, fit.cells)
    (out / "booster.ubj").write_bytes(fit.booster.save_raw())


@step("choose")
def choose(out: Path, fits: list[Step], metric: str) -> None:
    """Rank the cells by their validation scores."""
    curves, cells = zip(*(grid.read_fit(fit, number) for number, fit in enumerate(fits)), strict=True)
    ranked = rank_cells(
        (cell for trial in cells for cell in trial),
        metric,
        training.ADVICE,
        higher_wins=metric in HIGHER_WINS,
    )
    grid.write_leaderboard(out, Leaderboard(cells=ranked, metric=metric, notes=[]), curves)


def _read_winner(cell: Cell, cleaned: Step, planned: Step) -> Winner:
    return Winner(read_trials(planned)[cell.trial], cell, *_read_about(cleaned))


@step("evaluate")
def evaluate(
    out: Path,
    cleaned: Step,
    parts: Step,
    encoded: Step,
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
    encoder, part, board = _read_encoder(encoded), _read_parts(parts), grid.read_leaderboard(chosen)
    loans, winner = _read_loans(cleaned, encoder.names), _read_winner(board.cells[0], cleaned, planned)
    target = winner.target
    if len(board.cells) > 1 or (winner.trial.early_stopping and (part == VALIDATION).any()):
        trained = part != TEST
        model, rows = winner.fit(loans, trained, progress.reporter(winner.cell.iterations))
    else:
        trained = part == TRAIN
        rows = Rows(encoder.code(loans.features)[trained], loans.labels[trained])
        booster = xgboost.Booster(model_file=bytearray((fit.folder / "booster.ubj").read_bytes()))
        model = winner.finish(booster, rows.coded, encoder)
    test, facts = loans.select(part == TEST), loans.facts
    del loans
    test_rows = Rows(model.card.encoder.code(test.features), test.labels)
    predictions, scores, notes = (
        model.predict_coded(test_rows.coded),
        dict[str, dict[str, float]](),
        list[str](),
    )
    if baselines:
        from fitmill.loans.baselines import measure_baselines

        grades = facts["sub_grade"].to_numpy()[trained], test.facts["sub_grade"].to_numpy()
        scores, notes = measure_baselines(
            baselines, rows, test_rows, grades, model.card.encoder, target, seed
        )
    importance = measure_importance(model, rows.coded)
    evaluation = Evaluation(
        winner=winner.cell,
        metrics=metrics.measure(predictions, test.labels, target.task),
        baselines=scores,
        headline_metric={"binary": "auc", "multiclass": "log_loss"}.get(target.task, "rmse"),
        test_rows=len(test),
        notes=expose_leak(model, test_rows, importance) + notes,
        device=winner.trial.parameters["device"],
        leaky=model.card.leaky,
    )
    for name, table in (
        build_tables(predictions, test.facts, target, loss_given_default) | {"importance": importance}
    ).items():
        tables.write_table(out / "tables" / f"{name}.parquet", table)
    save_loan_model(out / "evaluated" / "model", model)
    plain = metrics.predict_base_rate(rows.labels, len(test), target.task, len(target.classes))
    losses = (metrics.row_losses(values, test.labels, target.task) for values in (predictions, plain))
    write_evaluation(
        out,
        evaluation,
        facts["identity"].to_numpy()[part != TEST],
        next(losses),
        next(losses),
        metrics.LOSS_NAMES[target.task],
    )


@step("refit")
def refit(out: Path, cleaned: Step, planned: Step, evaluated: Step, refit: bool) -> None:
    """Fit the winner on all rows but those of a test file, or keep the evaluated model."""
    folder, cell = evaluated.folder / "evaluated" / "model", grid.read_evaluation(evaluated).winner
    if refit:
        loans = _read_loans(cleaned, load_loan_model(folder).card.encoder.names)
        own, report = ~loans.facts["given_test"].to_numpy(), progress.reporter(cell.iterations)
        save_loan_model(out / "model", _read_winner(cell, cleaned, planned).fit(loans, own, report)[0])
    else:
        shutil.copytree(folder, out / "model")


@step("report")
def report(
    out: Path,
    title: str,
    cleaned: Step,
    parts: Step,
    planned: Step,
    chosen: Step,
    evaluated: Step,
    settings: dict[str, Any],
) -> None:
    """Write the validation report."""
    from fitmill.reports import loans, page  # matplotlib, which a reused report does not need.

    board, evaluation, curves = (
        grid.read_leaderboard(chosen),
        grid.read_evaluation(evaluated),
        grid.read_curves(chosen),
    )
    notes = [*evaluation.notes, *read_json(parts.folder / "notes.json")]
    found = {path.stem: tables.read_table(path) for path in (evaluated.folder / "tables").iterdir()}
    names = [trial.name for trial in read_trials(planned)]
    sections = loans.build_sections(board, curves, names, evaluation, found, settings["loss_given_default"])
    used = tables.read_table(cleaned.folder / "columns.parquet").sort_values(
        "used", ascending=False, kind="stable"
    )
    sections += [
        page.data_section(tables.read_account(cleaned.folder), "Loans kept and excluded"),
        page.Section(
            "Columns used and excluded", [f"{used['used'].sum()} of {len(used)} are used."], used, folded=True
        ),
    ]
    (out / "report.html").write_text(
        page.render(title, evaluation, notes, sections, settings), encoding="utf-8"
    )
    write_json(out / "notes.json", notes)


def score_champion(
    raws: list[Step], cleaned: Step, parts: Step, folder: Path
) -> tuple[np.ndarray, np.ndarray]:
    """The identity of each test row, and the champion's loss on it, both by the champion's own reading."""
    champion, target = load_loan_model(folder), _read_about(cleaned)[1]
    if not champion.card.target.agrees_with(target):
        raise InputError("the two predict different labels")
    facts = tables.read_table(cleaned.folder / "facts.parquet")[_read_parts(parts) == TEST]
    identities, predictions = [], []
    for number, rows in facts.groupby("file"):
        cells = tables.read_step_cells(raws[number].folder).take(rows["row"].to_numpy())
        features, identity = cleaning.reread(cells, champion.card.columns, champion.needed)
        identities.append(identity)
        predictions.append(champion.predict(features))
    return np.concatenate(identities), metrics.row_losses(
        np.concatenate(predictions), facts["label"].to_numpy(), target.task
    )
