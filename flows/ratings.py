"""The ratings flow."""

from functools import partial

from prefect import flow

from fitmill.core.errors import InputError
from fitmill.core.parallel import thread_count
from fitmill.flows.job import Job
from fitmill.flows.lifecycle import executor, tracked_run
from fitmill.ratings.settings import RatingsSettings
from fitmill.ratings.splitting import list_folds
from fitmill.storage.files import read_json
from fitmill.storage.workspace import Workspace
from fitmill.tasks import ratings as steps
from fitmill.tasks.grid import read_leaderboard
from fitmill.tasks.registration import Made, Outcome, register

SIDE_BY_SIDE_RATINGS = 3_000_000
"""Above this, one fit keeps every core busy, and a second would only double the memory."""


@flow(name="ratings-train")
def train_ratings(job: Job) -> Outcome:
    """From a ratings file to a registered model."""
    workspace = Workspace.locate()
    settings = job.load_settings(workspace, RatingsSettings)
    data, seed, scale, metric = settings.data, settings.seed, settings.data.scale, settings.metric
    with tracked_run(workspace, "ratings", job, settings) as (run, inputs):
        if len(inputs.data) != 1:
            raise InputError(f"The ratings flow takes one file, and was given {len(inputs.data)}.")
        cleaned = steps.clean(run, steps.ingest(run, inputs.data[0], data.for_reader()), inputs.items, data)
        test = inputs.test and steps.clean(
            run, steps.ingest(run, inputs.test, data.for_reader(), label="test"), None, data, label="test"
        )
        size = read_json(cleaned.folder / "ratings.json")
        parts = steps.split(run, cleaned, test, settings.split, seed)
        folds = {
            label: steps.center(run, cleaned, parts, fold, settings.model.center, label=label)
            for fold in list_folds(settings.split)
            for label in [f"fold {fold + 1}" if settings.split.folds > 1 and fold is not None else ""]
        }
        planned = steps.plan(run, list(folds.values()), settings.model, seed)
        calls = {
            f"{trial.name} {label}": (fold, trial, metric, scale)
            for trial in steps.read_trials(planned)
            for label, fold in folds.items()
        }
        with executor(settings.run, thread_count() if size["rows"] < SIDE_BY_SIDE_RATINGS else 1) as runner:
            done = steps.train.each(run, runner, calls)
        fits = [done[start : start + len(folds)] for start in range(0, len(done), len(folds))]
        chosen = steps.choose(run, planned, fits, metric)
        best_fit, last_fold = fits[read_leaderboard(chosen).cells[0].trial][-1], list(folds.values())[-1]
        ranked = (
            steps.rank(run, last_fold, best_fit, settings.ranking, seed) if settings.ranking.enabled else None
        )
        evaluated = steps.evaluate(
            run, cleaned, parts, planned, chosen, ranked, settings.baselines, scale, seed
        )
        final = steps.refit(
            run, cleaned, planned, evaluated, ranked, settings.refit and not test, scale, seed
        )
        report = steps.report(
            run, inputs.title, cleaned, parts, planned, chosen, evaluated, final, settings.for_report()
        )
        return register(
            run,
            settings,
            Made(cleaned, chosen, evaluated, final, report),
            partial(steps.score_champion, parts),
            users=size["users"],
            items=size["items"],
        )
