"""Where XGBoost really works. Asked for CUDA without a GPU, it only warns and uses the CPU."""

import json
import os
import shutil
import warnings
from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import xgboost

from fitmill.core.errors import InputError, TrainingError

GPU_UPDATERS = ("grow_gpu_hist", "grow_gpu_approx", "coord_descent")


def device_of(booster: xgboost.Booster) -> str:
    """`cuda` or `cpu`, from the booster's own configuration after it has trained."""
    return str(json.loads(booster.save_config())["learner"]["generic_param"]["device"]).partition(":")[0]


class Gpu(NamedTuple):
    works: bool
    fault: str = ""
    """Why one that is there cannot be used."""


@cache
def probe_gpu() -> Gpu:
    """By training one round on two rows."""
    try:
        with warnings.catch_warnings(action="ignore"):
            rows = xgboost.DMatrix(np.array([[0.0], [1.0]]), np.array([0.0, 1.0]))
            if device_of(xgboost.train({"device": "cuda"}, rows, 1)) == "cuda":
                return Gpu(True)
        complaint = ""
    except xgboost.core.XGBoostError as error:
        complaint = str(error).partition("\n")[0]
    if not shutil.which("nvidia-smi") or os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return Gpu(False)
    if not (version := xgboost.build_info().get("CUDA_VERSION")):
        return Gpu(False, "this build of XGBoost has no GPU code")
    cause = complaint or f"it needs a driver for CUDA {version[0]}, and `nvidia-smi` shows this one's version"
    return Gpu(False, f"XGBoost cannot use this machine's GPU: {cause}")


def _find_cpu_only(parameters: Mapping[str, Any]) -> str | None:
    """The parameter that XGBoost has no GPU code for. It would use the CPU unnoticed, or end the process."""
    if parameters.get("tree_method") == "exact":
        return "exact tree method"
    updaters = str(parameters.get("updater", "")).split(",")
    return next((f"updater {name}" for name in updaters if name and name not in GPU_UPDATERS), None)


class Device(NamedTuple):
    name: str
    note: str = ""
    """Why it is the CPU, where there is a GPU too."""


def choose_device(asked: str, parameters: Mapping[str, Any], gpu: Gpu | None = None) -> Device:
    """`gpu` is by default this process's."""
    if asked == "cpu":
        return Device("cpu")
    gpu, cpu_only = gpu or probe_gpu(), _find_cpu_only(parameters)
    if asked == "cuda":
        if cpu_only:
            raise InputError(f"XGBoost's {cpu_only} runs only on the CPU. Use another, or device=auto.")
        if not gpu.works:
            cause = gpu.fault or "XGBoost finds no working GPU here"
            raise InputError(f"device=cuda, but {cause}. Check `nvidia-smi`, or use device=auto.")
        return Device("cuda")
    if not gpu.works:
        return Device("cpu", f"It trains on the CPU, because {gpu.fault}." if gpu.fault else "")
    if cpu_only:
        return Device("cpu", f"XGBoost's {cpu_only} has no GPU code, so it trains on the CPU.")
    if parameters.get("booster") == "gblinear":
        return Device("cpu", "gblinear is slow on a GPU, so it trains on the CPU.")
    return Device("cuda")


def require_device(booster: xgboost.Booster, chosen: str) -> None:
    if (used := device_of(booster)) != chosen:
        raise TrainingError(f"XGBoost trained on {used}, though it was told to use {chosen}.")
