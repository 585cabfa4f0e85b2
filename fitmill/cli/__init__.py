"""The `fitmill` command: a module per group of commands, with heavy imports inside the commands."""

import errno
import gc
import logging
import os
import sys
from importlib import import_module

from cyclopts import App, CycloptsError

import fitmill
from fitmill.cli import runs, services, setup
from fitmill.core import PIPELINES
from fitmill.core.environment import POOL_VARIABLE, quiet_variables
from fitmill.core.errors import InputError
from fitmill.core.privacy import shareable

app = App(
    name="fitmill",
    help=fitmill.__doc__,
    version=fitmill.__version__,
    help_format="plaintext",
    result_action="return_value",
)
for name in (*PIPELINES, "schedule"):
    app.command(import_module(f"fitmill.cli.{name}").app)
for command in (
    setup.demo,
    setup.init,
    setup.fetch,
    runs.runs,
    runs.rerun,
    runs.promote,
    runs.rollback,
    runs.history,
    runs.clean,
    services.status,
    services.ui,
    services.serve,
    services.stop,
):
    app.command(command)


def _workspace_last(tokens: list[str]) -> list[str]:
    """`--workspace` belongs to every command, so it may also come before the command's name."""
    leading = (
        2 if tokens[:1] == ["--workspace"] else int(bool(tokens) and tokens[0].startswith("--workspace="))
    )
    return tokens[leading:] + tokens[:leading]


def _describe(error: BaseException) -> str:
    causes = [error]
    while (cause := causes[-1].__cause__ or causes[-1].__context__) and len(causes) < 10:
        causes.append(cause)
    if any(
        getattr(cause, "errno", None) in (errno.ENOSPC, errno.EDQUOT) or "disk is full" in str(cause)
        for cause in causes
    ):
        return "The disk is full. Free some of it, as `fitmill clean` can, and then run `fitmill rerun`."
    is_ours = type(error).__module__.startswith("fitmill.")
    return (
        str(error)
        if is_ours
        else f"{type(error).__name__}: {shareable(error)} (FITMILL_DEBUG=1 shows where.)"
    )


def run(tokens: list[str]) -> int:
    """Run a command and give its exit status: 2 for a user's mistake, 1 for a failure."""
    try:
        app(_workspace_last(tokens), exit_on_error=False, print_error=False)
        sys.stdout.flush()
        return 0
    except (InputError, CycloptsError) as error:
        message, status = str(error), 2
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except KeyboardInterrupt:
        message = "Interrupted. `fitmill rerun` goes on from a training run's last finished step."
        status = 130
    except Exception as error:
        if os.environ.get("FITMILL_DEBUG"):
            raise
        message, status = _describe(error), 1
    from fitmill.reports.progress import say

    say(f"fitmill: {message}")
    return status


def main() -> None:
    gc.set_threshold(2_000_000)  # Imports make a million objects, and almost no garbage.
    os.environ.update(quiet_variables())
    os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "CRITICAL")  # Its errors are raised as well as logged.
    os.environ.setdefault(POOL_VARIABLE, "QueuePool")  # One command has one session.
    logging.raiseExceptions = False  # A log line that cannot reach the server is not worth a traceback.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    status = run(sys.argv[1:])
    gc.freeze()  # Or the interpreter walks them all again on its way out.
    sys.exit(status)
