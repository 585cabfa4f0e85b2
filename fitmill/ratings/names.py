"""The names that people give to the columns of a ratings file, folded, likeliest first."""

from fitmill.lists import names

USER, ITEM, TITLE, TIME, ROW_ID = names.USER, names.ITEM, names.TITLE, names.TIME, names.ROW_ID
ATTRIBUTE = names.ATTRIBUTE
RATING = (
    "rating", "ratings", "bookrating", "movierating", "userrating", "myrating", "score", "stars",
    "starrating", "overall", "rate", "vote", "value", "评分",
)  # fmt: skip

KNOWN = frozenset((*names.KNOWN, *RATING))
"""A row that holds one of these is a header."""
