"""`fitmill loans ...`"""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

from fitmill.cli import judging
from fitmill.cli.options import DEFAULTS, AsJson, Configured, Flag, Model, Out, Test, print_json
from fitmill.core.display import records
from fitmill.reading.sources import list_files

app = App(name="loans", help="Predict which loans default.")
AsOf = Annotated[
    str | None, Parameter(help="The date of applications without an issue date. Default: today.")
]


def _import_xgboost_alone() -> None:
    """XGBoost imports scikit-learn if it can, which takes longer than scoring and serves nothing here."""
    if "sklearn" not in sys.modules:
        sys.modules["sklearn"] = None  # type: ignore[assignment]
        try:
            import xgboost  # noqa: F401
        finally:
            del sys.modules["sklearn"]


@app.command
def check(*data: Path, as_json: AsJson = False, options: Configured = DEFAULTS) -> None:
    """Account for every row, and show which columns are used and why. Starts no service."""
    import numpy as np

    from fitmill.cli.results import show_check
    from fitmill.core.errors import InputError
    from fitmill.loans.data import cleaning, columns
    from fitmill.loans.data.leakage import check_for_leakage
    from fitmill.loans.pipeline import PIPELINE
    from fitmill.reading.files import read_raw_tables
    from fitmill.reports.terminal import print_table

    settings, files = options.settings(PIPELINE), list_files(data)
    choose = partial(columns.worth_reading, label=settings.label, settings=settings.columns)
    tables = read_raw_tables(files, settings.data, columns.header_names(settings.label), choose)
    cleaned = cleaning.clean_tables(tables, settings.cleaning())
    loans, audit, table = cleaned.loans, cleaned.audit, cleaned.columns
    try:
        cleaning.require_trainable(cleaned)
        check_for_leakage(loans, settings.columns.include)
    except InputError as refusal:
        audit.notes.append(f"Training would stop. {refusal}")
    target, facts = loans.target, {}
    if target.task == "binary" and len(loans):
        rate = np.average(loans.labels.astype(float), weights=loans.weights)
        facts = {"bad": int(loans.labels.sum()), "bad_rate": float(rate)}
    show_check(options.open(), files, audit, facts | {"columns": records(table)}, as_json)
    if not as_json:
        grouped = table.groupby(["used", "why"], sort=False)["column"].agg(", ".join).reset_index()
        print_table(
            grouped.sort_values("used", ascending=False, kind="stable").rename(columns={"column": "columns"}),
            " ",
        )


@app.command
def train(*data: Path, test: Test = None, as_json: AsJson = False, options: Configured = DEFAULTS) -> None:
    """Train a blend or a grid of XGBoost models, validate the winner and register it."""
    from fitmill.cli import training
    from fitmill.loans.pipeline import PIPELINE

    training.train(PIPELINE, data, test, None, options, as_json)


@app.command
def evaluate(
    *data: Path, model: Model = None, as_json: AsJson = False, options: Configured = DEFAULTS
) -> None:
    """Judge a registered model on loans that have ended since, beside what its test promised."""
    judging.evaluate("loans", data, model, options, as_json)


@app.command
def backtest(
    *data: Path,
    periods: judging.Periods = 4,
    months: Annotated[int, Parameter(help="The length of a period.")] = 3,
    hindsight: Annotated[
        Flag, Parameter(help="Train on outcomes that came only after a model's date, too.")
    ] = False,
    as_json: AsJson = False,
    options: Configured = DEFAULTS,
) -> None:
    """Train at several past dates, and judge each model on the loans issued next. Registers nothing."""
    judging.backtest("loans", data, options, as_json, periods=periods, length=months, hindsight=hindsight)


@app.command
def score(
    *data: Path,
    out: Out = None,
    cutoff: Annotated[float | None, Parameter(help="Add a decision: approve up to this probability.")] = None,
    as_of: AsOf = None,
    wording: Annotated[
        Path | None, Parameter(help="A file of what the columns are called in explanations.")
    ] = None,
    model: Model = None,
    as_json: AsJson = False,
    options: Configured = DEFAULTS,
) -> None:
    """Give each loan in a file a probability of default, a band, points, reasons and warnings."""
    _import_xgboost_alone()
    from fitmill.cli.results import deliver, open_model
    from fitmill.loans import batch
    from fitmill.loans.pipeline import PIPELINE
    from fitmill.storage.batch import Batch

    options = options.with_settings(
        "score", cutoff=cutoff, as_of=as_of, wording=wording and str(wording.absolute())
    )
    files = list_files(data)
    opened, version, settings = open_model(
        PIPELINE, options, model, out, *data, *(file.path for file in files), wording
    )
    deliver(batch.score(opened, Batch(settings, files, root=options.open().root)), version, out, as_json)


@app.command
def monitor(
    *data: Path,
    as_of: AsOf = None,
    model: Model = None,
    as_json: AsJson = False,
    options: Configured = DEFAULTS,
) -> None:
    """Compare a file's loans and scores with those that the model was trained on."""
    _import_xgboost_alone()
    from fitmill.cli.results import open_model
    from fitmill.loans import batch
    from fitmill.loans.pipeline import PIPELINE
    from fitmill.orchestration import alerts, findings
    from fitmill.reports.tables import label
    from fitmill.reports.terminal import print_line, print_table
    from fitmill.storage.batch import Batch

    opened, version, settings = open_model(PIPELINE, options.with_settings("score", as_of=as_of), model, None)
    drift = batch.monitor(opened, Batch(settings, list_files(data)))
    alerts.send(options.open(), findings.of_drift(drift, version))
    if as_json:
        print_json(
            drift._asdict()
            | {
                "features": records(drift.features),
                "model": {"name": version.name, "version": version.number},
            }
        )
        return
    print_line(f"{drift.describe(str(version))}\n")
    print_table(drift.features.rename(columns=label))
    for note in drift.notes:
        print_line(f"- {note}")
