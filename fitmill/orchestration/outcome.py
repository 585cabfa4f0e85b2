"""What a finished training run hands back."""

from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from fitmill.core.audit import RowAudit
from fitmill.core.display import as_html, as_text, records
from fitmill.core.metrics import Metrics
from fitmill.core.results import Evaluation, Leaderboard
from fitmill.reports.tables import SHORT_METRICS, headline, leaderboard_table, test_table
from fitmill.storage.steps import Step
from fitmill.storage.workspace import Workspace
from fitmill.tracking.versions import Version, load_version


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class TrainingRun:
    run_id: str
    """MLflow's."""
    verdict: str
    """One sentence on whether its model is the champion, and why."""
    promoted: bool
    """Whether its model is the champion."""
    report: Path
    notes: list[str]
    audit: RowAudit
    tables: dict[str, pd.DataFrame]
    """Some of the report's, such as `bands` and `fairness`."""
    version: Version
    evaluation: Evaluation
    ranking: Leaderboard
    steps: list[Step]
    sizes: dict[str, int]
    """Such as the counts of users and items."""
    workspace: Workspace

    @property
    def metrics(self) -> Metrics:
        """The winner's, on the test rows."""
        return self.evaluation.all_metrics

    @property
    def baselines(self) -> pd.DataFrame:
        """Their metrics on the same rows."""
        return pd.DataFrame.from_dict(self.evaluation.baselines, orient="index").rename_axis("baseline")

    @property
    def leaderboard(self) -> pd.DataFrame:
        """The grid's candidates, best first."""
        return self.ranking.to_frame()

    @cached_property
    def model(self) -> Any:
        """As it is registered."""
        return load_version(self.workspace, self.version)

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        evaluation = self.evaluation
        return {
            "run_id": self.run_id,
            "rows": self.audit.rows(),
            "files": self.audit.files,
            **self.sizes,
            "metrics": self.metrics,
            "baselines": evaluation.baselines,
            "lists": evaluation.lists,
            "device": evaluation.device,
            "leaky": evaluation.leaky,
            "winner": evaluation.winner.name,
            "cells": [asdict(each) | {"diverged": each.diverged} for each in self.ranking.candidates],
            "model": {"name": self.version.name, "version": self.version.number, "champion": self.promoted},
            "tables": {name: records(table) for name, table in self.tables.items()},
            "summary": headline(evaluation),
            "verdict": self.verdict,
            "notes": list(dict.fromkeys([*self.audit.notes, *self.notes])),
            "report": str(self.report),
            "steps": [step.summary() for step in self.steps],
        }

    def _describe(self) -> tuple[str, dict[str, str]]:
        summary = {"result": headline(self.evaluation), "verdict": self.verdict, "rows": str(self.audit)}
        if self.notes:
            summary["notes"] = " ".join(self.notes)
        return f"Run {self.run_id[:8]}: {self.version}", summary | {"report": str(self.report)}

    def __repr__(self) -> str:
        return as_text(*self._describe())

    def _repr_html_(self) -> str:
        tables = (
            {"On the test rows": test_table(self.evaluation, SHORT_METRICS)}
            if self.evaluation.metrics
            else {}
        )
        return as_html(*self._describe(), tables | {"Leaderboard": leaderboard_table(self.ranking)})
