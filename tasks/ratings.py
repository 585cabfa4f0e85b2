"""The steps of the ratings flow."""

import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fitmill.core.grid import rank_candidates
from fitmill.core.results import Evaluation, Leaderboard
from fitmill.core.settings import FileSettings
from fitmill.core.split import TEST
from fitmill.orchestration.step import step
from fitmill.ratings import cleaning, names, ranking, splitting, training
from fitmill.ratings.data import Ratings
from fitmill.ratings.diagnosis import diagnose
from fitmill.ratings.evaluation import measure_baselines, pair_up
from fitmill.ratings.factors import Factors
from fitmill.ratings.metrics import clip
from fitmill.ratings.model import RatingsModel
from fitmill.ratings.settings import Baseline, DataSettings, ModelSettings, RankingSettings, RatingsSplit
from fitmill.ratings.trial import Trial, plan_trials
from fitmill.reading.delimited import Request
from fitmill.reports import progress
from fitmill.storage import tables
from fitmill.storage.files import read_json, write_json
from fitmill.storage.models import load_factors, load_ratings_model, save_factors, save_ratings_model
from fitmill.storage.steps import Source, Step
from fitmill.tasks import grid
from fitmill.tasks.batch import read_items_file

Scale = tuple[float, float] | None


class Choice(NamedTuple):
    """The steps up to the choice of a winner."""

    cleaned: Step
    parts: Step
    planned: Step
    chosen: Step
    ranked: Step | None


@step("ingest")
def ingest(out: Path, source: Source, data: FileSettings) -> None:
    """Read the file's cells."""
    grid.ingest_file(out, source, data, Request(names.KNOWN))


@step("clean")
def clean(out: Path, raw: Step, items: Source | None, data: DataSettings) -> None:
    """Melt a wide sheet, and keep one rating per user and item."""
    ratings, audit, titles = cleaning.clean(tables.load_raw_table(grid.list_pieces(raw)[0]), data)
    if items:
        titles = read_items_file(items.path)
    tables.write_ratings(out, ratings)
    tables.write_titles(out, titles)
    tables.write_audit(out, audit)


@step("split")
def split(out: Path, cleaned: Step, test: Step | None, split: RatingsSplit, seed: int) -> None:
    """Give each rating its part. A pair that the test file has too never trains."""
    ratings = tables.read_ratings(cleaned.folder, with_times=split.kind == "time")
    given = tables.read_ratings(test.folder) if test else None
    parts = splitting.split_ratings(ratings, split, seed, given)
    tables.write_ratings(out / "test", given or replace(ratings, times=None).select(parts == TEST))
    shared = int((parts == TEST).sum()) if given else 0
    grid.write_parts(
        out, parts, [f"{shared:,} ratings are in the test file too, and do not train."] * bool(shared)
    )


@step("center")
def center(out: Path, cleaned: Step, parts: Step, fold: int | None, centered: bool) -> None:
    """Take a fold's training rows, less their mean, and its validation rows."""
    train, validation = splitting.take_fold(tables.read_ratings(cleaned.folder), grid.read_parts(parts), fold)
    tables.write_ratings(out / "train", train.centered() if centered else train)
    tables.write_ratings(out / "validation", validation)


@step("plan")
def plan(out: Path, folds: list[Step], model: ModelSettings, seed: int) -> None:
    """List the fits that the settings ask for."""
    validated = read_json(folds[-1].folder / "validation" / "ratings.json")["rows"] > 0
    trials, notes = plan_trials(
        tables.read_ratings(folds[0].folder / "train"), model, seed, validated=validated
    )
    grid.write_trials(out, trials)
    grid.write_notes(out, notes)


@step("train")
def train(out: Path, fold: Step, model: Trial, metric: str, scale: Scale) -> None:
    """Fit one trial, for all of its iteration counts."""
    rows, validation = (tables.read_ratings(fold.folder / part) for part in ("train", "validation"))
    fit = training.run_trial(
        rows, model, validation, metric=metric, scale=scale, report=progress.reporter(model.iterations[-1])
    )
    grid.write_fit(out, fit.curve, fit.candidates)
    if fit.factors:
        save_factors(out / "factors", fit.factors)


@step("choose")
def choose(out: Path, planned: Step, fits: list[list[Step]], metric: str) -> None:
    """Rank the cells by their validation scores. `fits` are by trial and then by fold."""
    cells, curves = [], []
    for number, folds in enumerate(fits):
        fold_curves, fold_cells = zip(*(grid.read_fit(fit, number) for fit in folds), strict=True)
        cells += training.merge_folds(fold_cells)
        curves.append(training.merge_curves(fold_curves))
    ranked = rank_candidates(cells, metric, training.ADVICE)
    notes = grid.read_notes(planned) + diagnose(grid.read_trials(planned, Trial), curves, ranked, metric)
    grid.write_leaderboard(out, Leaderboard(candidates=ranked, metric=metric, notes=notes), curves)


@step("rank")
def rank(out: Path, fold: Step, fit: Step, rankers: RankingSettings, seed: int) -> None:
    """Choose on validation rows how lists are ranked."""
    rows, validation = (tables.read_ratings(fold.folder / part) for part in ("train", "validation"))
    name, scores = ranking.compare_rankers(
        rows, validation, load_factors(fit.folder / "factors"), rankers, seed
    )
    write_json(out / "ranker.json", {"name": name, "settings": rankers.model_dump(), "validation": scores})


