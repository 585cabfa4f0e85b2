"""The names that people give to the columns of a log, folded, likeliest first."""

import re

_USERS = (
    "user", "customer", "member", "reviewer", "rater", "person", "student", "viewer", "reader", "critic",
    "visitor", "listener", "buyer", "shopper", "player",
)  # fmt: skip
_ITEMS = (
    "item", "movie", "film", "product", "book", "joke", "song", "track", "game", "anime", "business",
    "show", "artist", "article", "video", "venue",
)  # fmt: skip


_RARER_ITEMS = ("recipe", "restaurant", "hotel", "album", "beer", "wine", "app")
"""Alone, these may be the items of a sheet."""


def is_id(name: str) -> bool:
    return bool(re.search(r"(^|[\W_])(?i:id|uuid|code|key|no|number)$|[a-z](Id|ID|Code|No)$", name))


def with_ids(nouns: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(noun + suffix for suffix in ("id", "", "s", "no", "number", "name") for noun in nouns)


USER = (*with_ids(_USERS), "uid", "用户", "用户id")
TITLE = ("title", "movietitle", "filmtitle", "booktitle", "itemtitle")
ITEM = (
    *with_ids(_ITEMS), "iid", "isbn", "asin", "sku", "stockcode", "productcode", "itemcode", "物品", "电影",
    "电影id", *(f"{noun}id" for noun in _RARER_ITEMS), *TITLE,
)  # fmt: skip
TIME = (
    "timestamp", "time", "date", "datetime", "ratedat", "createdat", "ratingdate", "reviewdate",
    "unixreviewtime", "ts", "时间",
)  # fmt: skip
ROW_ID = ("id", "index")
ITEM_NAME = (*TITLE, "name", "productname", "itemname", "description")
"""Columns that can give an item its title."""

ATTRIBUTE = (
    "year", "releaseyear", "released", "imdb", "imdbrating", "imdbscore", "imdbid", "metascore",
    "runtime", "length", "lengthminutes", "minutes", "duration", "pages", "price", "budget", "age", "zip",
    "zipcode", "count", "votes", "average", "averagerating", "avg", "avgrating", "mean", "median",
    "total", "sum", "genre", "genres", "notes", "comment", "comments", "name", "email",
)  # fmt: skip
"""Columns that describe a user or an item."""

KNOWN = frozenset((*USER, *ITEM, *TIME, *ROW_ID, "name"))
"""A row that holds one of these is a header."""
SPOKEN_FOR = frozenset((*USER, *ITEM, *TIME, *ATTRIBUTE, "category", "country", "city", "gender")) - {
    "name",
    "email",
}
"""A column of such a name does not become the user or the item merely by being the last one left."""
