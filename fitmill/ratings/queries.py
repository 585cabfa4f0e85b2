"""The small files that a model is asked about: pairs, a newcomer's ratings, and item titles."""

import numpy as np
import pandas as pd

from fitmill.core.cells import Cells
from fitmill.core.errors import InputError, name_some
from fitmill.ratings import names
from fitmill.ratings.long import find_named
from fitmill.ratings.model import RatingsModel
from fitmill.ratings.settings import DataSettings


def _find(cells: Cells, settings: DataSettings, roles: tuple[str, ...]) -> list[str]:
    """The columns of these roles: by name, or in this order where none has a name."""
    found = find_named(cells, settings)
    rest = [name for name in cells.names if name not in found.values()]
    lacking = [role for role in roles if role not in found]
    if len(lacking) > len(rest) or (cells.has_header and lacking and len(rest) > len(lacking)):
        raise InputError(
            f"{cells.source} needs the columns {' and '.join(roles)}, and has {name_some(cells.names, 12)}. "
            f"Name one with --set data.{lacking[0]}=COLUMN."
        )
    return [found.get(role) or rest.pop(0) for role in roles]


def predict_pairs(model: RatingsModel, cells: Cells, settings: DataSettings) -> pd.DataFrame:
    """A prediction for each row of a file, in its order."""
    cells.refuse_malformed()
    user, item = _find(cells, settings, ("user", "item"))
    return model.predict_table(cells.table[user], cells.table[item])


def refuse_strangers(predictions: pd.DataFrame, model: RatingsModel, source: str) -> None:
    """A file in which no id is known is the wrong file, or has its columns the wrong way round."""
    if (predictions["source"] == "unknown_both").all():
        raise InputError(
            f"The model knows no user and no item of {source}. Its users look like "
            f"{name_some(model.history.user_ids[:3])} and its items like "
            f"{name_some(model.history.item_ids[:3])}."
        )


def read_newcomers(cells: Cells, settings: DataSettings) -> dict[str, pd.Series]:
    """Each new user's ratings by item. Without a user column there is one user, called `new`."""
    cells.refuse_malformed()
    has_users = "user" in find_named(cells, settings) or (not cells.has_header and len(cells.names) > 2)
    *user, item, rating = _find(cells, settings, ("user", "item", "rating")[not has_users :])
    values, unreadable = cells.numbers(rating)
    if unreadable.any():
        row = int(np.argmax(unreadable))
        raise InputError(
            f"{cells.source}, line {cells.lines[row]}: {cells.text(rating)[row]!r} is not a rating."
        )
    ratings = pd.Series(np.where(np.isin(values, settings.missing or []), np.nan, values), cells.text(item))
    return (
        dict(iter(ratings.groupby(cells.text(user[0]).fillna("new").array, sort=False)))
        if user
        else {"new": ratings}
    )


def read_titles(cells: Cells) -> pd.Series:
    """Titles by item id, from a file with those two columns, by name or as its first two."""
    title = cells.find((*names.TITLE, "name")) if cells.has_header else None
    item = cells.find(name for name in (*names.ITEM, *names.ROW_ID) if cells.find([name]) != title)
    rest = [name for name in cells.names if name not in (item, title)]
    if len(cells.names) < 2:
        raise InputError(f"{cells.source} needs a column of item ids and a column of titles.")
    item = item or rest.pop(0)
    titles = cells.text(title or rest[0]).set_axis(pd.Index(cells.text(item)))
    return titles[titles.index.notna() & ~titles.index.duplicated()]
