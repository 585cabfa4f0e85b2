"""A finished loan model on loans that have ended since."""

from collections.abc import Sequence
from functools import partial
from typing import cast

import numpy as np

from fitmill.core.audit import RowAudit
from fitmill.core.errors import InputError
from fitmill.core.followup import TRAINED_ON, FollowUp, Promise, Standing, judge_mean, judge_promise
from fitmill.core.metrics import Metrics
from fitmill.core.raw import RawTable
from fitmill.loans.data.columns import header_names, worth_reading
from fitmill.loans.data.features import name_month, require_columns
from fitmill.loans.data.filtering import filter_loans, read_partition
from fitmill.loans.data.loans import Loans, hold_partition
from fitmill.loans.evaluation.groups import FEWEST_LOANS, jeffreys_test
from fitmill.loans.evaluation.metrics import HEADLINE_METRICS, measure, relative, row_losses
from fitmill.loans.evaluation.review import Judged, review
from fitmill.loans.model import LoanModel
from fitmill.loans.settings import CleaningSettings, LoansSettings
from fitmill.reading.files import read_raw_tables
from fitmill.reading.sources import DataFile
from fitmill.storage.models import Twin

RATE_TOLERANCE = 0.1
"""The bad rate may differ from the mean probability by this share of that."""
RATE_LEVEL = 0.005
"""Of each one-sided test. It is strict, since a model is evaluated again and again."""


def follow_files(
    model: LoanModel, twin: Twin, files: Sequence[DataFile], settings: LoansSettings, promised: Metrics
) -> FollowUp:
    choose = partial(worth_reading, label=settings.label, settings=settings.columns)
    known = header_names(settings.label) | model.wanted
    raws = list(read_raw_tables(files, settings.data, known, choose))
    later, audit = select_later(model, raws, settings.cleaning())
    is_trained = _find_trained(model, twin, later)
    audit.count(TRAINED_ON, int(is_trained.sum()))
    return follow_up(model, later.select(~is_trained), audit, raws, settings.columns.protected, promised)


def select_later(
    model: LoanModel, raws: Sequence[RawTable], settings: CleaningSettings
) -> tuple[Loans, RowAudit]:
    """The loans that are finished and mature, read as the model's own were."""
    card, files, partitions = model.card, [], []
    for number, raw in enumerate(raws):
        require_columns(raw, model.needed, settings.absent)
        if not raw.find([card.target.column]):
            raise InputError(
                f"{raw.source} has no outcomes: it lacks the model's label, {card.target.column}."
            )
        features, rows = read_partition(raw, card.columns, card.target, settings)
        files.append([rows])
        partitions.append(hold_partition(number, features))
    metadata, audit = filter_loans(files, card.columns, card.target, settings, has_test=False)
    return Loans(card.columns, card.target, card.leaky, metadata, partitions), audit


def _find_trained(model: LoanModel, twin: Twin, loans: Loans) -> np.ndarray:
    is_seen = np.isin(loans.identities, twin.seen)
    if model.booster.save_raw() == cast(LoanModel, twin.model).booster.save_raw():
        return is_seen
    if "outcomes" in twin.tables:
        return np.isin(loans.identities, twin.tables["outcomes"]["identity"])
    if is_seen.any():
        raise InputError(
            f"The model trained on {int(is_seen.sum()):,} of these loans and perhaps on others, which its "
            "format does not record. Give only loans that it did not train on."
        )
    return is_seen


def follow_up(
    model: LoanModel,
    later: Loans,
    audit: RowAudit,
    raws: Sequence[RawTable],
    protected: Sequence[str],
    promised: Metrics,
) -> FollowUp:
    task = later.target.task
    if not len(later):
        return FollowUp({}, HEADLINE_METRICS[task], audit)
    judged, issued = Judged.of(model, later), later.metadata["time"].dropna()
    metrics = measure(judged.predictions, later.labels, task, later.weights)
    return FollowUp(
        metrics,
        HEADLINE_METRICS[task],
        audit,
        _judge_binary(judged, metrics, promised) if task == "binary" else _judge_loss(judged, promised),
        span=(name_month(issued.min()), name_month(issued.max())) if len(issued) else None,
        tables=review(judged, [partial(raws.__getitem__, at) for at in range(len(raws))], protected),
    )


def _judge_binary(judged: Judged, metrics: Metrics, promised: Metrics) -> list[Promise]:
    labels, promises = judged.loans.labels.astype(float), []
    if "auc" in promised and "auc" in metrics:
        error = np.hypot(promised["auc"] - promised["auc_low"], metrics["auc"] - metrics["auc_low"]) / 1.96
        cases = min(labels.sum(), len(labels) - labels.sum())
        promises.append(judge_promise("auc", promised["auc"], metrics["auc"], error, cases))
    expected, rate = metrics["mean_probability"], metrics["bad_rate"]
    p_value = jeffreys_test(judged.predictions, labels, judged.loans.weights)
    is_off = min(p_value, 1 - p_value) < RATE_LEVEL and abs(rate - expected) > RATE_TOLERANCE * expected
    standing: Standing = "too few to judge" if len(labels) < FEWEST_LOANS else "broken" if is_off else "kept"
    return [*promises, Promise("bad_rate", "its mean probability", expected, rate, standing)]


def _judge_loss(judged: Judged, promised: Metrics) -> list[Promise]:
    loans = judged.loans
    metric = HEADLINE_METRICS[loans.target.task]
    losses = row_losses(judged.predictions, loans.labels, "regression" if metric == "rmse" else "multiclass")
    weighted = losses * relative(loans.weights, len(loans))
    return [judge_mean(metric, promised, weighted, promised.get("test_rows"))] if metric in promised else []
