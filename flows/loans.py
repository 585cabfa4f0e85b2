"""The loan flow."""

from functools import partial

from prefect import flow

from fitmill.flows.job import Job
from fitmill.flows.lifecycle import executor, tracked_run
from fitmill.loans.device import choose_device
from fitmill.loans.settings import LoansSettings
from fitmill.storage.workspace import Workspace
from fitmill.tasks import loans as steps
from fitmill.tasks.grid import read_leaderboard
from fitmill.tasks.registration import Made, Outcome, register


@flow(name="loans-train")
def train_loans(job: Job) -> Outcome:
    """From loan files to a registered model."""
    workspace = Workspace.locate()
    settings = job.load_settings(workspace, LoansSettings)
    label, columns, seed = settings.label, settings.columns, settings.seed
    with tracked_run(workspace, "loans", job, settings, prefix="LEAKY " * columns.leaky) as (run, inputs):
        has_gpu, reading = (
            choose_device(settings.device) == "cuda",
            (settings.data.for_reader(), label, columns),
        )
        raws = [
            steps.ingest(run, source, *reading, label=source.path.name * (len(inputs.data) > 1))
            for source in inputs.data
        ]
        test = inputs.test and steps.ingest(run, inputs.test, *reading, label="test")
        cleaned = steps.clean(run, raws, test, settings.task, label, columns, settings.data.max_rejected)
        parts = steps.split(run, cleaned, settings.split, seed)
        encoded = steps.one_hot(run, cleaned, parts, columns.include)
        matrices = steps.dmatrix(run, cleaned, parts, encoded)
        planned = steps.plan(run, cleaned, encoded, settings.boosting(), has_gpu, seed)
        with executor(settings.run, threads=1) as runner:  # XGBoost uses every core itself.
            fits = steps.train.each(
                run, runner, {trial.name: (matrices, encoded, trial) for trial in steps.read_trials(planned)}
            )
        chosen = steps.choose(run, fits, settings.deciding_metric)
        best_fit = fits[read_leaderboard(chosen).cells[0].trial]
        evaluated = steps.evaluate(
            run,
            cleaned,
            parts,
            encoded,
            planned,
            chosen,
            best_fit,
            settings.baselines,
            settings.loss_given_default,
            seed,
        )
        final = steps.refit(run, cleaned, planned, evaluated, settings.refit)
        report = steps.report(
            run, inputs.title, cleaned, parts, planned, chosen, evaluated, settings.for_report()
        )
        score_champion = partial(steps.score_champion, [*raws, *([test] if test else [])], cleaned, parts)
        return register(run, settings, Made(cleaned, chosen, evaluated, final, report), score_champion)
