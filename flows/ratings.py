"""The ratings flow."""

from functools import partial

from prefect import flow

from fitmill.core.parallel import thread_count
from fitmill.orchestration.job import Job
from fitmill.orchestration.lifecycle import executor, tracked_run
from fitmill.ratings.settings import RatingsSettings
from fitmill.ratings.splitting import list_folds
from fitmill.ratings.trial import Trial
from fitmill.storage.files import read_json
from fitmill.storage.steps import Source, Step
from fitmill.storage.workspace import Workspace
from fitmill.tasks import ratings as steps
from fitmill.tasks.grid import read_leaderboard, read_trials
from fitmill.tasks.registration import Artifacts, Outcome, register

SIDE_BY_SIDE_RATINGS = 3_000_000
"""Above this, one fit keeps every core busy, and a second would only double the memory."""


@flow(name="ratings-train")
def train_ratings(job: Job) -> Outcome:
    """From a ratings file to a registered model."""
    workspace = Workspace.locate()
    settings = job.load_settings(workspace, RatingsSettings)
    data, seed, scale, metric = settings.data, settings.seed, settings.data.scale, settings.metric
    with tracked_run(workspace, "ratings", job, settings) as (run, inputs):

        def read(source: Source, items: Source | None, label: str) -> Step:
            return steps.clean(
                run, steps.ingest(run, source, data.for_reader(), label=label), items, data, label=label
            )

        cleaned = read(inputs.data[0], inputs.items, "")
        test = read(inputs.test, None, "test") if inputs.test else None
        parts = steps.split(run, cleaned, test, settings.split, seed)
        folds = {
            label: steps.center(run, cleaned, parts, fold, settings.model.center, label=label)
            for label, fold in list_folds(settings.split).items()
        }
        planned = steps.plan(run, list(folds.values()), settings.model, seed)
        trials, size = read_trials(planned, Trial), read_json(cleaned.folder / "ratings.json")
        calls = {
            f"{trial.name} {label}": (folds[label], trial, metric, scale)
            for trial in trials
            for label in folds
        }
        with executor(settings.run, thread_count() if size["rows"] < SIDE_BY_SIDE_RATINGS else 1) as runner:
            done = iter(steps.train.each(run, runner, calls))
        fits = [[next(done) for _ in folds] for _ in trials]
        chosen = steps.choose(run, planned, fits, metric)
        best = list(folds.values())[-1], fits[read_leaderboard(chosen).candidates[0].trial][-1]
        ranked = steps.rank(run, *best, settings.ranking, seed) if settings.ranking.enabled else None
        choice = steps.Choice(cleaned, parts, planned, chosen, ranked)
        evaluated = steps.evaluate(run, choice, settings.baselines, scale, seed)
        final = steps.refit(run, choice, evaluated, settings.refit and not test, scale, seed)
        report = steps.report(run, run.title, choice, evaluated, final, settings.for_report())
        artifacts, score_champion = (
            Artifacts(cleaned, chosen, evaluated, final, report),
            partial(steps.score_champion, parts),
        )
        return register(run, settings, artifacts, score_champion, users=size["users"], items=size["items"])
