"""The winner beside the baselines, on the same test rows."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from fitmill.core.errors import name_some
from fitmill.core.plugins import Plugin
from fitmill.core.results import Evaluation
from fitmill.core.split import Window
from fitmill.loans.boosting.reasons import measure_importance
from fitmill.loans.data.loans import Loans, Rows
from fitmill.loans.evaluation.metrics import (
    HEADLINE_METRICS,
    differ_beyond_chance,
    measure,
    predict_base_rate,
    row_losses,
)
from fitmill.loans.evaluation.outcomes import record_outcomes
from fitmill.loans.evaluation.tables import build_tables
from fitmill.loans.model import LoanModel
from fitmill.loans.selection import Recipe
from fitmill.storage.models import Evaluated, Twin


def evaluate(
    recipe: Recipe,
    loans: Loans,
    window: Window,
    grid_booster: bytes,
    *,
    baselines: Sequence[str],
    plugins: Mapping[str, Plugin],
    loss_given_default: float,
    seed: int,
) -> Evaluated:
    """Score the winner and the baselines on a window's test rows."""
    model, train, trained = recipe.fit_for_test(loans, window, grid_booster)
    target, encoder, tested = loans.target, model.card.encoder, loans.select(window.test).sample()
    test = tested.encode(encoder)
    importance = measure_importance(model, train)
    importance["after_issue"] = importance["column"].isin(loans.schema.profile.after_issue)
    predictions = model.predict_coded(test.coded)
    notes = _expose_leak(model, test, importance)
    if shares := model.card.shares:
        notes.append(
            f"The tested blend is {', '.join(f'{share:.0%} {name}' for name, share in shares.items())}."
        )
    others: dict[str, np.ndarray] = {}
    if baselines:
        from fitmill.loans.evaluation.baselines import predict_baselines  # scikit-learn's ensembles are slow.

        grades = trained.sample().metadata["grade"].to_numpy(), tested.metadata["grade"].to_numpy()
        others, more = predict_baselines(baselines, plugins, train, test, grades, encoder, target, seed)
        notes += more
    truth = test.labels, target.task, test.weights
    evaluation = Evaluation(
        winner=recipe.winner,
        metrics=measure(predictions, *truth),
        baselines={name: measure(other, *truth) for name, other in others.items()},
        within_chance=[
            name for name, other in others.items() if not differ_beyond_chance(predictions, other, *truth)
        ],
        headline_metric=HEADLINE_METRICS[target.task],
        train_rows=len(train.labels),
        test_rows=len(tested),
        notes=notes,
        device=recipe.members[0].parameters["device"],
        leaky=model.card.leaky,
    )
    plain = predict_base_rate(train.labels, train.weights, len(tested), target.task, len(target.classes))
    own = ~loans.metadata["given_test"].to_numpy()
    record = {
        "outcomes": record_outcomes(loans.select(own), window.known[own], importance),
        "importance": importance,
    }
    return Evaluated(
        evaluation,
        Twin(model, np.sort(loans.identities[window.known]), record),
        losses=row_losses(predictions, test.labels, target.task),
        plain_losses=row_losses(plain, test.labels, target.task),
        weights=test.weights,
        tables=build_tables(predictions, tested.metadata, target, loss_given_default)
        | {"importance": importance},
    )


def _expose_leak(model: LoanModel, test: Rows, importance: pd.DataFrame) -> list[str]:
    """What a leaky model's scores are worth on the day of an application, when nothing has been repaid."""
    later = importance[importance["after_issue"]]
    if not model.card.leaky or not len(later):
        return []
    note = (
        f"This model is leaky, and its scores are an illusion: {later['importance'].sum():.0%} of what it "
        f"relies on is known only after a loan is issued ({name_some(later['column'], 4)})."
    )
    after_issue = model.card.columns.profile.after_issue
    at_application = test.coded.assign(**{name: 0.0 for name in after_issue if name in test.coded})
    if "auc" in (honest := measure(model.predict_coded(at_application), test.labels, model.card.target.task)):
        note += (
            " With those at 0, as on the day of the application, its AUC on the same loans is "
            f"{honest['auc']:.3f} and its error {honest['error']:.1%}."
        )
    return [note]
