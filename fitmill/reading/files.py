"""The one reader of users' tables, for every pipeline and every command."""

import contextlib
import itertools
import json
import tempfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from fitmill.core.errors import EmptyTable, InputError, name_some
from fitmill.core.raw import RawTable
from fitmill.core.settings import FileSettings
from fitmill.reading.delimited import Choose, Request, check_width, read_delimited
from fitmill.reading.dialect import find_encoding, read_lines, to_plain, write_rows
from fitmill.reading.sources import DataFile, require_file
from fitmill.reading.typed import WHOLE_READERS, check_cells, read_parquet, read_whole
from fitmill.reading.unpacking import unpack

_SEPARATOR_NAMES = {"\t": "tabs", " ": "spaces", ",": "commas", ";": "semicolons"}


def read_raw_table(
    path: Path, settings: FileSettings, known: Collection[str], choose: Choose = list
) -> RawTable:
    """Read a whole table in any supported form. `known` holds normalized names, which mark the header."""
    (raw,) = read_partitions(DataFile.of(path), settings, Request(known, choose))
    return raw


def read_raw_tables(
    files: Sequence[DataFile], settings: FileSettings, known: Collection[str], choose: Choose = list
) -> Iterator[RawTable]:
    """A table for each file that has rows."""
    request = Request(known, choose)
    # Each file is read to its end before its table is handed on, so that the reader holds none of it.
    wholes = (list(read_partitions(file, settings, request)) for file in files)
    tables = (whole.pop() for whole in wholes if whole)
    try:
        yield next(tables)
    except StopIteration:
        raise no_rows(files) from None
    yield from tables


def no_rows(files: Sequence[DataFile]) -> EmptyTable:
    return EmptyTable(
        f"{name_some(file.name for file in files)} {'have' if files[1:] else 'has'} no rows of data."
    )


def read_partitions(file: DataFile, settings: FileSettings, request: Request) -> Iterator[RawTable]:
    """The table in consecutive partitions, of which only one is in memory at a time."""
    require_file(file.path)
    is_empty, excused = True, [EmptyTable] if file.may_be_empty else []
    with tempfile.TemporaryDirectory(prefix="fitmill-") as scratch, contextlib.suppress(*excused):
        for raw in _read_any_form(file, Path(scratch), settings, request):
            if len(raw) or raw.malformed:
                is_empty, table = False, raw.table
                for key, value in file.keys.items():
                    if not raw.find([key]):
                        table = table.append_column(key, pa.repeat(pa.scalar(value, pa.string()), len(raw)))
                decimal = settings.decimal or raw.decimal
                yield replace(raw, table=table, decimal=decimal, day_first=settings.day_first)
        if is_empty:
            raise no_rows([file])


def _read_any_form(
    file: DataFile, scratch: Path, settings: FileSettings, request: Request
) -> Iterable[RawTable]:
    path, source = file.path, file.name
    if file.is_query:
        from fitmill.reading.query import save_query  # SQLAlchemy is slow to import.

        save_query(file.path, path := scratch / "rows")
    try:
        path, form = unpack(path, scratch, source, settings.sheet)
    except PermissionError:
        raise InputError(f"You have no permission to read {path}.") from None
    if form == "Parquet":
        return read_parquet(path, source, request)
    if form in WHOLE_READERS:
        return [read_whole(path, form, source, settings.encoding, request)]
    if form == "workbook":
        rows = write_rows(_workbook_rows(path, source, settings.sheet), scratch / "sheet")
        return (replace(raw, decimal=".") for raw in read_delimited(*rows, source, settings, request))
    return _read_text(path, scratch, source, settings, request)


