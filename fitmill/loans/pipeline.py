"""The loan pipeline, as the rest of fitmill knows it."""

from fitmill.core.lazy import Lazy
from fitmill.core.pipelines import Action, Pipeline
from fitmill.loans.settings import LoansSettings

PIPELINE = Pipeline(
    name="loans",
    settings=LoansSettings,
    flow=Lazy("fitmill.flows.loans:train_loans"),
    steps=Lazy("fitmill.tasks.loans"),
    backtest=Lazy("fitmill.flows.loans:backtest_loans"),
    follow_up=Lazy("fitmill.loans.evaluation.followup:follow_files"),
    model=Lazy("fitmill.loans.model:LoanModel"),
    sample=Lazy("fitmill.loans.sample:generate_loans"),
    actions={"score": Action(Lazy("fitmill.loans.batch:score"))},
    known_columns=Lazy("fitmill.loans.data.columns:known_columns"),
    libraries=("xgboost", "numba", "scipy"),
    checks=("evaluate", "monitor"),
    model_table="xgboost",
)