def _read_ranker(ranked: Step) -> tuple[str, RankingSettings]:
    stored = read_json(ranked.folder / "ranker.json")
    return stored["name"], RankingSettings.parse(stored["settings"])


def _finish(ratings: Ratings, factors: Factors, choice: Choice, scale: Scale, seed: int) -> RatingsModel:
    ranker = None
    if choice.ranked:
        name, settings = _read_ranker(choice.ranked)
        ranker = ranking.fit_ranker(name, ratings, factors, settings, seed)
    return RatingsModel(
        ratings, factors, scale or ratings.scale, ranker, tables.read_titles(choice.cleaned.folder)
    )


@step("evaluate")
def evaluate(out: Path, choice: Choice, baselines: list[Baseline], scale: Scale, seed: int) -> None:
    """Fit the winner on training and validation rows, and score it and the baselines on the test rows."""
    rows = tables.read_ratings(choice.cleaned.folder).select(grid.read_parts(choice.parts) != TEST)
    test, leaderboard = (
        tables.read_ratings(choice.parts.folder / "test"),
        grid.read_leaderboard(choice.chosen),
    )
    trials, report = (
        grid.read_trials(choice.planned, Trial),
        progress.reporter(leaderboard.candidates[0].iterations),
    )
    factors, place = training.fit_best(rows, trials, leaderboard.candidates, report)
    model, pairs = _finish(rows, factors, choice, scale, seed), pair_up(rows, test, scale)
    scores, notes = measure_baselines(baselines, rows, pairs, seed)
    if place:
        notes.append(
            f"{leaderboard.candidates[0].name} diverged once the validation rows were added, so a later cell wins."
        )
    if cold := pairs.cold.sum():
        notes.append(
            f"{cold:,} of {len(test):,} test rows are cold: their user or item has no training rating."
        )
    lists = {}
    if choice.ranked and model.ranker:
        settings = _read_ranker(choice.ranked)[1]
        rankers = (model.ranker, ranking.fit_ranker("popularity", rows, None, settings, seed))
        lists = {
            ranker.name: found
            for ranker in rankers
            if (found := ranking.judge_lists(ranker, rows, test, settings))
        }
    predictions = clip(factors.score(pairs.users, pairs.items), pairs.scale)
    evaluation = Evaluation(
        winner=leaderboard.candidates[place],
        metrics=pairs.measure(predictions),
        baselines=scores,
        headline_metric=leaderboard.metric,
        train_rows=len(rows),
        test_rows=len(test),
        notes=notes,
        lists=lists,
    )
    save_ratings_model(out / "evaluated" / "model", model)
    losses, plain = np.square(predictions - test.values), np.square(test.values - rows.mean)
    grid.write_evaluation(out, evaluation, rows.identities(), losses, plain, "squared error")


@step("refit")
def refit(out: Path, choice: Choice, evaluated: Step, refit: bool, scale: Scale, seed: int) -> None:
    """Fit the winner on all rows, or keep the evaluated model."""
    evaluation, factors, notes = grid.read_evaluation(evaluated), None, []
    if refit and evaluation.test_rows:
        rows, winner = tables.read_ratings(choice.cleaned.folder), evaluation.winner
        if factors := training.fit_candidate(
            rows, grid.read_trials(choice.planned, Trial), winner, progress.reporter(winner.iterations)
        ):
            save_ratings_model(out / "model", _finish(rows, factors, choice, scale, seed))
        else:
            notes.append(
                f"{winner.name} diverged on all rows, so the model is the one without the test rows."
            )
    if not factors:
        shutil.copytree(evaluated.folder / "evaluated" / "model", out / "model")
    grid.write_notes(out, notes)


@step("report")
def report(
    out: Path, title: str, choice: Choice, evaluated: Step, final: Step, settings: dict[str, Any]
) -> None:
    """Write the HTML report."""
    from fitmill.reports import page, ratings  # matplotlib, which a reused report does not need.

    leaderboard, evaluation = grid.read_leaderboard(choice.chosen), grid.read_evaluation(evaluated)
    names, model = (
        [trial.name for trial in grid.read_trials(choice.planned, Trial)],
        load_ratings_model(final.folder / "model"),
    )
    sections = ratings.build_sections(leaderboard, grid.read_curves(choice.chosen), names, evaluation, model)
    sections.append(page.data_section(tables.read_audit(choice.cleaned.folder)))
    notes = [*grid.read_notes(choice.parts), *leaderboard.notes, *evaluation.notes, *grid.read_notes(final)]
    grid.write_report(out, page.render(title, evaluation, notes, sections, settings), notes)


def score_champion(parts: Step, folder: Path) -> tuple[np.ndarray, np.ndarray]:
    """The identity of each test row, and the champion's loss on it."""
    test, champion = tables.read_ratings(parts.folder / "test"), load_ratings_model(folder)
    users, items = test.indexed_by(champion.history.user_ids, champion.history.item_ids)
    return test.identities(), np.square(
        clip(champion.factors.score(users, items), champion.scale) - test.values
    )
