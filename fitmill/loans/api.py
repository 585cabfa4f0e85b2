"""From a table of loans to a model in one call, and from a model to scores."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import Any, Literal

import pandas as pd
import pyarrow as pa

from fitmill.core.errors import InputError
from fitmill.core.spelling import FILE_ONLY, RUN_ONLY, Spelling, checking_keywords, refuse_unused
from fitmill.loans.boosting.training import run_trial
from fitmill.loans.boosting.trial import plan_trials
from fitmill.loans.data.cleaning import clean_tables, require_trainable
from fitmill.loans.data.columns import known_columns
from fitmill.loans.data.leakage import fit_screened_encoder
from fitmill.loans.data.splitting import split_loans
from fitmill.loans.model import LoanModel
from fitmill.loans.scoring import score_table
from fitmill.loans.selection import Recipe, choose, encode_for_grid, screen_winner
from fitmill.loans.settings import LoansSettings, ScoreSettings
from fitmill.reading.frames import keep_index, read_frame
from fitmill.storage.models import Provenance

_FIT_PARAMETERS = (
    "label",
    "columns",
    "split",
    "data",
    "score",
    "xgboost",
    "rounds",
    "early_stopping",
    "device",
    "metric",
    "seed",
)
_FIT = Spelling(LoansSettings, {name: name for name in _FIT_PARAMETERS})
_SCORE = Spelling(
    LoansSettings,
    {name: f"data.{name}" for name in ("absent", "decimal", "day_first", "max_rejected")}
    | {name: f"score.{name}" for name in ScoreSettings.model_fields},
)

_UNSET = LoansSettings()


@checking_keywords
def fit(
    frame: Any,
    *,
    label: Mapping[str, Any] | None = None,
    columns: Mapping[str, Any] | None = None,
    split: Mapping[str, Any] | None = None,
    data: Mapping[str, Any] | None = None,
    score: Mapping[str, Any] | None = None,
    xgboost: Mapping[str, Any] | None = None,
    rounds: int | Sequence[int] | None = None,
    early_stopping: int | None = None,
    device: Literal["auto", "cuda", "cpu"] | None = None,
    metric: str | None = None,
    seed: int | None = None,
    settings: Mapping[str, Any] | None = None,
) -> LoanModel:
    """Fit a model on all usable rows of a raw table, after validation rows have chosen it.

    The parameters are the settings of those names, with a dictionary for each table of them:
    `label={"column": "default"}`. None is a setting's default. `settings` takes any by its full name. One
    that would have no effect is refused.
    """
    arguments = locals()
    with _FIT.in_errors():
        given = _FIT.collect(arguments)
        refuse_unused(
            given,
            (*RUN_ONLY, "loss_given_default"),
            "only fitmill.train holds out a test and registers a model",
        )
        refuse_unused(given, FILE_ONLY, "the table is not read from a file")
        refuse_unused(given, ["data.absent", "score.as_of"], "it is for scoring")
        return _fit(frame, LoansSettings.parse(given))


def _fit(frame: Any, settings: LoansSettings) -> LoanModel:
    cleaned = clean_tables([read_frame(frame, settings.data, known_columns(settings))], settings.cleaning())
    require_trainable(cleaned)
    loans = cleaned.loans
    (window,) = split_loans(loans, settings.split.without_test(), settings.seed)
    encoder = fit_screened_encoder(loans, window, settings.columns.include)
    train, validation = encode_for_grid(loans, window, encoder)
    trials = plan_trials(settings, loans, window, encoder, settings.seed)
    fits = [run_trial(train, encoder, trial, validation) for trial in trials]
    selection = choose(trials, fits, (train, validation), encoder, settings.deciding_metric)
    screen_winner(selection, fits, loans, validation, encoder, settings.columns.include)
    leaderboard = selection.leaderboard
    del train, validation, fits
    model, _ = Recipe(trials, leaderboard, encoder).fit(loans)
    model = model.presented(settings.score, Path(settings.score.wording) if settings.score.wording else None)
    audit = replace(cleaned.audit, notes=list(map(_FIT.respell, cleaned.audit.notes)))
    return replace(model, provenance=Provenance(leaderboard.winner.name, leaderboard, audit))


@checking_keywords
def score(
    model: LoanModel,
    frame: Any,
    *,
    cutoff: float | None = None,
    as_of: str | date | None = None,
    bands: Mapping[str, float] | None = None,
    points: float | None = None,
    odds: float | None = None,
    doubling: float | None = None,
    wording: str | Path | None = None,
    absent: Sequence[str] | None = None,
    decimal: Literal[".", ","] | None = None,
    day_first: bool | None = None,
    max_rejected: float | None = None,
) -> pd.DataFrame:
    """The table that `fitmill loans score` writes, for a raw table of loans. It keeps a pandas index.

    From `cutoff` to `wording` the parameters are the `score.*` settings, and the others the `data.*` ones.
    """
    arguments = locals()
    if not isinstance(model, LoanModel):
        raise InputError(
            f"score takes a loan model and then a table, and was given a {type(model).__name__} first."
        )
    return keep_index(answer(model, frame, arguments).to_pandas(), frame)


def answer(model: LoanModel, table: Any, arguments: Mapping[str, Any]) -> pa.Table:
    """`score`, with its keywords in a mapping."""
    with _SCORE.in_errors():
        given = _SCORE.collect(dict.fromkeys(_SCORE.parameters) | dict(arguments))
        settings = LoansSettings.parse(given) if given else _UNSET
        raw = read_frame(table, settings.data, model.wanted, model.choose_columns)
        return score_table(model, raw, settings.data, settings.score)[0]
