"""From the file that a user names to a plain file of a known kind."""

import gzip
import re
import zipfile
import zlib
from pathlib import Path, PurePosixPath
from typing import IO

from fitmill.core import limits
from fitmill.core.errors import InputError, name_some

_FORMS = {
    "Parquet": rb"PAR1",
    "workbook": rb"\xd0\xcf\x11\xe0",
    "Feather": rb"ARROW1\0\0",
    "Stata": rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01",
    "SAS": rb"\0{12}\xc2\xea\x81\x60",
    "SAS transport": rb"HEADER RECORD\*{7}LIB",
    "archive": rb"\x1f\x8b|PK\x03\x04|PK\x05\x06",
}
"""By their first bytes. Any other file is text."""
_SAVE_AGAIN = "Save it as CSV, Parquet or another form that fitmill reads."
_UNPACK = "fitmill unpacks only gzip and zip, so unpack it first."
_OTHER_FORMS = {
    rb"(?i:(?:\s|%[^\n]*+)*+@relation\s)": f"an ARFF file. {_SAVE_AGAIN}",
    rb"\$FL[23]@": f"an SPSS file. {_SAVE_AGAIN}",
    rb"RD[XA][23]\n|X\n\0\0\0": f"a file of R's. {_SAVE_AGAIN}",
    rb"\x89HDF\r\n": f"an HDF5 file. {_SAVE_AGAIN}",
    rb"MATLAB \d\.\d MAT": f"a MATLAB file. {_SAVE_AGAIN}",
    rb"\x93NUMPY": f"a NumPy array. {_SAVE_AGAIN}",
    rb"\x80[\x02-\x05]": f"a Python pickle, which could run code as it opens. {_SAVE_AGAIN}",
    rb"ORC[\0-\x08\x0a\x0b\x0e-\x1f]": f"an ORC file. {_SAVE_AGAIN}",
    rb"Obj\x01": f"an Avro file. {_SAVE_AGAIN}",
    rb"FEA1": f"a Feather file of version 1. {_SAVE_AGAIN}",
    rb"\0\x01\0\0Standard (Jet|ACE)": f"an Access database. {_SAVE_AGAIN}",
    rb"SQLite format 3\0": "an SQLite database. Save a query as NAME.sql and name that file, with "
    "FITMILL_DATABASE_URL set to sqlite:///PATH.",
    rb"BZh\d1AY": f"packed with bzip2. {_UNPACK}",
    rb"\xfd7zXZ": f"packed with xz. {_UNPACK}",
    rb"\x28\xb5\x2f\xfd": f"packed with Zstandard. {_UNPACK}",
    rb"7z\xbc\xaf": f"a 7-Zip archive. {_UNPACK}",
    rb"Rar!\x1a": f"a RAR archive. {_UNPACK}",
    rb"(?s:.{257})ustar[\0 ]": f"a tar archive. {_UNPACK}",
}
_WORKBOOK_MEMBERS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}


def _find_form(start: bytes, source: str) -> str:
    for signature, refusal in _OTHER_FORMS.items():
        if re.match(signature, start):
            raise InputError(f"{source} is {refusal}")
    return next((form for form, signature in _FORMS.items() if re.match(signature, start)), "text")


def unpack(path: Path, scratch: Path, source: str, member: str | None, depth: int = 0) -> tuple[Path, str]:
    """The file itself, or its content in `scratch` if it is gzip or zip; and the name of its form."""
    with path.open("rb") as file:
        start = file.read(2**15)
    if (form := _find_form(start, source)) != "archive":
        return path, form
    plain = scratch / f"unpacked-{depth}"
    if depth == 2:
        raise InputError(f"{source} is an archive of archives. Unpack it first.")
    most = min(limits.UNPACKED_BYTES, max(limits.ANY_RATIO_BYTES, limits.PACKING_RATIO * path.stat().st_size))
    try:
        if start.startswith(b"PK"):
            with zipfile.ZipFile(path) as archive:
                if _WORKBOOK_MEMBERS & set(archive.namelist()):
                    _check_size(
                        sum(entry.file_size for entry in archive.infolist()),
                        min(most, limits.WORKBOOK_BYTES),
                        source,
                    )
                    return path, "workbook"
                entry = _choose_member(archive, source, member)
                _check_size(entry.file_size, most, source)
                with archive.open(entry) as stream:
                    _copy(stream, plain, most, source)
        else:
            with gzip.open(path) as unzipped:
                _copy(unzipped, plain, most, source)
    except (zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(f"{source} cannot be unpacked: {error}. Fetch or save it again.") from None
    return unpack(plain, scratch, source, member, depth + 1)


def _choose_member(archive: zipfile.ZipFile, source: str, member: str | None) -> zipfile.ZipInfo:
    def is_data(entry: zipfile.ZipInfo) -> bool:
        name = PurePosixPath(entry.filename).name.lower()
        return not entry.is_dir() and not name.startswith((".", "readme", "license", "licence"))

    entries = [entry for entry in archive.infolist() if is_data(entry)]
    named = [entry for entry in entries if member in (entry.filename, PurePosixPath(entry.filename).name)]
    if len(named or entries) != 1:
        listed = name_some((entry.filename for entry in entries), 12)
        raise InputError(
            f"{source} holds {listed}. Choose one with --set data.sheet=NAME."
            if entries
            else f"{source} is empty."
        )
    return (named or entries)[0]


def _copy(stream: IO[bytes] | gzip.GzipFile, target: Path, most: int, source: str) -> None:
    with target.open("wb") as file:
        while block := stream.read(2**20):
            _check_size(file.tell() + len(block), most, source)
            file.write(block)


def _check_size(size: int, most: int, source: str) -> None:
    if size > most:
        raise InputError(
            f"{source} unpacks to more than {most / 2**20:,.0f} MiB, the limit for a file of its size. "
            "If it really is a table, unpack it or save it as CSV first."
        )
