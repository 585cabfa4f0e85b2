"""A small lender's book, and a training run on it with no services."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from fitmill.core.promotion import judge_challenger
from fitmill.loans.boosting.calibration import sigmoid
from fitmill.loans.boosting.training import run_trial
from fitmill.loans.boosting.trial import plan_trials
from fitmill.loans.data.cleaning import clean_tables
from fitmill.loans.data.leakage import fit_screened_encoder
from fitmill.loans.data.splitting import split_loans
from fitmill.loans.evaluation.gate import Gate
from fitmill.loans.evaluation.testing import evaluate
from fitmill.loans.selection import Recipe, choose, encode_for_grid
from fitmill.loans.settings import LoansSettings
from harness import as_raw

LABEL = {"column": "default"}
QUICK = {"label": LABEL, "rounds": 60}


def make_book(rows=3000, seed=0, months=24, shift=0.0):
    """Risk rises with debt and late payments, and falls with income. `shift` moves its logit."""
    random = np.random.default_rng(seed)
    income, debt = random.lognormal(10.6, 0.5, rows).round(), random.random(rows).round(2)
    late = random.poisson(0.5, rows)
    risk = -2.4 + shift + 2 * (debt - 0.5) + 0.5 * late - (np.log(income) - 10.6)
    return pd.DataFrame({
        "loan_id": [f"L{seed}-{row}" for row in range(rows)],
        "issue_date": (pd.Period("2020-01") + np.arange(rows) * months // rows).astype(str),
        "income": income,
        "debt": debt,
        "late": late,
        "phones": random.integers(1, 4, rows),
        "default": (random.random(rows) < sigmoid(risk)).astype(int),
    })  # fmt: skip


def clean(frame, **options):
    return clean_tables([as_raw(frame)], LoansSettings.parse({"label": LABEL} | options).cleaning())


def split(loans, **options):
    return next(split_loans(loans, LoansSettings.parse({"split": options}).split, 0))


class Run(NamedTuple):
    frame: pd.DataFrame
    loans: object
    window: object
    evaluated: object
    served: object

    def challenge(self, champion):
        gate = Gate(
            loans=self.loans,
            is_test=self.window.test,
            partitions=[lambda: as_raw(self.frame)],
            losses=self.evaluated.losses,
            served=self.served,
            champion=champion.evaluated.twin,
            champion_served=champion.served,
        )
        return judge_challenger(gate.gather(), LoansSettings().promotion)


def train(frame, **options):
    settings = LoansSettings.parse(QUICK | {"baselines": []} | options)
    loans = clean_tables([as_raw(frame)], settings.cleaning()).loans
    (window,) = split_loans(loans, settings.split, 0)
    encoder = fit_screened_encoder(loans, window, [])
    rows, trials = encode_for_grid(loans, window, encoder), plan_trials(settings, loans, window, encoder, 0)
    fits = [run_trial(rows[0], encoder, trial, rows[1]) for trial in trials]
    recipe = Recipe(
        trials, choose(trials, fits, rows, encoder, settings.deciding_metric).leaderboard, encoder
    )
    evaluated = evaluate(
        recipe,
        loans,
        window,
        fits[0].booster,
        baselines=settings.baselines,
        plugins={},
        loss_given_default=0.5,
        seed=0,
    )
    return Run(frame, loans, window, evaluated, recipe.fit(loans)[0])
