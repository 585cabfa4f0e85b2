"""Where XGBoost really works. Asked for CUDA without a GPU, it only warns and uses the CPU."""

import json
import warnings
from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np
import xgboost

from fitmill.core.errors import InputError

GPU_UPDATERS = ("grow_gpu_hist", "grow_gpu_approx", "coord_descent")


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


def _find_cpu_only(parameters: Mapping[str, Any]) -> str | None:
    """The parameter that XGBoost has no GPU code for. It would use the CPU unnoticed, or end the process."""
    if parameters.get("tree_method") == "exact":
        return "exact tree method"
    updaters = str(parameters.get("updater", "")).split(",")
    return next((f"updater {name}" for name in updaters if name and name not in GPU_UPDATERS), None)


def choose_device(asked: str, parameters: Mapping[str, Any] | None = None) -> str:
    cpu_only = _find_cpu_only(parameters or {})
    if asked == "cuda" and cpu_only:
        raise InputError(f"XGBoost's {cpu_only} runs only on the CPU. Use another, or device=auto.")
    if asked == "cuda" and not cuda_works():
        raise InputError(
            "device=cuda, but XGBoost finds no working GPU here. Check `nvidia-smi`, or use device=auto."
        )
    return "cuda" if asked != "cpu" and not cpu_only and cuda_works() else "cpu"
