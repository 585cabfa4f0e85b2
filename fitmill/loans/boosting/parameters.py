"""XGBoost's parameters: their names today, our defaults, and the grid that lists make."""

from collections.abc import Mapping
from typing import Any, Literal

from fitmill.core.errors import suggest

Task = Literal["binary", "regression", "count", "multiclass"]

TASKS: dict[str, Task] = {
    "binary:logistic": "binary",
    "binary:logitraw": "binary",
    "reg:logistic": "regression",
    "reg:squarederror": "regression",
    "reg:squaredlogerror": "regression",
    "reg:absoluteerror": "regression",
    "reg:pseudohubererror": "regression",
    "reg:quantileerror": "regression",
    "reg:gamma": "regression",
    "reg:tweedie": "regression",
    "count:poisson": "count",
    "multi:softprob": "multiclass",
    "multi:softmax": "multiclass",
}

TREE_DEFAULTS = {
    "max_depth": 3,
    "eta": 0.03,
    "subsample": 0.6,
    "colsample_bytree": 0.5,
    "min_child_weight": 3,
    "lambda": 20,
}
SMOOTH = "smooth"
"""The member that learns a logistic regression's probabilities."""
SMOOTH_ROUNDS = 120
BLEND_MEMBERS: dict[str, dict[str, Any]] = {
    "shallow": TREE_DEFAULTS | {"eta": 0.04, "min_child_weight": 0.1},
    "deep": {
        "grow_policy": "lossguide",
        "max_leaves": 20,
        "max_depth": 8,
        "eta": 0.1,
        "colsample_bynode": 0.7,
        "min_child_weight": 0.05,
        "lambda": 0.01,
        "max_delta_step": 5,
    },
    SMOOTH: {"max_depth": 3, "eta": 0.5, "min_child_weight": 0, "lambda": 0.1, "max_bin": 64},
}
"""Few splits under a heavy penalty suit weak signals, and many under almost none suit strong ones."""
WIDE_BINS = 16
"""The blend's, on a wide table, since each bin costs every node of every tree."""
LINEAR_DEFAULTS = {"updater": "coord_descent", "lambda": 0.001}  # The default updater is not repeatable.

_NAMES = """
    booster objective eval_metric base_score seed seed_per_iteration nthread eta gamma max_depth
    min_child_weight max_delta_step subsample sampling_method colsample_bytree colsample_bylevel
    colsample_bynode lambda alpha tree_method scale_pos_weight updater grow_policy max_leaves max_bin
    num_parallel_tree monotone_constraints interaction_constraints multi_strategy max_cached_hist_node
    max_cat_to_onehot max_cat_threshold refresh_leaf process_type disable_default_eval_metric sample_type
    normalize_type rate_drop one_drop skip_drop feature_selector top_k num_class tweedie_variance_power
    huber_slope quantile_alpha
""".split()  # noqa: SIM905
_ALIASES = {
    "learning_rate": "eta",
    "min_split_loss": "gamma",
    "reg_lambda": "lambda",
    "reg_alpha": "alpha",
    "random_state": "seed",
    "n_jobs": "nthread",
}
_RETIRED = {
    "gpu_id": 'Use the setting device = "cuda", and CUDA_VISIBLE_DEVICES to choose among GPUs.',
    "n_gpus": 'Use the setting device = "cuda".',
    "predictor": "The setting device now chooses where XGBoost works.",
    "device": "Use the setting device, outside the xgboost table.",
    "silent": "XGBoost now calls it verbosity, which fitmill sets itself. Remove it.",
    "verbosity": "fitmill sets it, because 0 would hide XGBoost's warnings. Remove it.",
    "sketch_eps": "Use xgboost.max_bin, about 1 / sketch_eps.",
    "lambda_bias": "The bias has no penalty any more; xgboost.lambda penalizes the weights.",
    "learning_rates": "Use xgboost.eta. A list there makes a grid.",
    "n_estimators": "Use the setting rounds.",
    "num_round": "Use the setting rounds.",
    "num_boost_round": "Use the setting rounds.",
    "early_stopping_rounds": "Use the setting early_stopping.",
}
_RETIRED_VALUES = {
    "gpu_hist": 'Use xgboost.tree_method = "hist" with device = "cuda".',
    "gpu_exact": 'Use xgboost.tree_method = "hist" with device = "cuda".',
    "gpu_coord_descent": 'Use xgboost.updater = "coord_descent" with device = "cuda".',
    "reg:linear": 'Use xgboost.objective = "reg:squarederror".',
}
_NEVER_A_GRID = ("eval_metric", "interaction_constraints", "monotone_constraints")


def check_parameters(given: Mapping[str, Any]) -> dict[str, Any]:
    """The parameters under their main names. Raises ValueError for an unknown or a retired one."""
    parameters = {}
    for name, value in given.items():
        if name in _RETIRED:
            raise ValueError(f"xgboost.{name} is not a parameter here. {_RETIRED[name]}")
        if name not in (*_NAMES, *_ALIASES):
            raise ValueError(f"XGBoost has no parameter {name!r}.{suggest(name, [*_NAMES, *_ALIASES])}")
        if value == []:
            raise ValueError(f"xgboost.{name} needs at least one value.")
        for choice in map(str, value if isinstance(value, list) else [value]):
            if choice in _RETIRED_VALUES:
                raise ValueError(f"XGBoost has retired {choice}. {_RETIRED_VALUES[choice]}")
            if choice == "multi_output_tree":
                raise ValueError(
                    "XGBoost gives no reasons for multi_output_tree. Remove xgboost.multi_strategy."
                )
            if name == "objective" and choice not in TASKS:
                raise ValueError(f"xgboost.objective cannot be {choice!r}. It is one of {', '.join(TASKS)}.")
        if _ALIASES.get(name, name) in parameters:
            raise ValueError(f"xgboost.{_ALIASES.get(name, name)} is set twice, once under another name.")
        parameters[_ALIASES.get(name, name)] = value
    if len({TASKS[objective] for objective in grid_axes(parameters).get("objective", [])}) > 1:
        raise ValueError(
            "The objectives of a grid must all be of one kind, or their scores cannot be compared."
        )
    if not isinstance(parameters.get("monotone_constraints", {}), Mapping):
        raise ValueError("Give monotone constraints by column, such as xgboost.monotone_constraints.dti = 1.")
    return parameters


def grid_axes(parameters: Mapping[str, Any]) -> dict[str, list[Any]]:
    """Each parameter's values to try."""
    return {
        name: value if isinstance(value, list) and name not in _NEVER_A_GRID else [value]
        for name, value in parameters.items()
    }
