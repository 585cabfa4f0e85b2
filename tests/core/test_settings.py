import pytest

from fitmill.core import PIPELINES
from fitmill.core.pipelines import find_pipeline
from fitmill.loans.settings import LoansSettings
from fitmill.ratings.settings import RatingsSettings
from fitmill.storage.configuration import packaged_files, parse_assignments, read_config
from harness import message


def parse(kind, *assignments):
    return kind.parse(parse_assignments(assignments))


@pytest.mark.parametrize(
    ("kind", "assignment", "parts"),
    [
        (RatingsSettings, "model.factor=3", ["model.factor'", "model.factors"]),
        (RatingsSettings, "modle.factors=3", ["model.factors"]),
        (RatingsSettings, "factors=3", ["model.factors"]),
        (RatingsSettings, "metric=rmes", ["rmes", "rmse", "mae"]),
        (RatingsSettings, "model.factors=100000", ["model.factors", "512"]),
        (RatingsSettings, "model.learning_rate=nan", ["model.learning_rate"]),
        (RatingsSettings, "model.learning_rate=auto", ["gd"]),
        (RatingsSettings, f"model.iterations={list(range(1, 600))}", ["599 candidates", "500"]),
        (RatingsSettings, "data.scale=[5,1]", ["lowest"]),
        (RatingsSettings, "name=../up", ["name"]),
        (RatingsSettings, "seed", ["KEY=VALUE"]),
        (LoansSettings, "metric=rmes", ["log_loss", "auc"]),
        (LoansSettings, "xgboost.max_dept=3", ["max_depth"]),
        (LoansSettings, "xgboost.tree_method=gpu_hist", ['"hist"', "cuda"]),
        (LoansSettings, "xgboost.objective=reg:linear", ["reg:squarederror"]),
        (LoansSettings, "xgboost.silent=1", ["verbosity"]),
        (LoansSettings, "xgboost.gpu_id=0", ["device"]),
        (LoansSettings, "xgboost.sketch_eps=0.03", ["max_bin"]),
        (LoansSettings, "xgboost.n_estimators=10", ["rounds"]),
    ],
)
def test_a_wrong_setting_is_named_with_its_fix(kind, assignment, parts):
    text = message(parse, kind, assignment)
    assert all(part in text for part in parts), text


def test_a_value_is_toml_or_else_text_and_the_last_one_wins():
    assignments = ["a.b=1", "a.c=[1, 2.5]", "a.b=true", "d=Charged Off", "e=[mean,knn]", "f=x=y"]
    expected = {"a": {"b": True, "c": [1, 2.5]}, "d": "Charged Off", "e": ["mean", "knn"], "f": "x=y"}
    assert parse_assignments(assignments) == expected


@pytest.mark.parametrize("name", packaged_files())
def test_every_packaged_file_is_valid_and_the_defaults_are_the_defaults(name):
    kind = next(
        (find_pipeline(each).settings for each in PIPELINES if name.startswith(each)), RatingsSettings
    )
    assert (kind.parse(read_config(packaged_files()[name])).model_dump() == kind().model_dump()) == (
        name.removesuffix(".toml") in PIPELINES
    )
