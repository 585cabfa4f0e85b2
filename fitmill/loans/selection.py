"""From clean loans to a finished model. The flow's steps and `fit` both come through here."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xgboost

from fitmill.core.errors import TrainingError
from fitmill.core.grid import Candidate
from fitmill.core.results import Fit, Leaderboard, Selection, select
from fitmill.core.split import Window
from fitmill.loans.boosting.blend import merge_boosters
from fitmill.loans.boosting.calibration import Calibration, fit_calibration, fit_shares, sigmoid
from fitmill.loans.boosting.crossfit import cross_fit, find_spare, predict_margins
from fitmill.loans.boosting.history import ADVICE, BoostedFit, validate
from fitmill.loans.boosting.matrix import load_booster
from fitmill.loans.boosting.training import train_again
from fitmill.loans.boosting.trial import Trial
from fitmill.loans.data.encoder import Encoder
from fitmill.loans.data.leakage import check_for_joint_leakage
from fitmill.loans.data.loans import Loans, Rows
from fitmill.loans.evaluation.metrics import measure
from fitmill.loans.model import REFERENCE_ROWS, Card, LoanModel

BLEND = "blend"


def encode_for_grid(loans: Loans, window: Window, encoder: Encoder) -> tuple[Rows, Rows]:
    """The training rows and the validation rows."""
    train, validation = select_for_grid(loans, window)
    return train.encode(encoder), validation.encode(encoder)


def select_for_grid(loans: Loans, window: Window) -> tuple[Loans, Loans]:
    train = loans.select(window.train)
    return train.select(~find_spare(train)), loans.select(window.validation)


def screen_winner(
    selection: Selection,
    fits: Sequence[BoostedFit],
    loans: Loans,
    validation: Rows,
    encoder: Encoder,
    allowed: Sequence[str],
) -> None:
    """Stop where the best booster is too good to be true."""
    best = next(each for each in selection.leaderboard.candidates if each.name != BLEND)
    if "auc" not in best.validation:
        return
    linear = best.parameters.get("booster") == "gblinear"
    scores = load_booster(fits[best.trial].booster).get_score(
        importance_type="weight" if linear else "total_gain"
    )
    names = np.array(encoder.names)[encoder.owners(linear)]
    gains = pd.Series(list(scores.values()), [names[int(key[1:])] for key in scores], float).abs()
    by_feature = gains.groupby(level=0).sum().sort_values(ascending=False)
    check_for_joint_leakage(loans, validation, best.validation, by_feature, allowed)


def choose(
    trials: Sequence[Trial],
    fits: Sequence[BoostedFit],
    rows: tuple[Rows, Rows],
    encoder: Encoder,
    metric: str,
) -> Selection:
    """Rank the candidates by their validation scores. The members of a blend come after it."""
    names, plain = [trial.name for trial in trials], [Fit(fit.curve, fit.candidates) for fit in fits]
    selection = select(plain, names, metric, ADVICE)
    members = [each for each in selection.leaderboard.candidates if not each.diverged]
    if not trials[0].is_member or len(members) == 1:
        return selection
    boosters = [load_booster(fits[each.trial].booster)[: each.iterations] for each in members]
    train, validation = rows[0].take(np.s_[:: -(-len(rows[0].labels) // REFERENCE_ROWS)]), rows[1]
    on_train, held_out = (
        predict_margins(boosters, [trials[each.trial] for each in members], encoder, side)
        for side in (train, validation)
    )
    shares = fit_shares(held_out, validation.labels, validation.weights)
    blend = Candidate(
        BLEND,
        {"members": "; ".join(each.name for each in members)},
        sum(each.iterations for each in members),
        measure(sigmoid(on_train @ shares), train.labels, "binary", train.weights)["log_loss"],
        validate(held_out @ shares, validation, trials[0]),
        trial=len(trials),
        note=f"of the {len(members)} below",
    )
    board = Leaderboard([blend, *selection.leaderboard.candidates], metric, is_blend=True)
    return Selection(board, [*names, BLEND], selection.curves)


@dataclass(frozen=True)
class Recipe:
    """All that validation rows have settled, ready to be fitted on any loans."""

    trials: Sequence[Trial]
    leaderboard: Leaderboard
    encoder: Encoder
    """Of the training rows. Other rows get their own, with any feature that has begun to vary."""

    @property
    def winner(self) -> Candidate:
        return self.leaderboard.winner

    @property
    def members(self) -> list[Trial]:
        """The boosters of the model, each with its rounds settled."""
        others = [each for each in self.leaderboard.candidates[1:] if not each.diverged]
        chosen = sorted(others, key=lambda each: each.trial) if self.leaderboard.is_blend else [self.winner]
        return [self.trials[each.trial].stopped_at(each.iterations) for each in chosen]

    def fit(self, loans: Loans) -> tuple[LoanModel, Rows]:
        """Train for the chosen rounds, and calibrate. Gives the model, and the loans as it saw them."""
        sample = loans.sample()
        features = sample.features()
        encoder = Encoder.fit(features)
        rows = loans.stood_for_by(Rows(encoder.code(features), sample.labels, sample.weights))
        del features
        return self._finish(loans, rows, encoder, None), rows

    def fit_for_test(
        self, loans: Loans, window: Window, grid_booster: bytes
    ) -> tuple[LoanModel, Rows, Loans]:
        """Where validation rows had something to choose, the winner is fitted again with them.

        Otherwise the grid's own booster is the model. Also gives the loans that it was fitted on.
        """
        if len(self.leaderboard.candidates) > 1 or (
            self.trials[0].early_stopping and window.validation.any()
        ):
            known = loans.select(window.known)
            return *self.fit(known), known
        train = loans.select(window.train)
        rows = train.encode(self.encoder)
        return self._finish(train, rows, self.encoder, [load_booster(grid_booster)]), rows, train

    def _finish(
        self, loans: Loans, rows: Rows, encoder: Encoder, boosters: list[xgboost.Booster] | None
    ) -> LoanModel:
        """The members' shares and the calibration come from margins of loans that did not train them."""
        members, spare = self.members, find_spare(loans)
        shares, calibration = np.ones(1), Calibration()
        if spare.any():
            is_held = pd.Index(loans.sample().groups).isin(loans.groups[spare])
            train = loans.select(~spare).stood_for_by(rows.take(~is_held))
            boosters = boosters or train_again(train, encoder, members)
            held = rows.take(is_held)
            shares, calibration = _calibrate(predict_margins(boosters, members, encoder, held), held, members)
        elif loans.target.task == "binary":
            boosters, positions, margins = cross_fit(members, loans, rows, encoder, boosters)
            shares, calibration = _calibrate(margins, rows.take(positions), members)
        else:
            boosters = boosters or train_again(rows, encoder, members)
        kept = {member.name: float(share) for member, share in zip(members, shares, strict=True) if share}
        boosters = [booster for booster, share in zip(boosters, shares, strict=True) if share]
        card = Card(
            columns=loans.schema,
            target=loans.target,
            encoder=encoder,
            objective=members[0].parameters["objective"],
            linear=members[0].is_linear,
            leaky=loans.leaky,
            calibration=calibration,
            shares=kept if len(members) > 1 else {},
            recipe=[trial.as_recipe() for trial in self.trials],
        )
        return LoanModel.finish(card, merge_boosters(boosters, list(kept.values())), rows)


def _calibrate(margins: np.ndarray, held: Rows, members: Sequence[Trial]) -> tuple[np.ndarray, Calibration]:
    if not np.isfinite(margins).all():
        raise TrainingError(f"The model's scores are not finite: its training diverged. {ADVICE}")
    shares = fit_shares(margins, held.labels, held.weights)
    return shares, fit_calibration(margins @ shares, held.labels, held.weights, members[0].bad_weight)
