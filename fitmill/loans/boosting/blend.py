"""A weighted sum of boosters as one booster."""

import json
import re
from collections.abc import Sequence

import numpy as np
import xgboost

from fitmill.loans.boosting.calibration import sigmoid
from fitmill.loans.boosting.matrix import load_booster


def merge_boosters(boosters: Sequence[xgboost.Booster], shares: Sequence[float]) -> xgboost.Booster:
    """The shares sum to 1, and the objective is logistic."""
    if len(boosters) == 1:
        return boosters[0]
    models = [json.loads(booster.save_raw("json")) for booster in boosters]
    forests = [model["learner"]["gradient_booster"]["model"] for model in models]
    trees: list[dict] = []
    for forest, share in zip(forests, shares, strict=True):
        for tree in forest["trees"]:
            tree["id"] = len(trees)
            tree["base_weights"] = [share * weight for weight in tree["base_weights"]]
            tree["split_conditions"] = [  # A leaf keeps its value here.
                share * value if left < 0 else value
                for value, left in zip(tree["split_conditions"], tree["left_children"], strict=True)
            ]
            trees.append(tree)
    settings = [model["learner"]["learner_model_param"] for model in models]
    bases = np.array([float(each["base_score"].strip("[]")) for each in settings])
    base = float(sigmoid(np.log(bases / (1 - bases)) @ shares))
    forests[0].update(trees=trees, tree_info=[0] * len(trees), iteration_indptr=list(range(len(trees) + 1)))
    forests[0]["gbtree_model_param"]["num_trees"] = str(len(trees))
    settings[0]["base_score"] = re.sub(r"[^\[\]]+", repr(base), settings[0]["base_score"])
    return load_booster(json.dumps(models[0]).encode())
