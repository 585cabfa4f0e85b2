"""From clean loans to a finished model. The flow's steps and `fit` both come through here."""

from collections.abc import Sequence
from dataclasses import dataclass

import xgboost

from fitmill.core.grid import Candidate
from fitmill.core.results import Fit, Leaderboard, Selection, select
from fitmill.core.split import Window
from fitmill.loans.boosting.history import ADVICE, calibration_of
from fitmill.loans.boosting.matrix import load_booster
from fitmill.loans.boosting.training import train_again
from fitmill.loans.boosting.trial import Trial
from fitmill.loans.data.encoder import Encoder
from fitmill.loans.data.loans import Loans, Rows
from fitmill.loans.model import Card, LoanModel


def choose(trials: Sequence[Trial], fits: Sequence[Fit], metric: str) -> Selection:
    """Rank the candidates by their validation scores."""
    return select(fits, [trial.name for trial in trials], metric, ADVICE)


@dataclass(frozen=True)
class Recipe:
    """All that validation rows have settled, ready to be fitted on any loans."""

    trials: Sequence[Trial]
    leaderboard: Leaderboard
    encoder: Encoder
    """Of the training rows. Other rows get one of their own, for the same features."""

    @property
    def winner(self) -> Candidate:
        return self.leaderboard.winner

    @property
    def trial(self) -> Trial:
        return self.trials[self.winner.trial]

    def fit(self, loans: Loans) -> tuple[LoanModel, Rows]:
        """Train for the chosen rounds. Gives the model, and the loans as it saw them."""
        sample = loans.sample()
        features = sample.features(self.encoder.names)
        encoder = Encoder.fit(features)
        rows = loans.stood_for_by(Rows(encoder.code(features), sample.labels))
        del features
        booster = train_again(rows, encoder, self.trial.stopped_at(self.winner.iterations))
        return self._finish(loans, booster, rows, encoder), rows

    def fit_for_test(
        self, loans: Loans, window: Window, grid_booster: bytes
    ) -> tuple[LoanModel, Rows, Loans]:
        """Where validation rows had something to choose, the winner is fitted again with them.

        Otherwise the grid's own booster is the model. Also gives the loans that it was fitted on.
        """
        if len(self.leaderboard.candidates) > 1 or (self.trial.early_stopping and window.validation.any()):
            known = loans.select(window.known)
            return *self.fit(known), known
        train = loans.select(window.train)
        rows = train.encode(self.encoder)
        return self._finish(train, load_booster(grid_booster), rows, self.encoder), rows, train

    def _finish(self, loans: Loans, booster: xgboost.Booster, rows: Rows, encoder: Encoder) -> LoanModel:
        card = Card(
            columns=loans.schema,
            target=loans.target,
            encoder=encoder,
            objective=self.trial.parameters["objective"],
            linear=self.trial.is_linear,
            leaky=loans.leaky,
            calibration=calibration_of(self.winner),
        )
        return LoanModel.finish(card, booster, rows.coded)
