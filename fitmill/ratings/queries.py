"""The small files that a model is asked about: pairs, and a newcomer's ratings."""

import numpy as np
import pandas as pd

from fitmill.core.errors import InputError, name_some
from fitmill.core.raw import RawTable
from fitmill.ratings.long import find_named
from fitmill.ratings.model import RatingsModel
from fitmill.ratings.settings import DataSettings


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
        examples = (
            f"{name_some(model.ids.user_ids[:3])} and its items like {name_some(model.ids.item_ids[:3])}"
        )
        raise InputError(
            f"The model knows no user and no item of {source}. Its users look like {examples}.",
            quoting=[examples],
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
