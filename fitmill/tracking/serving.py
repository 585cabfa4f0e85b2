"""What `mlflow.pyfunc.load_model` and `mlflow models serve` call. Saved models name this module."""

from importlib import import_module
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
            answers = self.model.answer(pd.DataFrame(model_input), params or {})
        except InputError as error:
            raise MlflowException.invalid_parameter_value(str(error)) from None
        # MLflow would write NaN, which is not JSON.
        blank = {name: column for name, column in answers.items() if column.hasnans}
        return answers.assign(
            **{name: each.astype(object).where(each.notna(), None) for name, each in blank.items()}
        )


def _keep_whole_requests() -> None:
    """MLflow drops, with only a line in its log, the columns and parameters that a signature lacks.

    It has no setting for that, so its check is wrapped: fitmill's models get them, and refuse them by name.
    """
    pyfunc: Any = import_module("mlflow.pyfunc")
    validate = pyfunc._validate_prediction_input
    if validate.__module__ == __name__:
        return

    def validate_whole(
        data: Any, params: Any, input_schema: Any, params_schema: Any, flavor: Any = None
    ) -> Any:
        if flavor != __name__:
            return validate(data, params, input_schema, params_schema, flavor)
        if not isinstance(params or {}, dict):
            raise MlflowException.invalid_parameter_value('params must be an object, such as {"n": 5}.')
        checked, _ = validate(data, None, input_schema, None, flavor)
        if input_schema is not None:
            given = pd.DataFrame(data) if isinstance(data, list) else data
            checked = checked.assign(
                **{str(name): None for name in getattr(given, "keys", tuple)() if name not in checked}
            )
        return checked, params

    pyfunc._validate_prediction_input = validate_whole


def _load_pyfunc(path: str) -> ServedModel:
    _keep_whole_requests()
    return ServedModel(Path(path))
