"""Several retrievers offer candidates, and a booster orders them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from fitmill.core.csr import Csr
from fitmill.lists.features import Candidates, Features
from fitmill.lists.history import Users
from fitmill.lists.implicit import ImplicitRanker
from fitmill.lists.ranking import Lists, Popularity, Reason, Repeats
from fitmill.lists.sparse import top_products

if TYPE_CHECKING:
    import xgboost

FEWEST_CANDIDATES = 40
"""So many come from most retrievers. A longer list asks the retrievers for more."""
NEIGHBOUR_CANDIDATES = 70
REPEAT_CANDIDATES = 100
TRENDING_CANDIDATES = 60
POPULAR_CANDIDATES = 10
ALS_ITEMS = 12_500
"""Without a filter, ALS's candidates come from so many."""


@dataclass(frozen=True)
class Retrievers:
    features: Features
    popularity: Popularity
    """What is trending, where lists go by time."""

    @cached_property
    def _short_als(self) -> ImplicitRanker:
        return self.features.als.shortened(ALS_ITEMS)

    def retrieve(self, users: Users, n: int = 1) -> Candidates:
        """Enough for lists of `n`."""
        similar = Csr.from_lists(*self.features.graph.find_similar(users))
        offers, first_hop, second_hop = self._offer(replace(users, allowed=None), similar, 0)
        usual = sum(offer.items.shape[1] for offer in offers)
        if users.allowed is not None or n > FEWEST_CANDIDATES:
            offers += self._offer(users, similar, n)[0]
        items = np.hstack([offer.items for offer in offers])
        # Of an item's offers, an unfiltered one stands, and then the one from nearest the top of its list.
        places = np.concatenate([np.arange(offer.items.shape[1]) for offer in offers])
        columns = np.lexsort((places, np.arange(len(places)) >= usual))
        width = len(columns)
        items, turns = np.divmod(
            np.sort(items[:, columns].astype(np.int64) * width + np.arange(width)), width
        )
        items[:, 1:][items[:, 1:] == items[:, :-1]] = -1
        reasons = np.take_along_axis(np.hstack([offer.reasons for offer in offers]), columns[turns], 1)
        return Candidates(
            Csr.from_lists(items.astype(np.int32), (turns < usual).astype(np.float32)),
            reasons[items >= 0],
            first_hop,
            second_hop,
            similar,
        )

    def _offer(self, users: Users, similar: Csr, least: int) -> tuple[list[Lists], Csr, Csr]:
        features, rules = self.features, self.features.rules
        near = features.neighbours.top(users, max(least, NEIGHBOUR_CANDIDATES))
        first_hop = Csr.from_lists(near.items, near.scores)
        further = features.neighbours.reach(first_hop, users, max(least, FEWEST_CANDIDATES))
        if users.allowed is None:
            als, scales = self._short_als, np.ones(len(features.history.item_ids), np.float32)
        else:
            als, scales = features.als, users.allowed.astype(np.float32)
        theirs = top_products(
            similar._replace(data=similar.data**2),
            features.history.by_user,
            users.banned,
            scales,
            max(least, FEWEST_CANDIDATES),
        )
        offers = [
            self.popularity.top(
                users, max(least, TRENDING_CANDIDATES if rules.by_time else POPULAR_CANDIDATES)
            ),
            near,
            further,
            Lists.of(*theirs, Reason.SIMILAR),
            features.ease.top(users, max(least, FEWEST_CANDIDATES)),
            als.top(users, max(least, FEWEST_CANDIDATES)),
        ]
        if rules.repeats:
            offers.append(Repeats().top(users, max(least, REPEAT_CANDIDATES)))
        return offers, first_hop, Csr.from_lists(further.items, further.scores)


@dataclass(frozen=True)
class Reranker:
    retrievers: Retrievers
    booster: bytes
    """In XGBoost's own format."""

    @cached_property
    def _booster(self) -> xgboost.Booster:
        import xgboost  # Only lists need it.

        booster = xgboost.Booster(model_file=bytearray(self.booster))
        booster.set_param({"nthread": 1, "device": "cpu"})  # The users are shared among threads already.
        return booster

    def top(self, users: Users, n: int) -> Lists:
        """An item's reason is that of the retriever which had it nearest its top."""
        candidates, lists = self.retrievers.retrieve(users, n), Lists.empty(len(users), n)
        rows, items = candidates.items.row_index(), candidates.items.indices
        if not len(items):
            return lists
        scores = self._booster.inplace_predict(self.retrievers.features.build(users, candidates))
        order = np.argsort(2.0 * rows - scores, kind="stable")
        order = order if users.allowed is None else order[users.allowed[items[order]]]
        return Lists.from_ranked(
            len(users), n, rows[order], items[order], scores[order], candidates.reasons[order]
        )

    def leads(self, users: Users, items: np.ndarray) -> np.ndarray:
        features = self.retrievers.features
        leads = features.neighbours.leads(users, items)
        return np.where(
            leads >= 0, leads, features.als.leads(users, np.where(leads < 0, items, np.int32(-1)))
        )
