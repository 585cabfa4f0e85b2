"""What is known about a lender's files before any is read."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from fitmill.core.text import normalize_name
from fitmill.loans.data import lendingclub


@dataclass(frozen=True, kw_only=True)
class Profile:
    name: str
    recognizes: Callable[[Sequence[str]], bool]
    """Whether a file with these columns is this lender's."""
    is_complete: bool
    """Whether `kinds` lists every column that may be used. If not, kinds are inferred from the values."""
    kinds: Mapping[str, str]
    """How each column that is known at application is read."""
    left_out: Mapping[str, str]
    """Why each of its other columns is not used."""
    after_issue: Sequence[str]
    lender_model: Sequence[str]
    """The columns that come from the lender's own model."""
    leaky_categories: Sequence[str]
    """The categories of a model that is leaky on purpose."""
    ratios: Mapping[str, tuple[str, str]]
    directions: Mapping[str, int]
    """The way in which a feature may move the risk of default, all else equal."""
    roles: Mapping[str, str]
    """The usual column of a role."""
    last_seen: Sequence[str]
    """Columns of dates, of which the latest is the file's own."""
    good: Sequence[str]
    bad: Sequence[str]
    telling_statuses: frozenset[str]
    """A label that holds one of these is a loan's status, and so may be unfinished."""
    outside_policy: str
    """How the status of a loan starts that the lender would no longer make."""
    last_payment: str
    """The column of dates before which a loan's outcome was not known."""
    wording: Path

    @cached_property
    def _spellings(self) -> dict[str, str]:
        return {normalize_name(name): name for name in (*self.kinds, *self.left_out)}

    def spell(self, name: str) -> str | None:
        """The lender's own spelling of a column's name, if it is one of theirs."""
        return self._spellings.get(normalize_name(name))


LENDINGCLUB = Profile(
    name="lendingclub",
    recognizes=lendingclub.is_export,
    is_complete=True,
    kinds=lendingclub.AT_APPLICATION,
    left_out=lendingclub.LEFT_OUT,
    after_issue=lendingclub.AFTER_ISSUE,
    lender_model=lendingclub.LENDER_MODEL,
    leaky_categories=lendingclub.TUTORIAL_CATEGORIES,
    ratios=lendingclub.RATIOS,
    directions=lendingclub.DIRECTIONS,
    roles=lendingclub.ROLES,
    last_seen=lendingclub.LAST_SEEN,
    good=lendingclub.GOOD,
    bad=lendingclub.BAD,
    telling_statuses=lendingclub.TELLING_STATUSES,
    outside_policy=lendingclub.OUTSIDE_POLICY,
    last_payment=lendingclub.LAST_PAYMENT,
    wording=Path(__file__).with_name("lendingclub.csv"),
)
# Many files borrow some of LendingClub's names, and mean the same by them.
OTHER_LENDER = replace(LENDINGCLUB, name="other", recognizes=lambda names: True, is_complete=False)
PROFILES = {profile.name: profile for profile in (LENDINGCLUB, OTHER_LENDER)}


def find_profile(names: Sequence[str]) -> Profile:
    return next(profile for profile in PROFILES.values() if profile.recognizes(names))
