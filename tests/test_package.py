"""The package as users install it, and the manual as they follow it."""

import os
import re
import runpy
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pandas as pd
import pytest

from fitmill import load
from fitmill.cli import app
from fitmill.loans import score
from harness import QUICK, ROOT, Shell, code_blocks, ran, sets, write_manuals_modules

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TOOLS = Path(sys.executable).parent


def blocks(page, language):
    return [code for opening, code in code_blocks(page, language) if not opening]


def pages_with(find):
    """Only the pages that have something to check."""
    return [pytest.param(page, found, id=page.name) for page in PAGES if (found := find(page))]


def call(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A git repository of the source as it stands, without the links, as some systems check it out."""
    folder = tmp_path_factory.mktemp("repository")
    for name in ("fitmill", "flows", "tasks", "conf"):
        shutil.copytree(
            ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__", "flows", "tasks", "conf")
        )
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, folder)
    for arguments in (
        ["init"],
        ["add", "."],
        ["-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-m", "All"],
    ):
        call("git", *arguments, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    call(TOOLS / "uv", "build", "--wheel", "--python", sys.executable, "-o", folder, repository)
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_every_file_of_the_source(repository, wheel):
    files = subprocess.check_output(
        ["git", "ls-files", "fitmill", "flows", "tasks", "conf"], cwd=repository, text=True
    ).split()
    packed = {name for name in zipfile.ZipFile(wheel).namelist() if "dist-info" not in name}
    assert packed == {f"fitmill/{name.removeprefix('fitmill/')}" for name in files}


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_runs_from_an_install_beside_a_users_own_flows_and_tasks(
    repository, wheel, tmp_path, source
):
    target = wheel if source == "wheel" else f"git+{repository.as_uri()}"
    environment = tmp_path / "environment"
    call(sys.executable, "-m", "venv", "--without-pip", environment)
    (packages,) = environment.glob("lib/*/site-packages")
    (packages / "libraries.pth").write_text(
        sysconfig.get_path("purelib")
    )  # The libraries, but not this checkout.
    call(
        TOOLS / "uv",
        "pip",
        "install",
        "--no-deps",
        "--python",
        environment / "bin/python",
        target,
    )

    with Shell(tmp_path / "project", command=[str(environment / "bin/fitmill")]) as shell:
        for name in ("flows", "tasks"):
            (shell.root / name).mkdir()
            (shell.root / name / "__init__.py").write_text("raise SystemExit('not ours')")
        assert [outcome["model"]["champion"] for outcome in shell.json("demo").values()] == [True] * 3
        if source == "wheel":
            train = ["ratings", "train", "data/outputs/generated-ratings.csv", *QUICK, *sets(name="mine")]
            assert "ingest" not in ran(shell.json(*train))
            with (packages / "fitmill/core/text.py").open("a") as helper:
                helper.write("CHANGED = True\n")
            assert shell.json(*train)["steps"][0]["why"] == "the code changed"


@pytest.mark.slow
def test_the_tutorial_runs(fresh):
    script = "".join(blocks(ROOT / "docs/tutorial.md", "sh"))
    call(
        "bash",
        "-ec",
        script,
        cwd=fresh.root,
        env=os.environ | {"PATH": f"{TOOLS}{os.pathsep}{os.environ['PATH']}"},
    )
    assert fresh.read("data/outputs/predictions.csv")["source"].tolist() == ["model", "model", "unknown_user"]
    assert len(fresh.read("data/outputs/scores.csv")) == 8000


def commands(page):
    return re.findall(r"^\$ fitmill (.*)", "".join(blocks(page, "console")), re.MULTILINE)


def links(page):
    return re.findall(r"\]\(([^)]+)", page.read_text())


def test_every_block_of_the_manual_is_of_a_kind_that_is_checked():
    openings = {found for page in PAGES for found in re.findall(r"^```(\w+)", page.read_text(), re.MULTILINE)}
    assert openings == {"python", "console", "sh", "ini"}
    assert {param.id for param in pages_with(lambda page: blocks(page, "python"))} >= {
        "python.md",
        "extending.md",
    }
    assert [param.id for param in pages_with(lambda page: blocks(page, "sh"))] == ["tutorial.md"]
    assert len(pages_with(commands)) >= 4 and len(pages_with(links)) >= 8


@pytest.mark.slow
@pytest.mark.parametrize(("page", "codes"), pages_with(lambda page: blocks(page, "python")))
def test_a_pages_python_runs(page, codes, fresh):
    write_manuals_modules(fresh.root)
    call(sys.executable, "-c", f"for code in {codes!r}: exec(code, {{}})", cwd=fresh.root)


@pytest.mark.parametrize(("page", "lines"), pages_with(commands))
def test_a_pages_commands_parse(page, lines):
    for line in lines:
        command, _, _ = app.parse_args(line, exit_on_error=False)
        assert command.__module__.startswith("fitmill.cli"), line


@pytest.mark.parametrize(("page", "targets"), pages_with(links))
def test_a_pages_links_lead_somewhere(page, targets):
    for file, _, anchor in (target.partition("#") for target in targets):
        target = page.parent / file if file else page
        assert target.exists(), file
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_reference_is_up_to_date():
    for path, content in runpy.run_path(str(ROOT / "docs/reference.py"))["generate"]().items():
        assert path.read_text() == content, "Run `make reference`."


def test_models_of_format_1_keep_their_answers():
    stored = ROOT / "tests/stored/format-1"
    lists, scores = (pd.read_parquet(stored / f"{name}.parquet") for name in ("lists", "scores"))
    pd.testing.assert_frame_equal(load(stored / "ratings").recommend(n=2)[list(lists)], lists, rtol=1e-4)
    today = score(load(stored / "loans"), pd.read_csv(stored / "loans.csv"))
    pd.testing.assert_frame_equal(today[list(scores)], scores, rtol=1e-4)


def test_a_blend_of_format_2_keeps_its_answers():
    stored = ROOT / "tests/stored/format-2"
    today = score(load(stored / "loans"), pd.read_csv(stored / "loans.csv"))
    scores = pd.read_parquet(stored / "scores.parquet")
    pd.testing.assert_frame_equal(today[list(scores)], scores, rtol=1e-4)
    assert today["explanation"].str.contains("income is 28,230").any()


def test_a_loan_model_of_format_4_keeps_its_answers_and_its_rare_levels():
    stored = ROOT / "tests/stored/format-4"
    today = score(load(stored / "loans"), pd.read_csv(stored / "loans.csv"))
    scores = pd.read_parquet(stored / "scores.parquet")
    pd.testing.assert_frame_equal(today[list(scores)], scores, rtol=1e-4)
    assert today["warnings"].str.contains("unseen").sum() == 1


def test_a_booster_of_lists_of_format_3_keeps_its_answers():
    stored = ROOT / "tests/stored/format-3"
    lists = pd.read_parquet(stored / "lists.parquet")
    today = load(stored / "events").recommend(n=3)
    # Another processor's last digits may put a feature on the other side of a split.
    assert (today["item"] == lists["item"]).mean() > 0.98
    assert ((today["score"] - lists["score"]).abs() < 1e-4).mean() > 0.98
