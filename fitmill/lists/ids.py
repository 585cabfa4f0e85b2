"""Outside ids, as a caller gives them, among those that a model knows."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from fitmill.core.text import as_column, factorize_text, relabel


class Located(NamedTuple):
    positions: np.ndarray
    """The values' positions among the known ids, with -1 for the others."""
    codes: np.ndarray
    distinct: pd.Index

    def texts(self) -> pd.api.extensions.ExtensionArray:
        return pd.array(pa.array(self.distinct).take(pa.array(self.codes, mask=self.codes < 0)), dtype="str")


def locate(values: Any, known_ids: pd.Index) -> Located:
    codes, ids = factorize_text(as_column(values))
    return Located(relabel(codes, np.append(known_ids.get_indexer(ids), -1).astype(np.int32)), codes, ids)


def must_be_text(ids: pd.Index) -> bool:
    """Whether reading these ids as numbers would change some, as it does `007`."""
    return bool(ids.str.fullmatch(r"0\d+|\d+[.eE]\d+|\+\d+").any())
