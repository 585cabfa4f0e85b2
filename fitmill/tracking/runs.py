"""A flow's MLflow run, with a child run for each candidate of its grid."""

import getpass
import json
import math
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from mlflow import MlflowClient, MlflowException
from mlflow.entities import Dataset, DatasetInput, InputTag, Metric, Param, Run, RunTag

from fitmill.core.errors import InputError
from fitmill.core.grid import Candidate
from fitmill.storage.files import digest_value, replacing
from fitmill.storage.processes import Process
from fitmill.storage.steps import Source, Step
from fitmill.storage.workspace import Workspace
from fitmill.tracking import tags
from fitmill.tracking.database import connect, is_served
from fitmill.tracking.sqlite import artifact_root

CURVE_POINTS = 120
"""MLflow gets a thinned curve; the whole one is kept as Parquet."""
LONGEST_JOB = 5000
_BASELINE_METRICS = ("rmse", "mae", "auc", "log_loss", "ndcg_at_10", "precision_at_10", "recall_at_10")


def search_runs(
    client: MlflowClient, condition: str, experiments: Sequence[str] = (), most: int = 10_000
) -> Iterator[Run]:
    """Newest first. `condition` holds ids and fixed words only, never a user's text."""
    ids = list(experiments) or [
        found.experiment_id
        for found in client.search_experiments(filter_string=f"tags.`{tags.OURS}` = 'true'")
    ]
    token = None
    while ids and most > 0:
        page = client.search_runs(ids, condition, max_results=min(most, 1000), page_token=token)
        yield from page
        token, most = page.token, most - len(page) if page.token else 0


def read_settings(run: Run) -> dict[str, str]:
    """The parameters that it was given, and did not choose."""
    chosen = json.loads(run.data.tags.get(tags.CHOSEN, "[]"))
    return {key: value for key, value in run.data.params.items() if key not in chosen}


def _fit_job(workspace: Workspace, job: str) -> str:
    """The job, or where that is too long for a tag, the name of a file in the workspace that has it."""
    if len(job) <= LONGEST_JOB:
        return job
    with replacing(path := workspace.state("jobs") / f"{digest_value(job)[:24]}.json") as draft:
        draft.write_text(job, encoding="utf-8")
    return path.name


def read_job(workspace: Workspace, run: Run) -> str:
    job = run.data.tags[tags.JOB]
    if not re.fullmatch(r"\w+\.json", job):
        return job
    if not (path := workspace.state("jobs") / job).exists():
        raise InputError(f"Run {run.info.run_id[:8]} can be repeated only in the workspace that made it.")
    return path.read_text(encoding="utf-8")


def _experiment_id(workspace: Workspace, name: str) -> str:
    client = connect(workspace)
    location = None if is_served() else f"{artifact_root(workspace)}/{name}"
    try:
        experiment = client.get_experiment_by_name(name)
        if not experiment:
            return str(
                client.create_experiment(
                    name, location, {tags.OURS: "true", "mlflow.experimentKind": "custom_model_development"}
                )
            )
    except MlflowException:  # Another run has just made it.
        if not (experiment := client.get_experiment_by_name(name)):
            raise
    if experiment.lifecycle_stage == "deleted":
        raise InputError(
            f"The MLflow experiment {name} is deleted. Restore it, or choose another with --set name=NAME."
        )
    if tags.OURS not in experiment.tags:
        client.set_experiment_tag(experiment.experiment_id, tags.OURS, "true")
    return str(experiment.experiment_id)


def _text(value: Any) -> str:
    """A grid of one value is that value, so that the UI can put it on an axis of numbers."""
    value = value[0] if isinstance(value, list) and len(value) == 1 else value
    return (value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))[:6000]


