"""From a step's arguments to all that its result depends on."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel

from fitmill.core.plugins import Plugin
from fitmill.core.settings import flatten
from fitmill.storage.files import digest_value
from fitmill.storage.steps import Source, Step, StepKey


@dataclass
class Dependencies:
    """The steps, files and users' code among some arguments, however deep they lie. The rest is settings."""

    steps: list[Step] = field(default_factory=list)
    inputs: list[str] = field(default_factory=list)
    plugins: list[Plugin] = field(default_factory=list)
    settings: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, arguments: Mapping[str, Any]) -> Dependencies:
        found = cls()
        found.settings = flatten(found._set_aside(dict(sorted(arguments.items()))))
        return found

    def key(self, name: str, code: str) -> StepKey:
        """`code` is the digest of the step's own."""
        return StepKey(
            name, self.inputs, self.settings, digest_value([code, *map(Plugin.digest, self.plugins)])
        )

    def _set_aside(self, value: Any) -> Any:
        """The value as JSON, with a word in the place of each thing that is not a setting."""
        if isinstance(value, Step):
            self.steps.append(value)
            self.inputs.append(value.digest)
            return "step"
        if isinstance(value, Source):
            self.inputs += [value.digest, value.name]
            return "file"
        if isinstance(value, Plugin):
            self.plugins.append(value)
            return value.path
        if isinstance(value, BaseModel | Mapping):
            return {name: self._set_aside(item) for name, item in dict(value).items()}
        if isinstance(value, list | tuple):
            return [self._set_aside(item) for item in value]
        return value
