"""The work of a partitioned loan run that happens on Dask's workers, through the current client."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from distributed import get_client

from fitmill.core.split import mix
from fitmill.loans.boosting import distributed
from fitmill.loans.boosting.parameters import Task
from fitmill.loans.boosting.training import Fit, Rows
from fitmill.loans.boosting.trial import Trial
from fitmill.loans.data.cleaning import Cleaned, Loans, gather, require_test_columns
from fitmill.loans.data.columns import Schema, choose_columns
from fitmill.loans.data.encoder import Encoder
from fitmill.loans.data.filtering import PartitionRows, filter_loans, read_partition
from fitmill.loans.data.labels import Target, find_target
from fitmill.loans.settings import ColumnSettings, LabelSettings
from fitmill.storage.loans import StoredLoans, piece_path
from fitmill.storage.tables import load_raw_table, read_table, write_table


def _clean_piece(
    folder: Path, out: Path, schema: Schema, target: Target, label: LabelSettings, max_rejected: float
) -> PartitionRows:
    features, piece = read_partition(load_raw_table(folder), schema, target, label, max_rejected)
    write_table(out, features)
    return piece


def clean(
    out: Path,
    files: list[list[Path]],
    has_test: bool,
    task: Task,
    label: LabelSettings,
    columns: ColumnSettings,
    max_rejected: float,
    sample_rows: int,
) -> tuple[Cleaned, pd.DataFrame]:
    """A sample of the usable loans, and the facts of all. Each file's first piece settles the columns."""
    own = files[: len(files) - has_test]
    firsts = [load_raw_table(pieces[0]) for pieces in own]
    choice = choose_columns(firsts, label, columns)
    names = [first.require(choice.label_column, "label.column") for first in firsts]
    labels = (
        load_raw_table(piece, [name]) for pieces, name in zip(own, names, strict=True) for piece in pieces
    )
    target = find_target(labels, choice.label_column, task, label)

    client, folders = get_client(), [piece for pieces in files for piece in pieces]
    work = partial(_clean_piece, schema=choice.schema, target=target, label=label, max_rejected=max_rejected)
    done = iter(
        client.gather(
            client.map(work, folders, [piece_path(out, at) for at in range(len(folders))], pure=False)
        )
    )
    metadata, audit = filter_loans(
        [[next(done) for _ in pieces] for pieces in files],
        target,
        label,
        has_test=has_test,
        trusts_ids=bool(columns.id),
    )

    metadata["sampled"] = mix(metadata["identity"].to_numpy(), 2**40) * 2.0**-64 <= sample_rows / max(
        1, len(metadata)
    )
    sample = metadata[metadata["sampled"]].reset_index(drop=True)
    loans = Loans(
        gather(lambda piece: read_table(piece_path(out, piece)), sample, read_table(piece_path(out, 0))),
        sample,
    )
    if has_test:
        require_test_columns(load_raw_table(files[-1][0]), loans, choice.schema)
    if len(sample) < len(metadata):
        audit.notes.append(
            "Boosting uses all of its loans. The encoder, the screening, the calibration, the baselines "
            f"and the test figures use a sample of {len(sample):,}."
        )
    return Cleaned(loans, audit, choice, target), metadata


def _load_rows(path: Path, rows: np.ndarray, names: list[str]) -> pd.DataFrame:
    return read_table(path, names).iloc[rows]


def _list_parts(stored: StoredLoans, among: np.ndarray, encoder: Encoder) -> list[distributed.Part]:
    return [
        distributed.Part(
            partial(_load_rows, piece_path(stored.folder, piece), rows["row"].to_numpy(), encoder.names),
            rows["label"].to_numpy(),
        )
        for piece, rows in stored.metadata.loc[among, ["partition", "row", "label"]].groupby("piece")
    ]


def boost(
    stored: StoredLoans,
    train: np.ndarray,
    encoder: Encoder,
    trial: Trial,
    validation: np.ndarray | None = None,
    sample: Rows | None = None,
) -> Fit:
    """`train` and `validation` are masks over all loans."""
    held = [] if validation is None else _list_parts(stored, validation, encoder)
    return distributed.run_trial(
        get_client(), _list_parts(stored, train, encoder), encoder, trial, held, sample
    )
