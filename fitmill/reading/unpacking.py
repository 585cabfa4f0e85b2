"""From the file that a user names to a plain file of a known kind."""

import gzip
import zipfile
import zlib
from pathlib import Path, PurePosixPath
from typing import IO, Literal

from fitmill.core import limits
from fitmill.core.errors import InputError, name_some

Kind = Literal["text", "parquet", "workbook"]
_WORKBOOK_MEMBERS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}


def require_file(path: Path) -> None:
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file in it.")
    if not path.is_file():
        raise InputError(f"There is no file {path}.")


def unpack(path: Path, scratch: Path, source: str, member: str | None, depth: int = 0) -> tuple[Path, Kind]:
    """The file itself, or its content in `scratch` if it is gzip or zip. The first bytes decide."""
    with path.open("rb") as file:
        start = file.read(4)
    plain = scratch / f"unpacked-{depth}"
    if start == b"PAR1":
        return path, "parquet"
    if start == b"\xd0\xcf\x11\xe0":
        return path, "workbook"
    if not start.startswith((b"\x1f\x8b", b"PK\x03\x04", b"PK\x05\x06")):
        return path, "text"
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
