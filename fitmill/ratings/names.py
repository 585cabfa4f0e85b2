"""The names that people give to the columns of a ratings file, folded, likeliest first."""

from fitmill.lists import names

USER, ITEM, TITLE, TIME, ROW_ID = names.USER, names.ITEM, names.TITLE, names.TIME, names.ROW_ID
RATING = (
    "rating", "ratings", "bookrating", "movierating", "userrating", "score", "stars", "starrating",
    "overall", "rate", "vote", "value", "评分",
)  # fmt: skip
ATTRIBUTE = (
    "year", "releaseyear", "released", "imdb", "imdbrating", "imdbscore", "imdbid", "metascore",
    "runtime", "length", "lengthminutes", "minutes", "duration", "pages", "price", "budget", "age", "zip",
    "zipcode", "count", "votes", "average", "averagerating", "avg", "avgrating", "mean", "median",
    "total", "sum", "genre", "genres", "notes", "comment", "comments", "name", "email",
)  # fmt: skip
"""Columns of a wide sheet that describe its rows."""

KNOWN = frozenset((*names.KNOWN, *RATING))
"""A row that holds one of these is a header."""
