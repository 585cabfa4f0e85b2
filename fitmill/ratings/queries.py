"""The small files that a model is asked about: pairs, a newcomer's ratings, and item titles."""

from pathlib import Path

import numpy as np
import pandas as pd

from fitmill.core.errors import InputError, name_some
from fitmill.core.raw import RawTable
from fitmill.core.settings import FileSettings
from fitmill.ratings import names
from fitmill.ratings.long import find_named
from fitmill.ratings.model import RatingsModel
from fitmill.ratings.settings import DataSettings
from fitmill.reading.files import read_raw_table


def _find(raw: RawTable, settings: DataSettings, roles: tuple[str, ...]) -> list[str]:
    """The columns of these roles: by name, or in this order where none has a name."""
    found = find_named(raw, settings)
    rest = [name for name in raw.names if name not in found.values()]
    lacking = [role for role in roles if role not in found]
    if len(lacking) > len(rest) or (raw.has_header and lacking and len(rest) > len(lacking)):
        raise InputError(
            f"{raw.source} needs the columns {' and '.join(roles)}, and has {name_some(raw.names, 12)}. "
            f"Name one with --set data.{lacking[0]}=COLUMN."
        )
    return [found.get(role) or rest.pop(0) for role in roles]


def predict_pairs(model: RatingsModel, raw: RawTable, settings: DataSettings) -> pd.DataFrame:
    """A prediction for each row of a file, in its order."""
    raw.refuse_malformed()
    user, item = _find(raw, settings, ("user", "item"))
    return model.predict_table(raw.table[user], raw.table[item])


def refuse_strangers(predictions: pd.DataFrame, model: RatingsModel, source: str) -> None:
    """A file in which no id is known is the wrong file, or has its columns the wrong way round."""
    if (predictions["source"] == "unknown_both").all():
        raise InputError(
            f"The model knows no user and no item of {source}. Its users look like "
            f"{name_some(model.history.user_ids[:3])} and its items like "
            f"{name_some(model.history.item_ids[:3])}."
        )


def read_newcomers(raw: RawTable, settings: DataSettings) -> dict[str, pd.Series]:
    """Each new user's ratings by item. Without a user column there is one user, called `new`."""
    raw.refuse_malformed()
    has_users = "user" in find_named(raw, settings) or (not raw.has_header and len(raw.names) > 2)
    *user, item, rating = _find(
        raw, settings, ("user", "item", "rating") if has_users else ("item", "rating")
    )
    values, unreadable = raw.numbers(rating)
    if unreadable.any():
        row = int(np.argmax(unreadable))
        raise InputError(f"{raw.source}, line {raw.lines[row]}: {raw.text(rating)[row]!r} is not a rating.")
    ratings = pd.Series(np.where(np.isin(values, settings.missing or []), np.nan, values), raw.text(item))
    return (
        dict(iter(ratings.groupby(raw.text(user[0]).fillna("new").array, sort=False)))
        if user
        else {"new": ratings}
    )


def read_titles(path: Path) -> pd.Series:
    """Titles by item id, from a file with those two columns, by name or as its first two."""
    raw = read_raw_table(path, FileSettings(), names.KNOWN)
    title = raw.find((*names.TITLE, "name")) if raw.has_header else None
    item = raw.find(name for name in (*names.ITEM, *names.ROW_ID) if raw.find([name]) != title)
    rest = [name for name in raw.names if name not in (item, title)]
    if len(raw.names) < 2:
        raise InputError(f"{raw.source} needs a column of item ids and a column of titles.")
    item = item or rest.pop(0)
    titles = raw.text(title or rest[0]).set_axis(pd.Index(raw.text(item)))
    return titles[titles.index.notna() & ~titles.index.duplicated()]
