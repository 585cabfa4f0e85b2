"""The last task of a backtest: its report, and its run in MLflow. Nothing is registered."""

from fitmill.core.backtest import PeriodResult, average_periods
from fitmill.core.settings import BacktestOptions
from fitmill.orchestration.backtest import BacktestRun
from fitmill.orchestration.context import CURRENT_RUN
from fitmill.orchestration.publishing import publish_report
from fitmill.orchestration.retries import retrying
from fitmill.reports import backtest as report
from fitmill.reports.page import Cover, name_run
from fitmill.storage.steps import Step, digest_sources
from fitmill.tasks.backtest.periods import Timeline
from fitmill.tracking import tags
from fitmill.tracking.runs import as_markdown, name_baseline_metrics


def record(timeline: Step[Timeline], results: list[PeriodResult], options: BacktestOptions) -> BacktestRun:
    run = CURRENT_RUN.get()
    tracked, summary = run.tracked, report.headline(results)
    notes = [*timeline.result.notes, *(f"{each.period.name}: {each.note}" for each in results if each.note)]

    def work() -> BacktestRun:
        by_period = {
            each.period.name: each.metrics | name_baseline_metrics(each.baselines) for each in results
        }
        tracked.replace_children(by_period)
        for number, each in enumerate(results, 1):
            tracked.log(
                metrics={f"period_{name}": value for name, value in each.metrics.items()}, step=number
            )
        means, baselines = average_periods(results)
        tracked.log(
            metrics={
                f"mean_{name}": value for name, value in (means | name_baseline_metrics(baselines)).items()
            }
        )
        tracked.describe("\n\n".join(map(as_markdown, [summary, *notes])), {tags.VERDICT: summary})
        facts = name_run(tracked.run_id, run.data, digest_sources(run.data)) | {
            "Version": "None: a backtest registers nothing.",
            "Verdict": "None: a backtest changes no champion.",
            "Shipped model": "Each period judges the model that would have shipped at its start.",
        }
        settings = run.settings.model_dump(mode="json") | {"backtest": options.model_dump()}
        cover = Cover(
            run.title.replace("backtest", "Backtest", 1),
            summary,
            report.summarize(results),
            facts,
            notes,
            settings,
        )
        audit = timeline.result.audit
        page, rejected = publish_report(
            tracked, run.settings.name, cover, report.render(results, audit), audit, run.readers
        )
        return BacktestRun(
            run_id=tracked.run_id,
            results=results,
            summary=summary,
            notes=notes + rejected,
            report=page,
            steps=run.steps,
        )

    outcome: BacktestRun = retrying(work, "record", task_run_name="record")()
    run.claim.conclude(summary)
    return outcome
