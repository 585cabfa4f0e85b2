"""The names that people give to the columns of a log, folded, likeliest first."""

_USERS = (
    "user", "customer", "member", "reviewer", "rater", "person", "student", "viewer", "reader", "critic",
    "visitor", "listener", "buyer", "shopper", "player",
)  # fmt: skip
_ITEMS = (
    "item", "movie", "film", "product", "book", "joke", "song", "track", "game", "anime", "business",
    "show", "artist", "article", "video", "venue",
)  # fmt: skip


def with_ids(nouns: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(noun + suffix for suffix in ("id", "", "s", "no", "number", "name") for noun in nouns)


USER = (*with_ids(_USERS), "uid", "用户", "用户id")
TITLE = ("title", "movietitle", "filmtitle", "booktitle", "itemtitle")
ITEM = (
    *with_ids(_ITEMS), "iid", "isbn", "asin", "sku", "stockcode", "productcode", "itemcode", "物品", "电影",
    "电影id", *TITLE,
)  # fmt: skip
TIME = (
    "timestamp", "time", "date", "datetime", "ratedat", "createdat", "ratingdate", "reviewdate",
    "unixreviewtime", "ts", "时间",
)  # fmt: skip
ROW_ID = ("id", "index")
ITEM_NAME = (*TITLE, "name", "productname", "itemname", "description")
"""Columns that can give an item its title."""

KNOWN = frozenset((*USER, *ITEM, *TIME, *ROW_ID, "name"))
"""A row that holds one of these is a header."""
