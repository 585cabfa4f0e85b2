"""What `mlflow.pyfunc.load_model` and `mlflow models serve` call. Saved models name this module."""

from pathlib import Path
from typing import Any

import pandas as pd
from mlflow import MlflowException

from fitmill.core.errors import InputError
from fitmill.storage.models import Model
from fitmill.tracking.internals import keep_whole_requests


class ServedModel:
    def __init__(self, folder: Path) -> None:
        self.model: Model = Model.read(folder)

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> pd.DataFrame:
        try:
            answers = self.model.answer(pd.DataFrame(model_input), params or {}).to_pandas()
        except InputError as error:
            raise MlflowException.invalid_parameter_value(str(error)) from None
        # MLflow would write NaN, which is not JSON.
        blank = {name: column for name, column in answers.items() if column.hasnans}
        return answers.assign(
            **{name: each.astype(object).where(each.notna(), None) for name, each in blank.items()}
        )


def _load_pyfunc(path: str) -> ServedModel:
    keep_whole_requests(__name__)
    return ServedModel(Path(path))
