"""Outcomes that are far likelier from a wrong reading than from real data."""

from collections.abc import Collection, Iterator

from fitmill.core.audit import RowAudit
from fitmill.core.errors import InputError, name_some
from fitmill.core.text import loosen
from fitmill.lists.log import Log

MANY_ROWS = 200
HANDFUL = 5


def _find_flaw(log: Log, audit: RowAudit, expected: Collection[str]) -> str | None:
    rows = audit.kept + sum(count for reason, count in audit.dropped.items() if reason not in expected)
    if rows >= MANY_ROWS and audit.kept < rows / 2:
        return f"only {audit}"
    for role, count in (("user", len(log.user_ids)), ("item", len(log.item_ids))):
        if rows >= MANY_ROWS and count <= HANDFUL:
            return f"{rows:,} rows have only {count} {role}{'' if count == 1 else 's'}"
    if len(log.user_ids) == len(log) > 2 * HANDFUL:
        return f"each of {len(log):,} rows has a user of its own"
    return None


def require_plausible(log: Log, audit: RowAudit, roles: str, expected: Collection[str]) -> None:
    """`roles` says how it was read, and `expected` holds the reasons for which any share of rows may go."""
    if flaw := _find_flaw(log, audit, expected):
        raise InputError(
            f"{name_some(audit.files)}: as it was read, {flaw}. {roles} If a column has the wrong role, name "
            "the right one, as in --set data.item=COLUMN. If it has no such columns, it is not for this "
            "pipeline. If the data really is like this, add --set data.confirmed=true."
        )


def note_lookalikes(log: Log) -> Iterator[str]:
    for role, ids in (("Users", log.user_ids), ("Items", log.item_ids)):
        if (
            not ids.str.fullmatch("[0-9]+").all()
            and (alike := (loose := loosen(ids)).duplicated(keep=False)).any()
        ):
            listed = name_some(map(repr, ids[alike][loose[alike].argsort()]), 6)
            yield f"{role} whose ids differ only in letter case, width or a period are kept apart: {listed}."
