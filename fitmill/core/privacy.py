"""What an error may tell those who read a run's records: no cell of the data, and no password."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from weakref import WeakKeyDictionary

from fitmill.core.errors import InputError, ServiceError

_LOGIN = re.compile(r"(?<=://)(?:[^\s:/@\[]*:(?!\d+\b)[^@\n]* )?\S*@")
"""A password may have spaces. A number after the colon is a port."""
_ORIGINALS = WeakKeyDictionary[BaseException, BaseException]()
"""Not on the stand-ins, which Prefect may pickle."""


def bare_address(address: str) -> str:
    """One address without its user and password. Unlike in a sentence, these may then hold anything."""
    return re.sub(r"(?<=://).*@", "", address)


def without_login(text: str) -> str:
    """Each address in it without its user and password."""
    return _LOGIN.sub("", text)


def shareable(error: BaseException) -> str:
    text = str(error)
    for quoted in filter(None, error.quoting if isinstance(error, InputError) else ()):
        text = text.replace(quoted, "[data]")
    return without_login(text)


@contextmanager
def withholding() -> Iterator[None]:
    """An error that tells too much leaves the block as a stand-in, since Prefect records what it catches."""
    try:
        yield
    except Exception as error:
        if (text := shareable(error)) == str(error):
            raise
        is_input = isinstance(error, InputError)
        stand_in = InputError(text) if is_input else ServiceError(f"{type(error).__name__}: {text}")
        _ORIGINALS[stand_in] = error
        try:
            raise stand_in from None
        finally:
            stand_in.__context__ = None  # Once Dask is imported, a pickle would hold that too.


def original_of(error: BaseException) -> BaseException:
    return _ORIGINALS.get(error, error) if isinstance(error, InputError | ServiceError) else error
