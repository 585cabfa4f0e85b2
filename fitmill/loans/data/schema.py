"""How a file's columns become features, and which have another role."""

from typing import Literal

from fitmill.core.settings import Settings
from fitmill.loans.data.profiles import PROFILES, Profile
from fitmill.loans.settings import Role


class Feature(Settings):
    name: str
    kind: Literal["number", "category", "duration", "years", "grade", "history", "ratio", "code"]
    columns: list[str]
    """The file's columns that it is made of. Its share of a score counts for the first."""

    @property
    def has_levels(self) -> bool:
        return self.kind in ("category", "code")


class Schema(Settings):
    features: list[Feature]
    roles: dict[Role, str]
    """The column of each role that has one."""
    lender: str
    """The name of a profile."""
    codes: list[str] = []  # noqa: RUF012 (pydantic copies defaults)
    """What stands in number columns for no number. A feature of the kind `code` tells them apart."""
    protected: list[str] = []  # noqa: RUF012
    """The columns that are left out for the trait that they hold."""

    @property
    def numbers(self) -> list[str]:
        return [feature.name for feature in self.features if feature.kind == "number"]

    @property
    def profile(self) -> Profile:
        return PROFILES[self.lender]
