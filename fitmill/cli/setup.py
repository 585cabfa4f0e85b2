"""`fitmill demo`, `init` and `fetch`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from fitmill.cli.options import HERE, AsJson, Place, print_json


def demo(*, as_json: AsJson = False, place: Place = HERE) -> None:
    """Run both flows, offline, on generated samples."""
    from fitmill.cli import training
    from fitmill.orchestration.job import Job, Pipeline
    from fitmill.reports.progress import say

    workspace, outcomes = place.open(), {}
    with training.services(workspace, "ratings"):
        from fitmill.loans.sample import generate_loans
        from fitmill.ratings.sample import generate_ratings
        from fitmill.storage.output import write_output

        pipeline: Pipeline
        for pipeline, generate in (("ratings", generate_ratings), ("loans", generate_loans)):
            path = workspace.outputs / f"generated-{pipeline}.csv"
            say(f"\nThe {pipeline} flow, on {write_output(path, [generate()]):,} generated rows in {path}")
            # Under their own names, so that a model of made-up data never stands in a real one's way.
            outcome = training.run_job(
                workspace,
                pipeline,
                Job(data=[workspace.portable(path)], settings={"name": f"demo-{pipeline}"}),
            )
            outcomes[pipeline] = training.describe_outcome(outcome)
            if not as_json:
                training.show_outcome(outcome, as_json=False)
    if as_json:
        print_json(outcomes)
    else:
        print(
            "\nNext: `fitmill ratings recommend --user 1 --model demo-ratings`, or `fitmill ui` to see both "
            "runs."
        )


def init(*, place: Place = HERE) -> None:
    """Copy the default settings and the recipes into conf/, and make the data folders."""
    from fitmill.storage.configuration import packaged_files

    workspace = place.open()
    for folder in (workspace.conf, workspace.raw, workspace.steps, workspace.outputs):
        folder.mkdir(parents=True, exist_ok=True)
    for name, source in packaged_files().items():
        if (target := workspace.conf / name).exists():
            print(f"Kept {target}")
        else:
            target.write_bytes(source.read_bytes())
            print(f"Wrote {target}")


def fetch(
    name: str,
    /,
    *,
    mirror: Annotated[str | None, Parameter(help="Another address that has NAME.zip.")] = None,
    place: Place = HERE,
) -> None:
    """Download MovieLens, ml-100k or ml-1m, into data/raw and check it."""
    import shlex

    from fitmill.storage import datasets

    folder = datasets.fetch(name, place.open().raw, mirror or datasets.GROUPLENS)
    shown = folder.relative_to(Path.cwd()) if folder.is_relative_to(Path.cwd()) else folder
    ratings, items = (shlex.quote(str(shown / file)) for file in datasets.DATASETS[name][1:])
    print(
        f"MovieLens is GroupLens's; its terms are in {shown / 'README'}.\nNext: fitmill ratings train "
        f"{ratings} --items {items}"
    )
