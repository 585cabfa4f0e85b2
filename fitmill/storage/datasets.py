"""Public data sets, downloaded and checked."""

import hashlib
import io
import urllib.request
import zipfile
from pathlib import Path
from typing import NamedTuple

from fitmill.core.errors import InputError, suggest
from fitmill.storage.files import replacing

GROUPLENS = "https://files.grouplens.org/datasets/movielens"
MOST_BYTES = 64 * 2**20


class Dataset(NamedTuple):
    md5: str
    ratings: str
    items: str


DATASETS = {
    "ml-100k": Dataset("0e33842e24a9c977be4e0107933c0723", "u.data", "u.item"),
    "ml-1m": Dataset("c4d9eecfca2ab87c1945afe126590906", "ratings.dat", "movies.dat"),
}


def fetch(name: str, parent: Path, mirror: str = GROUPLENS) -> Path:
    """Unpack the data set's archive into `parent/name`, leaving files that are there as they are."""
    if name not in DATASETS:
        raise InputError(
            f"There is no data set {name!r}; there are {' and '.join(DATASETS)}.{suggest(name, DATASETS)}"
        )
    dataset, folder, url = DATASETS[name], parent / name, f"{mirror.rstrip('/')}/{name}.zip"
    if (folder / dataset.ratings).exists():
        return folder
    try:
        with urllib.request.urlopen(url, timeout=30) as response:
            content = response.read(MOST_BYTES)
    except (OSError, ValueError) as error:
        raise InputError(
            f"{url} cannot be fetched: {error}. Check the connection, or give --mirror."
        ) from None
    if (found := hashlib.md5(content, usedforsecurity=False).hexdigest()) != dataset.md5:
        raise InputError(
            f"{url} has the checksum {found}, not {dataset.md5}, so nothing was kept. Try again."
        )
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        # The ratings come last, since they mark the folder as complete.
        for entry in sorted(archive.infolist(), key=lambda entry: entry.filename.endswith(dataset.ratings)):
            if not entry.is_dir() and not (target := folder / Path(entry.filename).name).exists():
                with replacing(target) as draft:
                    draft.write_bytes(archive.read(entry))
    return folder
