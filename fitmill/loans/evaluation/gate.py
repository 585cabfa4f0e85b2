"""The evidence for promotion: the tested models on unseen loans, and the served ones on today's book."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np
import pandas as pd

from fitmill.core.errors import InputError, name_some
from fitmill.core.promotion import Comparison, Evidence, Verdict, find_unseen
from fitmill.core.raw import RawTable
from fitmill.loans.data.features import build_features, read_months
from fitmill.loans.data.filtering import hash_features, identify
from fitmill.loans.data.loans import Loans
from fitmill.loans.evaluation.metrics import LOSS_NAMES, relative, row_losses
from fitmill.loans.evaluation.outcomes import (
    describe_relabelling,
    find_anchors,
    find_explained_rate,
    find_vanished,
    list_outcomes,
)
from fitmill.loans.model import LoanModel
from fitmill.storage.models import Twin

APPLICANTS = 20_000
"""The served models are compared on about so many loans."""
MOST_LOST = 0.25
"""The share of the champion's importance that may leave the feed."""
MOST_UNEXPLAINED = 0.1
"""As a share of the bad rate."""


@dataclass(frozen=True, kw_only=True)
class Gate:
    loans: Loans
    is_test: np.ndarray
    partitions: Sequence[Callable[[], RawTable]]
    """Of the files, which the champion reads its own way."""
    losses: np.ndarray
    """Of the challenger's tested twin, on the test loans."""
    served: LoanModel
    champion: Twin
    champion_served: LoanModel

    def gather(self) -> Evidence:
        card = self.champion_served.card
        if not card.target.agrees_with(self.loans.target):
            raise InputError("the two predict different labels")
        checks = [self._check_lost_columns()]
        if self.loans.target.task == "binary":
            checks.append(self._check_served())
        is_proven = card.recipe == self.served.card.recipe or bool(self.served.card.shares)
        return Evidence([self._compare_twins()], [each for each in checks if each], is_proven)

    @cached_property
    def _reads_alike(self) -> bool:
        theirs, own = self.champion_served.card.columns, self.loans.schema
        same_roles = all(theirs.roles.get(role) == own.roles.get(role) for role in ("id", "time"))
        return same_roles and (theirs.features, theirs.codes) == (own.features, own.codes)

    def _read(self, loans: Loans) -> tuple[pd.DataFrame, np.ndarray]:
        """The features and the identities that these loans would have had in the champion's run."""
        if self._reads_alike:
            return loans.features(), loans.identities
        schema = self.champion_served.card.columns
        tables, identities = [], []
        for number, rows in loans.metadata.groupby("partition")["row"]:
            raw = self.partitions[number]().take(rows.to_numpy())
            tables.append(build_features(raw, schema, read_months(raw, schema.roles.get("time"))[0])[0])
            identities.append(identify(raw, schema, tables[-1])[0])
        joined = pd.concat(tables, ignore_index=True)
        levels = {each.name: "category" for each in schema.features if each.has_levels}
        return joined.astype(levels), np.concatenate(identities)

    @cached_property
    def _applicants(self) -> tuple[Loans, pd.DataFrame]:
        own = self.loans.without_test_file()
        loans = own.select(np.s_[:: -(-len(own) // APPLICANTS)])
        return loans, self._read(loans)[0]

    @cached_property
    def _lost(self) -> list[str]:
        """The champion's columns that are gone, or blank throughout."""
        card, features = self.champion_served.card, self._applicants[1]
        return [
            each.columns[0]
            for each in card.columns.features
            if each.kind not in ("ratio", "code")
            and each.name in card.encoder.names
            and card.feature_reference[each.name].shares[-1] < 0.99
            and features[each.name].isna().all()
        ]

    @cached_property
    def _outcomes(self) -> pd.DataFrame | None:
        """The champion's, by what still identifies a loan. Format 1 has none."""
        outcomes = self.champion.tables.get("outcomes")
        return (
            outcomes.assign(identity=outcomes["anchor"])
            if outcomes is not None and self._anchors
            else outcomes
        )

    @cached_property
    def _anchors(self) -> list[str]:
        tables = self.champion.tables
        if not self._lost or "anchor" not in tables.get("outcomes", ()):
            return []
        return find_anchors(self.champion_served.card.columns.features, tables["importance"])

    def _identify(self, loans: Loans) -> np.ndarray:
        same_ids = (
            loans.has_ids and self.champion_served.card.columns.roles.get("id") == loans.schema.roles["id"]
        )
        if not self._anchors and (same_ids or self._reads_alike):
            return loans.identities
        read = map(self._read, loans.by_partition())
        return np.concatenate(
            [hash_features(table[self._anchors]) if self._anchors else own for table, own in read]
        )

    def _compare_twins(self) -> Comparison:
        model, test = cast(LoanModel, self.champion.model), self.loans.select(self.is_test).sample()
        seen = self.champion.seen
        if self._anchors and self._outcomes is not None:
            seen = np.sort(self._outcomes["identity"][self._outcomes["trained"]].to_numpy())
        unseen = find_unseen(self._identify(test), seen)
        predictions = model.predict_coded(model.card.encoder.code(self._read(test)[0]))
        champion_losses = row_losses(predictions, test.labels, test.target.task)
        weights = relative(test.select(unseen).weights, int(unseen.sum()))
        return Comparison(
            model.uses[0],
            LOSS_NAMES[test.target.task],
            weights * self.losses[unseen],
            weights * champion_losses[unseen],
        )

    def _check_lost_columns(self) -> Verdict | None:
        """The champion reads them as blank, which would flatter a model that lacks a strong one."""
        if not self._lost:
            return None
        gone = f"the data no longer has {name_some(self._lost)}"
        importance = self.champion.tables.get("importance")
        share = (
            0 if importance is None else importance["importance"][importance["column"].isin(self._lost)].sum()
        )
        if share > MOST_LOST:
            return Verdict(False, f"{gone}, on which {share:.0%} of the champion's scores rests")
        return Verdict(True, f"{gone}, which the champion read as blank")

    def _check_served(self) -> Verdict:
        loans, features = self._applicants
        champion, own = self.champion_served, self.loans.without_test_file()
        before = champion.predict_coded(champion.card.encoder.code(features))
        encoder = self.served.card.encoder
        after = self.served.predict_coded(encoder.code(loans.features(encoder.names)))
        old, new = (float(np.average(each, weights=loans.weights)) for each in (before, after))
        moved = (
            f"the served model's mean probability for the same {len(loans):,} loans goes from {old:.1%} to "
            f"{new:.1%}"
        )
        now = list_outcomes(own).assign(identity=self._identify(own))
        if self._outcomes is not None and (changed := describe_relabelling(self._outcomes, now)):
            return Verdict(False, f"{changed}, and {moved}")
        rate, error = find_explained_rate(self._outcomes, now)
        sampling_error = float(after.std()) * np.sqrt(1 / len(loans) - 1 / len(own))
        allowed = max(MOST_UNEXPLAINED * min(rate, 1 - rate), 2 * error) + 3 * sampling_error
        if not min(old, rate) - allowed <= new <= max(old, rate) + allowed:
            gone = 0 if self._outcomes is None else find_vanished(self._outcomes, now)["label"].sum()
            why = f": {gone:,.0f} known bad loans have left the data" if gone and new < rate else ""
            return Verdict(False, f"{moved}, though the outcomes explain a move only to {rate:.1%}{why}")
        return Verdict(True, f"{moved}, which the outcomes explain")
