"""Which edits of fitmill's own code change which steps' keys."""

import json
import shutil
import subprocess
import sys

import pytest

from harness import ROOT

SCRIPT = """
import json, pathlib, sys
from fitmill.storage.code import digest_step_code
from fitmill.storage.workspace import Workspace

class Named:
    def __init__(self, pipeline, name):
        self.__module__, self.__name__ = f"fitmill.tasks.{pipeline}", name

workspace = Workspace(pathlib.Path("workspace").resolve())
steps = [(pipeline, name) for pipeline in ("ratings", "loans") for name in ("ingest", "train", "report")]
print(json.dumps({" ".join(step): digest_step_code(Named(*step), workspace) for step in steps}))
"""
EVERY = {f"{pipeline} {name}" for pipeline in ("ratings", "loans") for name in ("ingest", "train", "report")}
REPORTS = {"ratings report", "loans report"}


def digests(folder):
    return json.loads(subprocess.check_output([sys.executable, "-c", SCRIPT], cwd=folder))


@pytest.fixture(scope="module")
def copy(tmp_path_factory):
    folder = tmp_path_factory.mktemp("code")
    shutil.copytree(ROOT / "fitmill", folder / "fitmill", ignore=shutil.ignore_patterns("*.nb?"))
    return folder, digests(folder)


@pytest.mark.parametrize(
    ("file", "old", "new", "changed"),
    [
        ("cli/lists.py", "A user's id.", "The id of a user.", set()),
        ("ratings/settings.py", "Subtract the training mean.", "Take the mean away.", set()),
        ("ratings/training.py", "import numpy as np", "import numpy as np  # Arrays.\n\n", set()),
        ("tasks/ratings.py", "Fit one trial,", "Fit a trial,", set()),
        ("tasks/ratings.py", "SIDE_BY_SIDE_RATINGS = 3", "SIDE_BY_SIDE_RATINGS = 4", set()),
        ("tasks/ratings.py", "metric=metric, scale=scale", "metric=metric, scale=None", {"ratings train"}),
        (
            "ratings/kernels/sgd.py",
            "import numpy as np",
            "import numpy as np\nX = 1",
            {"ratings train", "ratings report"},
        ),
        ("loans/boosting/matrix.py", "PILOT_ROWS = 20", "PILOT_ROWS = 30", {"loans train", "loans report"}),
        ("reports/page.html", "1080px", "900px", REPORTS),
        ("reports/charts.py", "#0072b2", "#000000", REPORTS),
        ("core/text.py", "4096", "8192", EVERY),
    ],
)
def test_an_edit_changes_the_steps_that_run_it(copy, file, old, new, changed):
    folder, before = copy
    path = folder / "fitmill" / file
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))
    try:
        assert {step for step, digest in digests(folder).items() if digest != before[step]} == changed
    finally:
        path.write_text(text)


def test_another_version_of_scipy_changes_every_step(copy):
    folder, before = copy
    (record := folder / "scipy-0.1.dist-info").mkdir()
    (record / "METADATA").write_text("Name: scipy\nVersion: 0.1\n")
    try:
        assert not set(digests(folder).values()) & set(before.values())
    finally:
        shutil.rmtree(record)
