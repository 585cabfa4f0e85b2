"""A user's own algorithm, by import path."""

import sys

import numpy as np
import pytest

import fitmill
from fitmill.core.plugins import Plugin
from fitmill.ratings import fit
from fitmill.ratings.sample import generate_ratings
from harness import message, write_manuals_modules

FRAME = generate_ratings(100, 60, 3000)
CONSTANT = """
from dataclasses import dataclass
import numpy as np
from fitmill.ratings import Algorithm
{imports}

@dataclass
class Fitted:
    level: float
    def score(self, user_index, item_index):
        return {score}

class Constant(Algorithm):
    def fit(self, ratings, seed):
        {fit}
"""


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(
        name="mine.py", imports="", score="np.full(len(user_index), self.level)", fit="return Fitted(0.5)"
    ):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(CONSTANT.format(imports=imports, score=score, fit=fit))

    return write


def level(model):
    return round(float(model.predict([1], [1])[0] - FRAME["rating"].mean()), 4)


def test_it_joins_the_grid_and_each_algorithm_takes_the_settings_that_it_has(tmp_path, monkeypatch):
    write_manuals_modules(tmp_path)
    monkeypatch.chdir(tmp_path)
    model = fit(
        FRAME, algorithm=["als", "my_models.ResidualSvd"], factors=3, folds=2, settings={"model.rank": [1, 2]}
    )
    board = model.leaderboard
    assert set(board["candidate"]) == {
        "als iterations=10",
        *(f"my_models.ResidualSvd rank={rank}" for rank in (1, 2)),
    }
    assert board["validation_rmse"].is_monotonic_increasing and board["validation_rmse_spread"].notna().all()
    own = {"algorithm": "my_models.ResidualSvd"}
    assert "model.rank" in message(fit, FRAME, **own, settings={"model.rnak": 2})
    assert "model.rank cannot be 'two'" in message(fit, FRAME, **own, settings={"model.rank": "two"})
    assert "factors would have no effect" in message(fit, FRAME, **own, factors=2)


def test_an_edit_of_a_helper_counts_at_once_and_earlier_models_keep_their_answers(write, tmp_path):
    write(
        "shop/models.py", "from . import levels\nimport other", "np.full(len(user_index), levels.A + other.B)"
    )
    models = []
    for number, (a, b) in enumerate([(0.1, 0.1), (0.2, 0.1), (0.2, 0.3)]):
        (tmp_path / "shop/levels.py").write_text(f"A = {a}")
        (tmp_path / "other.py").write_text(f"B = {b}")
        models.append(fit(FRAME, algorithm="shop.models.Constant"))
        models[-1].save(tmp_path / f"saved{number}")
    (tmp_path / "other.py").unlink()
    loaded = [fitmill.load(tmp_path / f"saved{number}") for number in range(3)]
    assert list(map(level, models)) == list(map(level, loaded)) == [0.2, 0.3, 0.5]
    assert not {"shop", "other"} & set(sys.modules)


def test_a_class_that_the_program_imported_is_run_as_its_file_is_now(write, tmp_path, monkeypatch):
    write("imported.py")
    monkeypatch.syspath_prepend(tmp_path)
    import imported

    monkeypatch.setitem(sys.modules, "imported", sys.modules.pop("imported"))
    write("imported.py", fit="return Fitted(0.7)")
    assert level(fit(FRAME, algorithm=imported.Constant)) == 0.7 and sys.modules["imported"] is imported


def test_the_digest_follows_what_the_code_does_and_libraries_are_pinned(write, tmp_path):
    def find(**parts):
        write(**parts)
        return Plugin.find("mine.Constant", tmp_path)

    plain = find()
    assert find(fit='"""Help."""\n        return Fitted( 0.5 )  # A comment.').digest() == plain.digest()
    assert find(fit="return Fitted(0.6)").digest() != plain.digest()
    assert plain.requirements == {"numpy": np.__version__} and list(plain.sources) == ["mine.py"]


@pytest.mark.parametrize(
    ("parts", "words"),
    [
        ({"fit": "return 3"}, "must give a dataclass"),
        ({"fit": "return Fitted({1: 2})"}, "field level holds a dict"),
        ({"fit": "return Fitted(np.array([None]))"}, "without pickle"),
        ({"score": "1.0"}, "a number for each"),
        ({"imports": "import nowhere_at_all"}, "nowhere_at_all"),
        ({"imports": "def broken(:"}, "cannot be read as Python"),
        ({"fit": "import mine"}, "inside a function"),
    ],
)
def test_a_mistake_in_a_model_is_named(write, parts, words):
    write(**parts)
    assert words in message(fit, FRAME, algorithm="mine.Constant")


@pytest.mark.parametrize(
    ("path", "words"),
    [("mien.Constant", "no module mien"), ("mine.Missing", "Missing"), ("mine.Fitted", "not a subclass"),
     ("__main__.Model", "Move it to a module"), ("sdg", "'sgd'")],
)  # fmt: skip
def test_a_wrong_path_is_named(write, path, words):
    write()
    assert words in message(fit, FRAME, algorithm=path)


def test_a_model_that_is_not_finite_loses_and_one_that_writes_to_its_ratings_fails(write):
    write(fit="return Fitted(float('nan'))")
    board = fit(FRAME, algorithm=["mine.Constant", "als"]).leaderboard
    assert board["diverged"].tolist() == [False, True]
    write(fit="ratings.values[:] = 0")
    with pytest.raises(ValueError, match="read-only"):
        fit(FRAME, algorithm="mine.Constant")
