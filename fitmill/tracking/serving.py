"""What `mlflow.pyfunc.load_model` and `mlflow models serve` call. Saved models name this module."""

from pathlib import Path
from typing import Any

import pandas as pd
from mlflow import MlflowException

from fitmill.core.errors import InputError
from fitmill.storage.models import Model


class ServedModel:
    def __init__(self, folder: Path) -> None:
        self.model: Model = Model.read(folder)

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> pd.DataFrame:
        try:
            return self.model.answer(pd.DataFrame(model_input), params or {})
        except InputError as error:
            raise MlflowException.invalid_parameter_value(str(error)) from None


def _load_pyfunc(path: str) -> ServedModel:
    return ServedModel(Path(path))