@dataclass(frozen=True)
class TrackedRun:
    workspace: Workspace
    run_id: str
    experiment_id: str

    @property
    def client(self) -> MlflowClient:
        return connect(self.workspace)

    @classmethod
    def create(cls, workspace: Workspace, name: str, title: str, run_tags: Mapping[str, str]) -> Self:
        """In the experiment of that name."""
        experiment_id = _experiment_id(workspace, name)
        run_tags = {**run_tags, "mlflow.user": getpass.getuser(), "mlflow.source.name": "fitmill"}
        made = connect(workspace).create_run(experiment_id, tags=run_tags, run_name=title)
        return cls(workspace, made.info.run_id, experiment_id)

    @classmethod
    def find(cls, workspace: Workspace, run_id: str) -> Self:
        return cls(workspace, run_id, connect(workspace).get_run(run_id).info.experiment_id)

    @property
    def is_deleted(self) -> bool:
        return bool(self.client.get_run(self.run_id).info.lifecycle_stage == "deleted")

    @classmethod
    def open(
        cls,
        workspace: Workspace,
        name: str,
        title: str,
        run_tags: Mapping[str, str],
        settings: Mapping[str, Any],
        job: str,
    ) -> Self:
        """A flow run's twin: that of its earlier attempts if the settings were the same, else a new one."""
        client = connect(workspace)
        experiment_id = _experiment_id(workspace, name)
        flow_run_id = run_tags[tags.FLOW_RUN]
        run_tags = {**run_tags, tags.PROCESS: str(Process.of()), tags.WORKSPACE: workspace.identity()}
        run_tags[tags.JOB] = _fit_job(workspace, job)
        texts = {key: _text(value) for key, value in settings.items()}
        for earlier in search_runs(client, f"tags.`{tags.FLOW_RUN}` = '{flow_run_id}'", [experiment_id]):
            if texts == read_settings(earlier) or not earlier.data.params:
                run = cls(workspace, earlier.info.run_id, experiment_id)
                run.log(texts, run_tags=run_tags | {tags.ERROR: ""})
                client.update_run(run.run_id, "RUNNING")
                return run
        run = cls.create(workspace, name, title, run_tags)
        run.log(parameters=texts)
        return run

    def log(
        self,
        parameters: Mapping[str, Any] | None = None,
        metrics: Mapping[str, float] | None = None,
        run_tags: Mapping[str, Any] | None = None,
        curve: Sequence[Metric] = (),
        step: int = 0,
    ) -> None:
        now = int(time.time() * 1000)
        self.client.log_batch(
            self.run_id,
            [
                *curve,
                *(
                    Metric(_legal(name), float(value), now, step)
                    for name, value in (metrics or {}).items()
                    if math.isfinite(value)
                ),
            ],
            [Param(_legal(name), _text(value)) for name, value in (parameters or {}).items()],
            [RunTag(name, _text(value)) for name, value in (run_tags or {}).items()],
        )

    def store_job(self, job: str) -> None:
        self.log(run_tags={tags.JOB: _fit_job(self.workspace, job)})

    def log_chosen(self, chosen: Mapping[str, Any]) -> None:
        """The winner's values for what the settings left open, so that runs compare by what they used."""
        stored = self.client.get_run(self.run_id).data
        if tags.CHOSEN not in stored.tags:
            open_values = {key: value for key, value in chosen.items() if _legal(key) not in stored.params}
            self.log(open_values, run_tags={tags.CHOSEN: json.dumps(list(map(_legal, open_values)))})

    def log_sources(self, sources: Sequence[Source], context: str) -> None:
        datasets = [
            DatasetInput(
                Dataset(source.name, source.digest[:12], "local", json.dumps({"uri": str(source.path)})),
                [InputTag("mlflow.data.context", context)],
            )
            for source in sources
        ]
        if datasets:
            self.client.log_inputs(self.run_id, datasets)

    def describe(self, markdown: str, run_tags: Mapping[str, str]) -> None:
        """Set the description that the UI shows first, which ends with the link to the run's twin."""
        link = self.client.get_run(self.run_id).data.tags[tags.FLOW_RUN_URL]
        self.log(
            run_tags={**run_tags, tags.DESCRIPTION: f"{markdown[:5000]}\n\n[This run in Prefect]({link})"}
        )

    def restate_verdict(self, verdict: str) -> None:
        stored = self.client.get_run(self.run_id).data.tags
        description = stored.get(tags.DESCRIPTION, "")
        if earlier := stored.get(tags.VERDICT):
            description = description.replace(as_markdown(earlier), as_markdown(verdict))
        self.log(run_tags={tags.VERDICT: verdict, tags.DESCRIPTION: description})

    def log_steps(self, steps: Sequence[Step]) -> None:
        self.client.log_dict(self.run_id, {"steps": [step.summary() for step in steps]}, "steps.json")

    def log_file(self, path: Path) -> None:
        self.client.log_artifact(self.run_id, str(path))

    def log_files(self, folder: Path, destination: str | None = None) -> None:
        self.client.log_artifacts(self.run_id, str(folder), destination)

    def log_candidates(
        self,
        ranked: Sequence[Candidate],
        curves: Sequence[pd.DataFrame],
        digest: str,
        run_tags: Mapping[str, str],
    ) -> None:
        """A child per candidate, once: an earlier attempt's stay if they are whole and of this grid."""
        logged = set()
        for child in search_runs(
            self.client, f"tags.`mlflow.parentRunId` = '{self.run_id}'", [self.experiment_id]
        ):
            if child.data.tags.get(tags.GRID) == digest and child.info.status in ("FINISHED", "FAILED"):
                logged.add(child.info.run_name)
            else:
                self.client.delete_run(child.info.run_id)
        for name, candidate in reversed(_name_children(ranked).items()):  # The UI lists the newest first.
            if name not in logged:
                own = {
                    "mlflow.parentRunId": self.run_id,
                    tags.GRID: digest,
                    tags.CANDIDATE: candidate.name,
                    tags.NOTE: candidate.note,
                    **run_tags,
                }
                own |= {
                    "winner": str(candidate is ranked[0]).lower(),
                    "diverged": str(candidate.diverged).lower(),
                }
                run_id = self.client.create_run(self.experiment_id, tags=own, run_name=name).info.run_id
                curve = _thin(_name_curves(curves[candidate.trial], candidate), candidate.iterations)
                scores = {f"validation_{name}": value for name, value in candidate.validation.items()}
                drawn = {point.key for point in curve}
                finals = {name: value for name, value in scores.items() if name not in drawn}
                TrackedRun(self.workspace, run_id, self.experiment_id).log(
                    candidate.parameters, finals, curve=curve
                )
                self.client.set_terminated(run_id, "FAILED" if candidate.diverged else "FINISHED")

    def replace_children(self, children: Mapping[str, Mapping[str, float]]) -> None:
        """A finished child for each name, with its metrics, in the place of an earlier attempt's."""
        condition = f"tags.`mlflow.parentRunId` = '{self.run_id}'"
        for child in list(search_runs(self.client, condition, [self.experiment_id])):
            self.client.delete_run(child.info.run_id)
        for name, metrics in children.items():
            made = self.client.create_run(
                self.experiment_id, tags={"mlflow.parentRunId": self.run_id}, run_name=name
            )
            TrackedRun(self.workspace, made.info.run_id, self.experiment_id).log(metrics=metrics)
            self.client.set_terminated(made.info.run_id)

    def close(self, status: str, error: str = "") -> None:
        if error:
            self.log(run_tags={tags.ERROR: error})
            condition = f"tags.`mlflow.parentRunId` = '{self.run_id}' and attributes.status = 'RUNNING'"
            for child in list(search_runs(self.client, condition, [self.experiment_id])):
                self.client.set_terminated(child.info.run_id, "KILLED")
        self.client.set_terminated(self.run_id, status)


