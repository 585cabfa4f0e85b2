"""`fitmill demo`, `init` and `fetch`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from fitmill.cli.options import HERE, AsJson, Place, print_json


def demo(*, as_json: AsJson = False, place: Place = HERE) -> None:
    """Run every pipeline, offline, on generated samples."""
    from fitmill.api import run_training
    from fitmill.cli.training import show_run
    from fitmill.core import PIPELINES
    from fitmill.core.pipelines import find_pipeline
    from fitmill.reports.progress import say
    from fitmill.storage.configuration import Configuration
    from fitmill.storage.output import write_output

    workspace, outcomes = place.open(), {}
    for pipeline in map(find_pipeline, PIPELINES):
        path = workspace.outputs / f"generated-{pipeline.name}.csv"
        rows = write_output(path, [pipeline.sample.load()()])
        say(f"\nThe {pipeline.name} flow, on {rows:,} generated rows in {path}")
        # Under their own names, so that a model of made-up data never stands in a real one's way.
        run = run_training(pipeline, workspace, Configuration(None, {"name": f"demo-{pipeline.name}"}), path)
        outcomes[pipeline.name] = run.to_dict()
        if not as_json:
            show_run(run, as_json=False)
    if as_json:
        print_json(outcomes)
    else:
        print(
            "\nNext: `fitmill events recommend --user 1 --model demo-events`, or `fitmill ui` to see the "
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
