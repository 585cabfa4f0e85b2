"""What `mlflow.pyfunc.load_model` and `mlflow models serve` call. Saved models name this module."""

from pathlib import Path
from typing import Any

import pandas as pd
from mlflow import MlflowException

from fitmill.core.errors import InputError
from fitmill.ratings.model import RatingsModel
from fitmill.storage.models import load_loan_model, load_ratings_model, read_description


class ServedModel:
    def __init__(self, folder: Path) -> None:
        is_ratings = read_description(folder)["pipeline"] == "ratings"
        self.model = load_ratings_model(folder) if is_ratings else load_loan_model(folder)

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> pd.DataFrame:
        """The table that the command line would write for these rows."""
        frame = pd.DataFrame(model_input)
        try:
            if isinstance(self.model, RatingsModel):
                return _answer_ratings(self.model, frame, int((params or {}).get("n", 10)))
            from fitmill.loans import score

            return score(self.model, frame)
        except InputError as error:
            raise MlflowException.invalid_parameter_value(str(error)) from None


def _answer_ratings(model: RatingsModel, frame: pd.DataFrame, n: int) -> pd.DataFrame:
    """Users and items get predictions, users alone lists, and items with ratings a newcomer's list."""
    if frame.filter(["user", "item"]).isna().any(axis=None):
        raise InputError("An id is blank. MLflow reads the id NA in CSV as a blank: send JSON.")
    if {"user", "item"} <= set(frame):
        return model.predict_table(frame["user"], frame["item"])
    if "user" in frame:
        return model.recommend(frame["user"], n)
    if {"item", "rating"} <= set(frame):
        return model.recommend_new(pd.to_numeric(frame["rating"]).set_axis(frame["item"]), n)[0]
    raise InputError(
        "Send the columns user and item for predictions, user for lists, or item and rating for a new user."
    )


def _load_pyfunc(path: str) -> ServedModel:
    return ServedModel(Path(path))
