import pickle

import pytest
from tblib import pickling_support

from fitmill.core.errors import InputError
from fitmill.core.privacy import bare_address, original_of, withholding, without_login


def test_a_stand_in_does_not_take_the_original_into_a_pickle():
    with pytest.raises(InputError, match=r"Line 3 is \[data\]") as caught, withholding():
        raise InputError("Line 3 is 'Planted'.", quoting=["'Planted'"])
    pickling_support.install(caught.value)
    assert b"Planted" not in pickle.dumps(caught.value) and "Planted" in str(original_of(caught.value))


@pytest.mark.parametrize("password", ["plain", "with/slash", "with@sign", "three short words"])
def test_an_address_loses_its_password_even_unescaped(password):
    assert without_login(f"At http://me:{password}@host/api now") == "At http://host/api now"


@pytest.mark.parametrize("address", ["http://host:5000", "http://[::1]:5000", "https://host/a:b"])
def test_an_address_without_a_login_leaves_the_sentence_whole(address):
    sentence = f"{address} has no loans@champion"
    assert without_login(sentence) == sentence


@pytest.mark.parametrize("password", ["plain", "with/slash", "12 monkeys", "a@b c"])
def test_a_lone_address_loses_any_password(password):
    assert bare_address(f"http://me:{password}@host:4200/api") == "http://host:4200/api"
