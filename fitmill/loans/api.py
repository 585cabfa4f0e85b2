"""From a table of loans to a model in one call."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fitmill.core.grid import rank_candidates
from fitmill.core.raw import RawTable
from fitmill.core.split import TRAIN, VALIDATION
from fitmill.loans.boosting.training import ADVICE, Rows, run_trial
from fitmill.loans.boosting.trial import plan_trials
from fitmill.loans.data.cleaning import clean, require_trainable
from fitmill.loans.data.splitting import split_loans
from fitmill.loans.fitting import Winner, fit_encoder
from fitmill.loans.model import LoanModel
from fitmill.loans.scoring import score_file
from fitmill.loans.settings import HIGHER_WINS, LoanFileSettings, LoansSettings


def fit(frame: pd.DataFrame, **options: Any) -> LoanModel:
    """Fit a model on all usable rows of a raw table, after validation rows have chosen and calibrated it.

    `options` are the settings, with a dictionary for each table: `label={"column": "default"}`.
    """
    settings = LoansSettings.parse(options)
    cleaned = clean(
        [RawTable.from_frame(frame)],
        settings.task,
        settings.label,
        settings.columns,
        settings.data.max_rejected,
    )
    require_trainable(cleaned, "the table")
    loans, schema, target, leaky = (
        cleaned.loans,
        cleaned.choice.schema,
        cleaned.target,
        settings.columns.leaky,
    )
    parts, _ = split_loans(loans.metadata, target.task, settings.split.without_test(), settings.seed)
    encoder = fit_encoder(loans, parts, schema, target, settings.columns.include, leaky=leaky)
    coded = encoder.code(loans.features)
    train, validation = (
        Rows(coded[parts == part], loans.labels[parts == part]) for part in (TRAIN, VALIDATION)
    )
    trials = plan_trials(settings, target, encoder, leaky=leaky, seed=settings.seed)
    candidates = [
        replace(candidate, trial=number)
        for number, trial in enumerate(trials)
        for candidate in run_trial(train, encoder, trial, validation).candidates
    ]
    metric = settings.deciding_metric
    best = rank_candidates(candidates, metric, ADVICE, higher_wins=metric in HIGHER_WINS)[0]
    used = replace(loans, features=loans.features[encoder.names])
    return Winner(trials[best.trial], best, schema, target, leaky).fit(used, np.ones(len(loans), bool))[0]


def score(model: LoanModel, frame: pd.DataFrame) -> pd.DataFrame:
    """The table that `fitmill loans score` writes, for a raw table of loans."""
    names = list(map(str, frame.columns))
    read = frame.loc[:, np.isin(names, model.choose_columns(names))]
    return score_file(model, RawTable.from_frame(read), LoanFileSettings())[0]
