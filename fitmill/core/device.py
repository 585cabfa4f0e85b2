"""Where XGBoost really works. Asked for CUDA without a GPU, it only warns and uses the CPU."""

import json
import warnings
from functools import cache

import numpy as np
import xgboost

from fitmill.core.errors import InputError


def device_of(booster: xgboost.Booster) -> str:
    """`cuda` or `cpu`, from the booster's own configuration after it has trained."""
    return str(json.loads(booster.save_config())["learner"]["generic_param"]["device"]).partition(":")[0]


@cache
def cuda_works() -> bool:
    """Whether one round on two rows trains on a GPU."""
    try:
        with warnings.catch_warnings(action="ignore"):
            rows = xgboost.DMatrix(np.array([[0.0], [1.0]]), np.array([0.0, 1.0]))
            return device_of(xgboost.train({"device": "cuda"}, rows, 1)) == "cuda"
    except xgboost.core.XGBoostError:
        return False


def choose_device(asked: str, tree_method: str | None = None) -> str:
    if asked == "cuda" and tree_method == "exact":
        raise InputError(
            "XGBoost's exact tree method runs only on the CPU. Use hist or approx, or device=cpu."
        )
    if asked == "cuda" and not cuda_works():
        raise InputError(
            "device=cuda, but XGBoost finds no working GPU here. Check `nvidia-smi`, or use device=auto."
        )
    return "cuda" if asked != "cpu" and tree_method != "exact" and cuda_works() else "cpu"
