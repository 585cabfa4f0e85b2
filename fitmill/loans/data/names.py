"""What a column's name says about it."""

import re

from fitmill.core.text import normalize_name
from fitmill.loans.settings import Role

USUAL_NAMES: dict[Role, tuple[str, ...]] = {
    "id": ("id", "loanid", "loannumber", "loanno", "loannr", "applicationid", "contractid", "accountid"),
    "time": (
        "issued", "issuedate", "originationdate", "originated", "applicationdate", "loandate", "startdate",
        "disbursementdate", "fundeddate", "date",
    ),
    "customer": (
        "customerid", "clientid", "borrowerid", "custid", "applicantid", "personid", "customernumber",
        "customerno", "clientnumber", "borrowernumber",
    ),
    "weight": ("sampleweight", "sampleweights", "samplingweight", "caseweight", "samplewt", "sampwt"),
    "amount": ("loanamount", "loanamt", "amountlent", "creditamount", "amtcredit", "principal", "amount"),
    "term": ("termmonths", "loanterm", "loantermmonths", "tenor", "tenormonths", "durationmonths"),
}  # fmt: skip
MAYBE_WEIGHTS = ("weight", "weights", "wt", "wgt")

_PROTECTED_STEMS = {
    "sex": "gender|geschlecht|pregnan",
    "race or ethnicity": "ethnic|hispanic",
    "religion": "religio",
    "nationality": "nationalit|citizen|nationalorigin|countryoforigin|nativecountry|foreignworker",
    "marital status": "marital|married|marriage|(family|civil|personal)status|estadocivil|familienstand",
    "birth date": "birth|geburt",
    "disability": "disabilit|disabled|handicap",
    "age": "^(applicant|borrower|client|cust|customer|person)age$|^age(band|group|range|year)|yearsold",
}
_PROTECTED_WORDS = {
    "sex": {"sex", "sexe", "sexo", "male", "female"},
    "race or ethnicity": {"race", "racial", "caste"},
    "birth date": {"dob", "yob", "born"},
    "age": {"age", "alter", "edad"},
}
_THINGS_WITH_AN_AGE = frozenset(
    """
    acc account accounts acct asset auto building bureau business car card collateral company credit debt
    device email equipment file firm history home house line loan mortgage oldest newest phone property
    relationship trade tradeline vehicle
    """.split()  # noqa: SIM905
)
_GOOD = re.compile(
    r"(re)?paid|repay$|payback|good|performing|creditworth|creditab|solvent|settled|ontime|ok$"
)
_BAD = re.compile(
    r"default|bad|delinq|dlq|dpd|late$|charge|writ|loss|fraud|bankrupt|arrear|overdue|unpaid|npl"
)
_NEGATIONS = frozenset({"no", "non", "not", "never"})


def _words(name: str) -> list[str]:
    """`DAYS_BIRTH`, `daysBirth` and `Days birth 2` are all `days` and `birth`."""
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def find_protected_trait(name: str) -> str | None:
    """The trait of a person that a column of this name holds, if lenders may not score it."""
    words = _words(name)
    for trait, stems in _PROTECTED_STEMS.items():
        if re.search(stems, normalize_name(name)):
            return trait
    for trait, own in _PROTECTED_WORDS.items():
        if own.intersection(words) and not (trait == "age" and _is_age_of_a_thing(words)):
            return trait
    return None


def _is_age_of_a_thing(words: list[str]) -> bool:
    """`car_age` and `age_of_account` are; `age_at_loan` and `card_holder_age` are not."""
    at = words.index("age") if "age" in words else 0
    after = [word for word in words[at + 1 :] if word not in ("of", "the")]
    return bool(_THINGS_WITH_AN_AGE.intersection(words[max(0, at - 1) : at] + after[:1]))


def true_means_bad(name: str) -> bool | None:
    """Whether a yes in a label of this name is a bad loan. None where the name does not say."""
    words = _words(name)
    good, bad = (any(pattern.match(word) for word in words) for pattern in (_GOOD, _BAD))
    return None if good == bad else bad != bool(_NEGATIONS.intersection(words))
