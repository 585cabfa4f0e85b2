"""What a finished backtest hands back."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from fitmill.core.backtest import PeriodResult, average_periods
from fitmill.core.display import as_html, as_text
from fitmill.core.metrics import Metrics
from fitmill.reports.backtest import compare_periods, list_headline_metrics
from fitmill.reports.tables import label
from fitmill.storage.steps import Step


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class BacktestRun:
    run_id: str
    """MLflow's."""
    results: list[PeriodResult]
    summary: str
    notes: list[str]
    report: Path
    steps: list[Step]

    @property
    def metrics(self) -> Metrics:
        """The means over the periods."""
        return average_periods(self.results)[0]

    @property
    def periods(self) -> pd.DataFrame:
        """A row per period, with the model's metrics and each baseline's as `NAME_METRIC`."""
        return pd.json_normalize(
            [
                {key: each[key] for key in ("period", "start", "end", "train_rows", "test_rows")}
                | each["metrics"]
                | each["baselines"]
                for each in map(_describe_period, self.results)
            ],
            sep="_",
        )

    def brief_tables(self) -> dict[str, pd.DataFrame]:
        return {
            label(metric): compare_periods(self.results, metric)
            for metric in list_headline_metrics(self.results)
        }

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        metrics, baselines = average_periods(self.results)
        return {
            "run_id": self.run_id,
            "periods": list(map(_describe_period, self.results)),
            "metrics": metrics,
            "baselines": baselines,
            "summary": self.summary,
            "notes": self.notes,
            "report": str(self.report),
            "steps": [step.summary() for step in self.steps],
        }

    def _describe(self) -> tuple[str, dict[str, str]]:
        about = {"result": self.summary, "notes": " ".join(self.notes), "report": str(self.report)}
        return f"Backtest {self.run_id[:8]}", about

    def __repr__(self) -> str:
        return as_text(*self._describe())

    def _repr_html_(self) -> str:
        return as_html(*self._describe(), self.brief_tables())


def _describe_period(result: PeriodResult) -> dict[str, Any]:
    tried = result.tried
    return {
        "period": result.period.name,
        "start": result.period.dates[0],
        "end": result.period.dates[1],
        "winner": tried.winner if tried else None,
        "train_rows": tried.train_rows if tried else 0,
        "test_rows": tried.found.audit.kept if tried else 0,
        "metrics": result.metrics,
        "baselines": result.baselines,
        "promised": tried.promised if tried else {},
        "promise": tried.found.standing if tried else None,
        "note": result.note,
    }