def _read_text(
    path: Path, scratch: Path, source: str, settings: FileSettings, request: Request
) -> Iterator[RawTable]:
    encoding = settings.encoding or find_encoding(path, source)
    try:
        first = next(
            (line.lstrip() for line in read_lines(path, encoding, source) if not _is_remark(line)), ""
        )
        if first.startswith(('{"', '{ "')):
            yield from map(check_cells, _read_json_lines(read_lines(path, encoding, source), source, request))
            return
        if first.lower().startswith(("[{", "[\n", "{\n", "<!doctype", "<html", "<?xml", "%pdf")):
            raise InputError(
                f"{source} is a document, not a table. Save it as CSV, Excel, Parquet or JSON Lines."
            )
        plain, mark, separator = to_plain(path, encoding, scratch, source, settings)
        between = _SEPARATOR_NAMES.get(separator, repr(separator))
        form = f"{source}: {encoding.replace('_', '-')} text, separated by {between}"
        for raw in read_delimited(plain, mark, source, settings, request):
            yield replace(raw, notes=[f"{form}, with {'a' if raw.has_header else 'no'} header.", *raw.notes])
    except UnicodeError:
        raise InputError(
            f"{source} cannot be read as {encoding}. Name its encoding with --set data.encoding=NAME."
        ) from None


def _is_remark(line: str) -> bool:
    return not line.strip() or line.startswith(("#", "//", "```"))


def _read_json_lines(lines: Iterator[str], source: str, request: Request) -> Iterator[RawTable]:
    numbered = ((number, line) for number, line in enumerate(lines, 1) if not _is_remark(line))
    while True:
        tables, numbers, malformed, size = [], list[int](), list[tuple[int, str]](), 0
        while size < request.partition_bytes and (batch := list(itertools.islice(numbered, 20_000))):
            size += sum(len(line) for _, line in batch)
            tables.append(_parse_records(batch, source, numbers, malformed))
        if not tables:
            return
        table = pa.concat_tables(tables, promote_options="default")
        wanted = request.choose(table.column_names)
        unread = [name for name in table.column_names if name not in wanted]
        yield RawTable(
            table.select(wanted),
            np.array(numbers, np.int32),
            source,
            decimal=".",
            malformed=malformed,
            unread=unread,
        )


def _parse_records(
    batch: list[tuple[int, str]], source: str, numbers: list[int], malformed: list[tuple[int, str]]
) -> pa.Table:
    """Numbers stay text, so that one column may hold both `7` and `"007"`. The two lists are added to."""
    decoder, records = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str), []
    for number, line in batch:
        try:
            record = decoder.decode(line)
        except ValueError, RecursionError:
            record = None
        if isinstance(record, dict) and record:
            records.append(record)
            numbers.append(number)
        else:
            malformed.append((number, line.strip()))
    keys = list(dict.fromkeys(itertools.chain.from_iterable(records)))
    check_width(len(keys), source)
    columns = {
        key: [None if (cell := record.get(key)) is None else str(cell) for record in records] for key in keys
    }
    return pa.table(columns, pa.schema(dict.fromkeys(keys, pa.string())))


def _workbook_rows(path: Path, source: str, sheet_name: str | None) -> Iterator[list[object]]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with path.open("rb") as file:
            workbook = CalamineWorkbook.from_filelike(file)
        sheets = {
            name: sheet
            for name in workbook.sheet_names
            if (sheet := workbook.get_sheet_by_name(name, load_merged_cells=False)).height
        }
    except CalamineError as error:
        raise InputError(f"{source} cannot be read as a workbook: {error}") from None
    tables = [name for name, sheet in sheets.items() if sheet.width > 1] or list(sheets)
    if sheet_name not in sheets and len(tables) > 1:
        raise InputError(
            f"{source} has the sheets {name_some(tables, 12)}. Choose one with --set data.sheet=NAME."
        )
    for name in [sheet_name] if sheet_name in sheets else tables:
        for row in sheets[name].iter_rows():  # One stray cell can make a million empty rows.
            if row.count("") == len(row):
                yield []
            else:
                yield [int(cell) if isinstance(cell, float) and cell % 1 == 0 else cell for cell in row]
