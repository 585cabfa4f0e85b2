"""A loan model on a user's file."""

from collections.abc import Iterator

from fitmill.core.audit import join_notes
from fitmill.core.raw import RawTable
from fitmill.loans.model import LoanModel
from fitmill.loans.scoring import Drift, monitor_tables, score_table
from fitmill.loans.settings import LoansSettings
from fitmill.reading.files import read_raw_tables
from fitmill.storage.batch import Batch, Output


def _read(model: LoanModel, batch: Batch[LoansSettings]) -> Iterator[RawTable]:
    return read_raw_tables(batch.files, batch.settings.data, model.wanted, model.choose_columns)


def score(model: LoanModel, batch: Batch[LoansSettings]) -> Output:
    tables, notes, settings = {}, {}, batch.settings
    for raw in _read(model, batch):
        table, notes[raw.source] = score_table(model, raw, settings.data, settings.score, batch.root)
        tables[raw.source] = table.to_pandas()
    return Output([batch.join(tables)], join_notes(notes))


def monitor(model: LoanModel, batch: Batch[LoansSettings]) -> Drift:
    return monitor_tables(model, _read(model, batch), batch.settings.data, batch.settings.score.as_of)
