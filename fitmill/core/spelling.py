"""Settings as a Python caller writes them, and messages that answer in the same spelling.

Messages are written once, for the command line. Python's entry points respell them.
"""

import inspect
import json
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import wraps
from typing import Any

from fitmill.core.errors import InputError, TrainingError, suggest
from fitmill.core.settings import Settings, flatten, merge, nest, parse_value

FILE_ONLY = ("data.separator", "data.encoding", "data.header", "data.sheet")
RUN_ONLY = ("name", "refit", "run", "promotion", "baselines", "split.test_share")

_ASSIGNMENT = re.compile(
    r"--set '(?P<quoted>[\w.]+=.*?)'(?=[.,; ]|$)"
    r'|(?P<set>--set )?\b(?P<bare>[\w.]+=(?:"[^"]*"|[\w-]+(?:\.\d+)?))'
)


@dataclass(frozen=True)
class Spelling:
    """How one function takes settings."""

    settings: type[Settings]
    parameters: Mapping[str, str] = field(default_factory=dict)
    """The setting, or the table of them, that each keyword stands for. Others go into `settings=`."""

    def collect(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Nested settings from the function's arguments. None is an argument that was not given."""
        given = {key: arguments[name] for name, key in self.parameters.items() if arguments[name] is not None}
        return merge(nest(arguments.get("settings") or {}), nest(given))

    def respell(self, message: str) -> str:
        keys = [key for key, _ in self.settings.describe()]

        def assignment(found: re.Match[str]) -> str:
            key, _, text = (found["quoted"] or found["bare"]).partition("=")
            is_setting = found["quoted"] or found["set"] or key in keys
            return self._write(key, text) if is_setting else found[0]

        names = {key: name for name, key in self.parameters.items()}
        message = _ASSIGNMENT.sub(assignment, message)
        return re.sub(r"(?<![\w\"])[a-z]+\.[a-z_]+\b", lambda found: names.get(found[0], found[0]), message)

    def _write(self, key: str, text: str) -> str:
        value = parse_value(text)
        written = repr(value) if isinstance(value, bool) else json.dumps(value, ensure_ascii=False)
        written = written.replace('["..."]', "[...]")
        table, _, rest = key.partition(".")
        for name, stands_for in self.parameters.items():
            if stands_for == key:
                return f"{name}={written}"
            if stands_for == table:
                return f'{name}={{"{rest}": {written}}}'
        return f'settings={{"{key}": {written}}}'

    @contextmanager
    def in_errors(self, *, of_table: bool = True) -> Iterator[None]:
        """A table in memory has rows where a file has lines."""
        try:
            yield
        except (InputError, TrainingError) as error:
            message = self.respell(str(error))
            error.args = (re.sub(r"\bline (?=\d)", "row ", message) if of_table else message,)
            raise


def refuse_unused(given: Mapping[str, Any], unused: Collection[str], why: str) -> None:
    """`unused` holds keys, and tables of them."""
    for key in flatten(given):
        if key in unused or key.partition(".")[0] in unused:
            raise InputError(f"{key} would have no effect, because {why}. Leave it out.")


def checking_keywords[**Arguments, Result](
    function: Callable[Arguments, Result],
) -> Callable[Arguments, Result]:
    """An unknown keyword is an InputError with the nearest one. A dotted keyword joins `settings`."""
    names = list(inspect.signature(function).parameters)

    @wraps(function)
    def checked(*arguments: Any, **keywords: Any) -> Result:
        if "settings" in names and (
            dotted := {key: keywords.pop(key) for key in list(keywords) if "." in key}
        ):
            keywords["settings"] = merge(nest(keywords.get("settings") or {}), nest(dotted))
        for name in keywords:
            if name not in names:
                hint = suggest(name, names) or f" It has {', '.join(names)}."
                raise InputError(f"{function.__name__}() has no parameter {name!r}.{hint}")
        return function(*arguments, **keywords)

    return checked