def name_baseline_metrics(baselines: Mapping[str, Mapping[str, float]]) -> dict[str, float]:
    return {
        f"baseline_{baseline}_{name}": scores[name]
        for baseline, scores in baselines.items()
        for name in _BASELINE_METRICS
        if name in scores
    }


def as_markdown(text: str) -> str:
    """Text that MLflow's descriptions show as it is."""
    return re.sub(r"[\\`*_\[\]<>&!#|]", lambda found: f"&#{ord(found[0])};", text)


def _legal(name: str) -> str:
    return re.sub(r"[^\w.\- /]", "_", name.replace("@", "_at_"))


def _name_children(ranked: Sequence[Candidate]) -> dict[str, Candidate]:
    """Charts show only the start of a name, so that has the place and the values that are its own."""
    words = [candidate.name.split() for candidate in ranked]
    shared = set.intersection(*map(set, words))
    named = {}
    for place, (candidate, own) in enumerate(zip(ranked, words, strict=True), 1):
        values = ", ".join(word.rpartition("=")[2] for word in own if word not in shared)
        named[
            f"{place}. {values} ({candidate.name})"
            if values and len(own) > 2
            else f"{place}. {candidate.name}"
        ] = candidate
    return named


def _name_curves(curves: pd.DataFrame, candidate: Candidate) -> pd.DataFrame:
    """MLflow shows a curve's last point as a score, which a diverged fit must not have."""
    if candidate.diverged:
        return curves.filter(["iteration", "objective"]).rename(
            columns={"objective": "objective_until_diverged"}
        )
    return curves.rename(columns=lambda name: re.sub(r"_m?logloss$", "_raw_log_loss", name))


def _thin(curve: pd.DataFrame, last: int) -> list[Metric]:
    """Finite points up to a candidate's last iteration, spaced evenly on a log scale."""
    now, points = int(time.time() * 1000), []
    iterations = curve["iteration"].to_numpy()
    for name in curve.columns.drop("iteration"):
        values = curve[name].to_numpy()
        rows = np.flatnonzero(np.isfinite(values) & (iterations <= last))
        if len(rows) > CURVE_POINTS:
            rows = rows[np.unique(np.geomspace(1, len(rows), CURVE_POINTS).round().astype(int)) - 1]
        points += [Metric(_legal(name), float(values[row]), now, int(iterations[row])) for row in rows]
    return points
