"""What every model has, and how it is saved: JSON, NumPy arrays, Parquet and XGBoost's own format.

Nothing is pickled.
"""

import os
import shutil
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from fitmill.core.audit import RowAudit
from fitmill.core.display import as_html, as_text
from fitmill.core.errors import InputError, name_some
from fitmill.core.grid import Candidate
from fitmill.core.pipelines import find_pipeline
from fitmill.core.results import Evaluation, Leaderboard
from fitmill.reading.frames import ByColumn
from fitmill.storage.files import read_json, write_json

FORMAT = 4
DESCRIPTION = "model.json"
REGISTRATION = "registered.txt"

type Request = pd.DataFrame | ByColumn


@dataclass(frozen=True)
class Provenance:
    """How a model came to be."""

    winner: str
    leaderboard: Leaderboard
    audit: RowAudit

    def to_json(self) -> dict[str, Any]:
        """Without the notes and the rejected rows, which quote users' data."""
        return {
            "winner": self.winner,
            "metric": self.leaderboard.metric,
            "candidates": list(map(asdict, self.leaderboard.candidates)),
            "rows": {"read": self.audit.read, "dropped": self.audit.dropped},
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        candidates = [Candidate(**each) for each in stored["candidates"]]
        return cls(stored["winner"], Leaderboard(candidates, stored["metric"]), RowAudit(**stored["rows"]))


@dataclass(frozen=True, repr=False, eq=False)
class Model(ABC):
    pipeline: ClassVar[str]
    provenance: Provenance | None = field(default=None, kw_only=True)
    registered_as: str | None = field(default=None, kw_only=True)
    """`NAME/VERSION`."""

    @property
    @abstractmethod
    def kind(self) -> str:
        """What `model.json` calls it."""

    @property
    @abstractmethod
    def uses(self) -> tuple[str, ...]:
        """What it is asked for, such as `ratings` and `lists`. Promotion judges each."""

    @abstractmethod
    def answer(self, request: Request, parameters: Mapping[str, Any]) -> pa.Table:
        """The table that the command line would write for the rows of a served request."""

    @abstractmethod
    def _summary(self) -> dict[str, str]:
        """A few lines on what is particular to it."""

    @abstractmethod
    def _write_parts(self, folder: Path) -> dict[str, Any]:
        """Write its files, and give what belongs in `model.json`."""

    @classmethod
    @abstractmethod
    def _read_parts(cls, folder: Path, description: dict[str, Any]) -> Self:
        """From a folder of any format."""

    def warm_up(self) -> None:  # noqa: B027
        """Do what would make the first request slow."""

    def request_columns(self) -> dict[str, bool]:
        """For a served model's signature: whether each column must come as text. Empty for no signature."""
        return {}

    def request_parameters(self) -> dict[str, Any]:
        """With their defaults."""
        return {}

    def refuse_unread(self, columns: Iterable[Any], parameters: Iterable[str]) -> None:
        """A request that holds what nothing reads would get the answer to another question."""
        readable = self.request_columns()
        for kind, given, known in (
            ("column", columns if readable else (), readable),
            ("parameter", parameters, self.request_parameters()),
        ):
            if unread := [repr(name) for name in given if name not in known]:
                raise InputError(
                    f"Nothing reads the {kind} {name_some(unread)}. The model takes "
                    f"{name_some(known, 10) or 'none'}."
                )

    def requirements(self) -> dict[str, str]:
        """The versions of the libraries that a user's own code in it imports."""
        return {}

    @property
    def leaderboard(self) -> pd.DataFrame:
        """The candidates that it was chosen from, best first."""
        return self.provenance.leaderboard.to_frame() if self.provenance else pd.DataFrame()

    @property
    def audit(self) -> RowAudit | None:
        """The account of its rows: read, kept, and dropped by reason. Format 1 has none."""
        return self.provenance.audit if self.provenance else None

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Into a new or empty folder, or over a model that was saved there. `fitmill.load` opens it."""
        target = Path(folder).expanduser().resolve()
        if any(place.is_file() for place in (target, *target.parents)):
            raise InputError(f"{folder} is a file, or lies inside one. A model is saved as a folder.")
        own = read_json(target / DESCRIPTION).get("files", []) if (target / DESCRIPTION).exists() else []
        if others := set(_list_files(target)) - set(own):
            raise InputError(f"{folder} holds {min(others)}, which saving would replace. Name a new folder.")
        draft, earlier = (
            target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}.{end}") for end in ("draft", "old")
        )
        try:
            self.write(draft)
            if target.exists():
                target.rename(earlier)  # Its arrays may be mapped into this very model.
            draft.rename(target)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
        shutil.rmtree(earlier, ignore_errors=True)
        return target

    def write(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        description = {"format": FORMAT, "pipeline": self.pipeline, "kind": self.kind} | self._write_parts(
            folder
        )
        if self.provenance:
            description["provenance"] = self.provenance.to_json()
        if self.registered_as:
            (folder / REGISTRATION).write_text(self.registered_as)
        write_json(folder / DESCRIPTION, description | {"files": [*_list_files(folder), DESCRIPTION]})

    @staticmethod
    def read(folder: Path) -> Any:
        """The model of whichever pipeline the folder holds."""
        try:
            description = read_json(folder / DESCRIPTION)
            if description["format"] > FORMAT:
                raise InputError(
                    f"This model has format {description['format']}, from a newer fitmill. Upgrade to open "
                    "it."
                )
            model = find_pipeline(description["pipeline"]).model.load()._read_parts(folder, description)
        except InputError:
            raise
        except (FileNotFoundError, KeyError, EOFError, ValueError) as error:
            raise InputError(
                f"{folder} is not a whole fitmill model: {type(error).__name__}: {error}"
            ) from error
        if (folder / REGISTRATION).exists():
            model = replace(model, registered_as=(folder / REGISTRATION).read_text())
        stored = description.get("provenance")
        return replace(model, provenance=Provenance.from_json(stored)) if stored else model

    def _describe(self) -> tuple[str, dict[str, str]]:
        title, summary = f"A model of {self.pipeline}", {"gives": " and ".join(self.uses)} | self._summary()
        if origin := self.provenance:
            title += f": {origin.winner}"
            summary["rows"] = str(origin.audit)
            board = origin.leaderboard
            winner = next(each for each in board.candidates if each.name == origin.winner)
            if board.metric in winner.validation:
                score = winner.validation[board.metric]
                summary["validation"] = f"{board.metric} {score:.4f}; candidates: {len(board.candidates)}"
        return title, summary

    def __repr__(self) -> str:
        return as_text(*self._describe())

    def _repr_html_(self) -> str:
        tables = {"Leaderboard": self.provenance.leaderboard.in_brief()} if self.provenance else {}
        return as_html(*self._describe(), tables)


@dataclass(frozen=True)
class Twin:
    """The model as it was tested. It stays with its run: the refitted model has seen every row, so next
    week's model is compared with this one."""

    model: Model
    seen: np.ndarray
    """The sorted identities of the rows that it trained on."""
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    """What else its pipeline wants to know next week."""


@dataclass(frozen=True)
class Evaluated:
    evaluation: Evaluation
    twin: Twin
    losses: np.ndarray
    """On each test row, or for lists on each user."""
    plain_losses: np.ndarray
    """Of the `plain` model, which a first champion has to beat."""
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    """For the report."""
    weights: np.ndarray | None = None
    """Of the test rows, where they differ."""
    plain: str = "the training mean"


@dataclass(frozen=True)
class Shipped:
    model: Model
    is_refit: bool
    """Whether it is another model than the tested one."""
    notes: list[str] = field(default_factory=list)


def _list_files(folder: Path) -> list[str]:
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())
