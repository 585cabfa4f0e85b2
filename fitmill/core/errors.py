"""The ways in which fitmill stops on purpose."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """A mistake in a file, a setting or an argument. The message names the place and the fix."""

    def __init__(self, message: str, quoting: Iterable[str] = ()) -> None:
        """`quoting` has the parts of the message that show the data, which no record or alert may hold."""
        super().__init__(message)
        self.quoting = list(quoting)


class EmptyTable(InputError):
    """A file without a row of data, which is no mistake where it lists exceptions."""


class NoOutcomes(InputError):
    """Nothing has happened yet by which to judge a model."""


class RunCancelled(RuntimeError):
    def __str__(self) -> str:
        return "The run was cancelled."


class TrainingError(RuntimeError):
    """Training gave no usable model, and trying again unchanged would not help."""


class ServiceError(RuntimeError):
    """A server cannot be started or reached."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choice, or nothing where none is near."""
    nearest = difflib.get_close_matches(word, list(choices), n=1)
    return f" Did you mean {nearest[0]!r}?" if nearest else ""


def name_some(things: Iterable[object], most: int = 5) -> str:
    """The first few things, and how many more there are."""
    names = [str(thing) for thing in things]
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
