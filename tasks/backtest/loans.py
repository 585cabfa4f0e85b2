"""A backtest's own steps for loans."""

from collections.abc import Mapping
from dataclasses import replace
from typing import cast

from fitmill.core.backtest import Tried
from fitmill.core.plugins import Plugin
from fitmill.core.settings import BacktestOptions
from fitmill.loans.data.cleaning import CleanLoans
from fitmill.loans.evaluation.backtest import date_loans, plan_periods
from fitmill.loans.evaluation.followup import follow_up, select_later
from fitmill.loans.evaluation.metrics import measure
from fitmill.loans.model import LoanModel
from fitmill.loans.settings import CleaningSettings, LoansSettings
from fitmill.orchestration.step import step
from fitmill.storage.results import Batches
from fitmill.storage.steps import Step
from fitmill.tasks.backtest.periods import Timeline
from fitmill.tasks.loans import Trained
from fitmill.tasks.shared import Ingested, list_partitions


@step("date")
def date(*, raws: list[Step[Ingested]], cleaned: Step[CleanLoans], options: BacktestOptions) -> Timeline:
    """Find when each usable loan was issued and when its outcome was known, and count the periods back."""
    loans = cleaned.result.loans
    periods, notes = plan_periods(loans, options)
    return Timeline(
        Batches(date_loans(loans, list_partitions(raws), options)), periods, notes, cleaned.result.audit
    )


def for_mature_loans(settings: LoansSettings) -> LoansSettings:
    """A cut holds only mature loans, and its own dates would not show that."""
    return settings.model_copy(update={"label": settings.label.model_copy(update={"matured_only": False})})


@step("judge")
def judge(
    *,
    trained: Trained,
    later: list[Step[Ingested]],
    cleaning: CleaningSettings,
    baselines: list[str],
    plugins: Mapping[str, Plugin],
    seed: int,
) -> Tried:
    """Score the shipped model and the baselines on the loans issued in the period after its date."""
    from fitmill.loans.evaluation.baselines import predict_baselines  # scikit-learn's ensembles are slow.

    model, tested = cast(LoanModel, trained.shipped.result.model), trained.evaluated.result.evaluation
    raws, encoder = [load() for load in list_partitions(later)], model.card.encoder
    book = trained.chosen.prepared.cleaned.result.loans
    known, (loans, audit) = book.sample(), select_later(model, raws, cleaning)
    found = follow_up(model, loans, audit, raws, cleaning.columns.protected, tested.promised)
    grades = known.metadata["grade"].to_numpy(), loans.metadata["grade"].to_numpy()
    others, notes = predict_baselines(
        baselines, plugins, known.encode(encoder), loans.encode(encoder), grades, encoder, loans.target, seed
    )
    scores = {
        name: measure(other, loans.labels, loans.target.task, loans.weights) for name, other in others.items()
    }
    return Tried(
        tested.winner.name, len(book), tested.all_metrics, replace(found, baselines=scores, notes=notes)
    )
