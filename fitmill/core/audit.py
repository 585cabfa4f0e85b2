"""The audit of a file's rows: each is kept, or dropped for a counted reason."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fitmill.core.errors import InputError, name_some
from fitmill.core.raw import RawTable

MALFORMED = "not one whole row of the table"
MOST_NOTES = 30


class Rejection(NamedTuple):
    """A row that could not be read, as opposed to one that a rule leaves out."""

    file: str
    line: int
    reason: str
    text: str


@dataclass
class RowAudit:
    read: int = 0
    dropped: dict[str, int] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    rejected: list[Rejection] = field(default_factory=list, repr=False)
    files: dict[str, dict[str, int]] = field(default_factory=dict, repr=False)
    """The rows `read` and `kept` of each file."""

    @property
    def kept(self) -> int:
        return self.read - sum(self.dropped.values())

    def count(self, reason: str, rows: int) -> None:
        if rows:
            self.dropped[reason] = self.dropped.get(reason, 0) + int(rows)

    def add(self, other: RowAudit) -> None:
        self.read += other.read
        self.notes += [note for note in other.notes if note not in self.notes]
        self.rejected += other.rejected
        self.dropped = dict(Counter(self.dropped) + Counter(other.dropped))

    def rows(self) -> dict[str, Any]:
        return {"read": self.read, "kept": self.kept, "dropped": self.dropped}

    def count_files(self, names: Sequence[str]) -> None:
        """Of several files, say what each gave. One that has not been counted had no rows."""
        self.files = {name: self.files.get(name, {"read": 0, "kept": 0}) for name in names}
        if len(names) > 1:
            counts = (f"{name} {rows['kept']:,} of {rows['read']:,}" for name, rows in self.files.items())
            self.notes.append(f"Rows kept from {len(names):,} files: {name_some(counts, 12)}.")
            if empty := [name for name, rows in self.files.items() if not rows["kept"]]:
                self.notes.append(f"No row was kept from {name_some(empty)}.")

    def __str__(self) -> str:
        return f"{self.kept:,} of {self.read:,} rows kept{self.mention_dropped()}"

    def to_frame(self) -> pd.DataFrame:
        dropped = [(f"dropped: {reason}", count) for reason, count in self.dropped.items()]
        return pd.DataFrame([("read", self.read), *dropped, ("kept", self.kept)], columns=["rows", "count"])

    def _repr_html_(self) -> str:
        return self.to_frame().to_html(index=False, border=0)

    def explain_dropped(self) -> str:
        return "; ".join(f"{count:,} {reason}" for reason, count in self.dropped.items())

    def mention_dropped(self) -> str:
        """To follow a count of kept rows."""
        return f" (dropped: {self.explain_dropped()})" if self.dropped else ""


def by_file[Part](parts: Iterable[tuple[str, Part]]) -> dict[str, Part]:
    """Each under its file's name. A name that comes again is numbered."""
    named: dict[str, Part] = {}
    for name, part in parts:
        named[f"{name} ({len(named) + 1})" if name in named else name] = part
    return named


def join_audits(audits: Mapping[str, RowAudit]) -> RowAudit:
    """Of several files, by their names."""
    whole = RowAudit()
    for name, audit in audits.items():
        whole.add(replace(audit, notes=[]))
        whole.files[name] = {"read": audit.read, "kept": audit.kept}
    whole.notes = join_notes({name: audit.notes for name, audit in audits.items()})
    return whole


def join_notes(notes: Mapping[str, Sequence[str]]) -> list[str]:
    """Each note once, after the files that it is about."""
    if len(notes) == 1:
        return list(*notes.values())
    about = defaultdict(list)
    for name, own in notes.items():
        for note in own:
            about[note.removeprefix(f"{name}: ").replace(name, "The file")].append(name)
    joined = [
        f"{'Each file' if len(names) == len(notes) else name_some(names, 3)}: {note}"
        for note, names in itertools.islice(about.items(), MOST_NOTES)
    ]
    if len(about) > MOST_NOTES:
        joined.append(f"There are {len(about) - MOST_NOTES:,} more notes on single files.")
    return joined


class RowFilter:
    """Takes one file's rows out, reason by reason. A row counts under the first reason that meets it."""

    def __init__(self, raw: RawTable, lines: np.ndarray, max_rejected: float) -> None:
        self.keep = np.ones(len(lines), bool)
        self.audit = RowAudit(len(lines) + len(raw.malformed), notes=[*raw.notes, *raw.cautions])
        self._source, self._lines, self._max_rejected = raw.source, lines, max_rejected
        self._record(MALFORMED, len(raw.malformed), raw.malformed)

    def extend(self, other: RowFilter) -> None:
        """Take on the rows of the file's next partition."""
        self.keep, self._lines = np.append(self.keep, other.keep), np.append(self._lines, other._lines)
        self.audit.add(other.audit)

    def drop(self, rows: np.ndarray, reason: str) -> np.ndarray:
        """Leave out the rows of a mask. Returns the positions of those that were still in."""
        taken = np.flatnonzero(rows & self.keep)
        self.keep[taken] = False
        self.audit.count(reason, len(taken))
        return taken

    def reject(self, rows: np.ndarray, reason: str, show: Callable[[np.ndarray], Sequence[str]]) -> None:
        """Leave out unreadable rows. `show` gives the texts of the rows at some positions."""
        taken = np.flatnonzero(rows & self.keep)
        self.keep[taken] = False
        shown = taken[: int(self._allowed()) + 5]
        if len(shown):
            self._record(reason, len(taken), list(zip(self._lines[shown].tolist(), show(shown), strict=True)))

    def _allowed(self) -> float:
        return self._max_rejected * self.audit.read

    def _record(self, reason: str, count: int, rows: list[tuple[int, str]]) -> None:
        total = len(self.audit.rejected) + count
        if total > self._allowed():
            examples = name_some((f"line {line} ({text[:60]!r})" for line, text in rows[:3]), 3)
            raise InputError(
                f"{self._source}: {total:,} of {self.audit.read:,} rows cannot be read, and the limit is "
                f"{self._max_rejected:.0%}; {reason}: {examples}. "
                "Mend the file, or raise data.max_rejected to go on without such rows.",
                quoting=[repr(text[:60]) for _, text in rows[:3]],
            )
        self.audit.count(reason, count)
        self.audit.rejected += [Rejection(self._source, line, reason, text) for line, text in rows]


def show_rows(raw: RawTable, names: Sequence[str]) -> Callable[[np.ndarray], list[str]]:
    """A `show` for `RowFilter.reject` that joins the cells of some columns."""

    def show(positions: np.ndarray) -> list[str]:
        rows = raw.table.select(list(dict.fromkeys(names))).take(positions).to_pylist()
        return [", ".join("" if cell is None else str(cell) for cell in row.values()) for row in rows]

    return show
