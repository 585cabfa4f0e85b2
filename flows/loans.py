"""The loan flow."""

from functools import partial

from prefect import flow

from fitmill.loans.boosting.device import choose_device
from fitmill.loans.boosting.trial import Trial
from fitmill.loans.settings import LoansSettings
from fitmill.orchestration.job import Job
from fitmill.orchestration.lifecycle import executor, tracked_run
from fitmill.storage.workspace import Workspace
from fitmill.tasks import loans as steps
from fitmill.tasks.grid import read_leaderboard, read_trials
from fitmill.tasks.registration import Artifacts, Outcome, register


@flow(name="loans-train")
def train_loans(job: Job) -> Outcome:
    """From loan files to a registered model."""
    workspace = Workspace.locate()
    settings = job.load_settings(workspace, LoansSettings)
    label, columns, seed, spread = settings.label, settings.columns, settings.seed, settings.run
    piece_mib, sample_rows = (spread.piece_mib, spread.sample_rows) if spread.partitioned else (None, None)
    with (
        tracked_run(workspace, "loans", job, settings, prefix="LEAKY " * columns.leaky) as (run, inputs),
        executor(spread, threads=1) as runner,  # XGBoost uses every core itself.
    ):
        has_gpu = choose_device(settings.device) == "cuda"
        sources = [(source.path.name * (len(inputs.data) > 1), source) for source in inputs.data]
        raws = [
            steps.ingest(run, source, settings.data.for_reader(), label, columns, piece_mib, label=name)
            for name, source in sources + ([("test", inputs.test)] if inputs.test else [])
        ]
        cleaned = steps.clean(
            run,
            raws,
            bool(inputs.test),
            settings.task,
            label,
            columns,
            settings.data.max_rejected,
            sample_rows,
        )
        parts = steps.split(run, cleaned, settings.split, seed)
        prepared = steps.Prepared(cleaned, parts, steps.one_hot(run, cleaned, parts, columns.include))
        matrices = steps.dmatrix(run, prepared)
        planned = steps.plan(run, prepared, settings.boosting(), has_gpu, seed)
        calls = {trial.name: (prepared, matrices, trial) for trial in read_trials(planned, Trial)}
        # A partitioned fit takes the whole cluster, so this process runs them in turn.
        fits = steps.train.each(run, None if spread.partitioned else runner, calls)
        chosen = steps.choose(run, fits, settings.deciding_metric)
        best = fits[read_leaderboard(chosen).candidates[0].trial]
        evaluated = steps.evaluate(
            run, prepared, planned, chosen, best, settings.baselines, settings.loss_given_default, seed
        )
        final = steps.refit(run, cleaned, planned, evaluated, settings.refit)
        report = steps.report(run, run.title, prepared, planned, chosen, evaluated, settings.for_report())
        artifacts = Artifacts(cleaned, chosen, evaluated, final, report)
        return register(run, settings, artifacts, partial(steps.score_champion, raws, prepared))
