"""Saved models: JSON, NumPy arrays, Parquet and XGBoost's own format. Nothing is pickled."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from fitmill.core.csr import Csr
from fitmill.core.errors import InputError
from fitmill.ratings.factors import Factors, Side
from fitmill.ratings.model import History, RatingsModel
from fitmill.ratings.ranker import Ranker
from fitmill.storage.files import read_json, write_json
from fitmill.storage.tables import read_ids, read_titles, write_ids, write_titles

if TYPE_CHECKING:
    from fitmill.loans.model import LoanModel

FORMAT = 1


def read_description(folder: Path) -> dict[str, Any]:
    description = dict(read_json(folder / "model.json"))
    if description["format"] > FORMAT:
        raise InputError(
            f"This model has format {description['format']}, from a newer fitmill. Upgrade to open it."
        )
    return description


def save_factors(folder: Path, factors: Factors) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, side in (("user", factors.users), ("item", factors.items)):
        for part, array in vars(side).items():
            if array is not None:
                np.save(folder / f"{name}_{part}.npy", array)
    write_json(
        folder / "factors.json",
        {"offset": factors.offset, "mean": factors.mean, "has_biases": factors.has_biases},
    )


def _load(folder: Path, name: str) -> np.ndarray:
    """Mapped, so that a few predictions read a few rows; a write would stay in memory."""
    return np.asarray(np.load(folder / f"{name}.npy", mmap_mode="c"))


def load_factors(folder: Path) -> Factors:
    def side(name: str) -> Side:
        variances = (
            _load(folder, f"{name}_variances") if (folder / f"{name}_variances.npy").exists() else None
        )
        return Side(_load(folder, f"{name}_vectors"), _load(folder, f"{name}_biases"), variances)

    return Factors(side("user"), side("item"), **read_json(folder / "factors.json"))


def save_ratings_model(folder: Path, model: RatingsModel) -> None:
    history, ranker = model.history, model.ranker
    save_factors(folder, model.factors)
    write_ids(folder / "users.parquet", history.user_ids)
    write_ids(folder / "items.parquet", history.item_ids)
    write_titles(folder, model.titles)
    arrays = {
        "seen_starts": history.by_user.indptr,
        "seen_items": history.by_user.indices,
        "item_counts": history.item_counts,
    }
    if ranker and ranker.kind == "rating":
        ranker = None  # It is made from the factors.
    for name, array in (
        arrays | ({"ranker_users": ranker.users, "ranker_items": ranker.items} if ranker else {})
    ).items():
        np.save(folder / f"{name}.npy", array)
    about = {"scale": model.scale, "ranker": ranker and {"kind": ranker.kind, "penalty": ranker.penalty}}
    write_json(folder / "model.json", {"format": FORMAT, "pipeline": "ratings"} | about)


def load_ratings_model(folder: Path) -> RatingsModel:
    about = read_description(folder)
    seen = Csr(_load(folder, "seen_starts"), _load(folder, "seen_items"), np.empty(0, np.float32))
    history = History(
        read_ids(folder / "users.parquet"),
        read_ids(folder / "items.parquet"),
        seen,
        _load(folder, "item_counts"),
    )
    ranker = about["ranker"] and Ranker(
        users=_load(folder, "ranker_users"), items=_load(folder, "ranker_items"), **about["ranker"]
    )
    return RatingsModel(history, load_factors(folder), tuple(about["scale"]), ranker, read_titles(folder))


def save_loan_model(folder: Path, model: "LoanModel") -> None:
    write_json(
        folder / "model.json",
        {"format": FORMAT, "pipeline": "loans", "card": model.card.model_dump(mode="json")},
    )
    (folder / "booster.ubj").write_bytes(model.booster.save_raw())


def load_loan_model(folder: Path) -> "LoanModel":
    import xgboost  # A second of imports that ratings do not need.

    from fitmill.loans.model import Card, LoanModel

    card = Card.model_validate(read_description(folder)["card"])
    return LoanModel(card, xgboost.Booster(model_file=bytearray((folder / "booster.ubj").read_bytes())))
