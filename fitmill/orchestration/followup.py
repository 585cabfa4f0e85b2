"""Evaluate a registered model on later outcomes, and record the result. It needs no Prefect."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from fitmill.core.audit import RowAudit
from fitmill.core.display import as_html, as_text, records
from fitmill.core.errors import name_some
from fitmill.core.followup import FollowUp
from fitmill.core.metrics import Metrics
from fitmill.core.pipelines import Pipeline
from fitmill.core.privacy import shareable
from fitmill.core.settings import PipelineSettings, flatten, merge, nest, parse_value
from fitmill.orchestration.publishing import publish_report
from fitmill.reading.sources import DataFile
from fitmill.reports import followup as report
from fitmill.reports.page import Cover, name_run
from fitmill.reports.progress import step_bar
from fitmill.storage.access import find_readers
from fitmill.storage.queries import fetch_rows
from fitmill.storage.steps import Source, digest_sources
from fitmill.storage.workspace import Workspace
from fitmill.tracking import tags
from fitmill.tracking.database import connect
from fitmill.tracking.followups import add_to_trend, open_follow_up, read_trend
from fitmill.tracking.runs import as_markdown
from fitmill.tracking.versions import Version, find_named, load_twin, load_version

_READING = ("data", "label", "columns")
_OF_ONE_FILE = ("data.separator", "data.encoding", "data.header", "data.sheet", "data.absent", "label.as_of")


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class FollowUpRun:
    run_id: str
    """MLflow's."""
    version: Version
    found: FollowUp
    promised: Metrics
    """The same metrics in the model's test."""
    summary: str
    notes: list[str]
    trend: pd.DataFrame
    """All evaluations of this version."""
    report: Path

    @property
    def metrics(self) -> Metrics:
        return self.found.metrics

    @property
    def promise(self) -> str:
        """`kept`, `broken`, `too few to judge` or `not comparable`."""
        return self.found.standing

    @property
    def audit(self) -> RowAudit:
        return self.found.audit

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        return self.found.tables

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return {
            "run_id": self.run_id,
            "model": {"name": self.version.name, "version": self.version.number},
            "rows": self.audit.rows(),
            "span": self.found.span,
            "metrics": self.metrics,
            "promised": self.promised,
            "baselines": self.found.baselines,
            "promise": self.promise,
            "promises": list(map(asdict, self.found.promises)),
            "tables": {name: records(table) for name, table in self.tables.items()},
            "trend": records(self.trend),
            "summary": self.summary,
            "notes": self.notes,
            "report": str(self.report),
        }

    def _describe(self) -> tuple[str, dict[str, str]]:
        about = {"result": self.summary, "rows": str(self.audit), "report": str(self.report)}
        return f"Evaluation {self.run_id[:8]}: {self.version}", about

    def __repr__(self) -> str:
        return as_text(*self._describe())

    def _repr_html_(self) -> str:
        return as_html(*self._describe(), {"Promised and happened": report.promises_table(self.found)})


def evaluate_version(
    workspace: Workspace,
    pipeline: Pipeline,
    version: Version,
    asked: PipelineSettings,
    files: Sequence[DataFile],
) -> FollowUpRun:
    files = [fetch_rows(workspace, file).file if file.is_query else file for file in files]
    sources, trained = list(map(Source.of, files)), connect(workspace).get_run(version.run_id).data
    settings = _read_as_in_training(pipeline, trained.params, asked)
    model, data = load_version(workspace, version), name_some((file.name for file in files), 2)
    with step_bar("evaluate"), load_twin(workspace, version) as twin:
        found: FollowUp = pipeline.follow_up.load()(model, twin, files, settings, trained.metrics)
    found.require_rows(data)
    promised = {name: trained.metrics[name] for name in found.metrics if name in trained.metrics}
    summary, digest = report.headline(str(version), found), digest_sources(sources)
    reading = flatten(settings.model_dump(mode="json", include=set(_READING), exclude_none=True))

    run = open_follow_up(workspace, version, f"evaluate version {version.number} on {data}", reading)
    try:
        run.log_sources(sources, "evaluation")
        run.log(
            metrics=found.metrics | {f"promised_{name}": value for name, value in promised.items()},
            run_tags={
                tags.DATA: data,
                tags.DATA_DIGEST: digest,
                tags.VERDICT: summary,
                tags.DESCRIPTION: as_markdown(summary),
            },
        )
        with workspace.lock(f"model-{version.name}"):
            add_to_trend(run, version, found, promised.get(found.headline_metric), digest)
        trend = read_trend(find_named(workspace, version.reference))
        facts = name_run(run.run_id, sources, digest) | {
            "Version": f"{version}, from run {version.run_id}",
            "Verdict": f"The promise is {found.standing}."
            if found.standing in ("kept", "broken")
            else f"None: {found.standing}.",
            "Shipped model": "These figures are those of the registered model itself.",
        }
        cover = Cover(
            f"{version} on {data}",
            summary,
            report.summarize(found),
            facts,
            found.notes,
            reading,
            found.standing == "broken",
        )
        page, notes = publish_report(
            run,
            version.name,
            cover,
            report.render(found, promised, trend),
            found.audit,
            find_readers(workspace, (file.path for file in files)),
        )
    except BaseException as error:
        run.close("FAILED", shareable(error) or type(error).__name__)
        raise
    run.close("FINISHED")
    return FollowUpRun(
        run_id=run.run_id,
        version=version,
        found=found,
        promised=promised,
        summary=summary,
        notes=found.notes + notes,
        trend=trend,
        report=page,
    )


def _read_as_in_training(
    pipeline: Pipeline, trained: Mapping[str, str], asked: PipelineSettings
) -> PipelineSettings:
    """What the model's run said about columns holds for later files too, unless a setting says otherwise."""
    kept = {
        key: parse_value(text)
        for key, text in trained.items()
        if key.partition(".")[0] in _READING and key not in _OF_ONE_FILE
    }
    return pipeline.settings.parse(merge(nest(kept), asked.model_dump(mode="json", exclude_defaults=True)))
