"""How a file's columns become features, and which have another role."""

from typing import Literal

from fitmill.core.settings import Settings
from fitmill.loans.data.profiles import PROFILES, Profile
from fitmill.loans.settings import Role


class Feature(Settings):
    name: str
    kind: Literal["number", "category", "duration", "grade", "history", "ratio"]
    columns: list[str]
    """The file's columns that it is made of. Its share of a score counts for the first."""


class Schema(Settings):
    features: list[Feature]
    roles: dict[Role, str]
    """The column of each role that has one."""
    lender: str
    """The name of a profile."""

    @property
    def profile(self) -> Profile:
        return PROFILES[self.lender]
