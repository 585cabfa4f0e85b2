"""The names that people give to the columns of a ratings file, folded, likeliest first."""

_USERS = (
    "user",
    "customer",
    "member",
    "reviewer",
    "rater",
    "person",
    "student",
    "viewer",
    "reader",
    "critic",
)
_ITEMS = (
    "item", "movie", "film", "product", "book", "joke", "song", "track", "game", "anime", "business",
    "show",
)  # fmt: skip


def _with_ids(nouns: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(noun + suffix for suffix in ("id", "", "s", "no", "number", "name") for noun in nouns)


USER = (*_with_ids(_USERS), "uid", "用户", "用户id")
TITLE = ("title", "movietitle", "filmtitle", "booktitle", "itemtitle")
ITEM = (*_with_ids(_ITEMS), "iid", "isbn", "asin", "sku", "物品", "电影", "电影id", *TITLE)
RATING = (
    "rating", "ratings", "bookrating", "movierating", "userrating", "score", "stars", "starrating",
    "overall", "rate", "vote", "value", "评分",
)  # fmt: skip
TIME = (
    "timestamp", "time", "date", "datetime", "ratedat", "createdat", "ratingdate", "reviewdate",
    "unixreviewtime", "ts", "时间",
)  # fmt: skip
ROW_ID = ("id", "index")
ATTRIBUTE = (
    "year", "releaseyear", "released", "imdb", "imdbrating", "imdbscore", "imdbid", "metascore",
    "runtime", "length", "lengthminutes", "minutes", "duration", "pages", "price", "budget", "age", "zip",
    "zipcode", "count", "votes", "average", "averagerating", "avg", "avgrating", "mean", "median",
    "total", "sum", "genre", "genres", "notes", "comment", "comments", "name", "email",
)  # fmt: skip
"""Columns of a wide sheet that describe its rows."""

KNOWN = frozenset((*USER, *ITEM, *RATING, *TIME, *ROW_ID, "name"))
"""A row that holds one of these is a header."""
