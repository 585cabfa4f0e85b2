"""A loan model on a user's file."""

from fitmill.core.raw import RawTable
from fitmill.loans.model import LoanModel
from fitmill.loans.scoring import Drift, monitor_table, score_table
from fitmill.loans.settings import LoansSettings
from fitmill.reading.files import read_raw_table
from fitmill.storage.batch import Batch, Output


def _read(model: LoanModel, batch: Batch[LoansSettings]) -> RawTable:
    return read_raw_table(batch.files[-1], batch.settings.data, model.wanted, model.choose_columns)


def score(model: LoanModel, batch: Batch[LoansSettings]) -> Output:
    table, notes = score_table(
        model, _read(model, batch), batch.settings.data, batch.settings.score, batch.root
    )
    return Output([table], notes)


def monitor(model: LoanModel, batch: Batch[LoansSettings]) -> Drift:
    return monitor_table(model, _read(model, batch), batch.settings.data, batch.settings.score.as_of)
