"""Generated loans in LendingClub's layout, for the demo, the tests and the benchmarks."""

import numpy as np
import pandas as pd

from fitmill.loans.boosting.calibration import sigmoid

_PURPOSES = {
    "debt_consolidation": 0,
    "credit_card": -0.2,
    "home_improvement": 0,
    "car": -0.3,
    "small_business": 0.8,
}
_STATES = "CA NY TX FL IL NJ PA OH GA VA MA NC MI WA AZ MD CO".split()  # noqa: SIM905
_YEARS = ["< 1 year", "1 year", *(f"{years} years" for years in range(2, 10)), "10+ years", "n/a"]


def generate_loans(loans: int = 8000, seed: int = 0) -> pd.DataFrame:
    """Finished loans of 2012 and 2013, as of January 2019. The grade sees only a part of the risk."""
    random = np.random.default_rng(seed)

    def pick(choices: list[str]) -> np.ndarray:
        return np.array(choices, object)[random.integers(len(choices), size=loans)]

    def months(offsets: np.ndarray) -> np.ndarray:
        return pd.period_range("1960-01", "2020-01", freq="M").strftime("%b-%Y").to_numpy()[offsets + 52 * 12]

    credit, issued = random.normal(size=loans), np.sort(random.integers(24, size=loans))
    amount = np.round(random.lognormal(9.2, 0.6, loans).clip(1000, 35_000) / 25) * 25
    income = np.round(random.lognormal(11, 0.5, loans), -2)
    term, purpose = np.where(random.random(loans) < 0.25, 60, 36), pick(list(_PURPOSES))
    dti, inquiries = np.round(random.uniform(0, 30, loans), 2), random.poisson(np.exp(-0.2 + 0.3 * credit))
    grade = np.clip(12 + 6 * credit + random.normal(0, 3, loans), 0, 34).astype(int)
    rate = np.round(6 + 0.55 * grade, 2)
    risk = (
        -2
        + 0.55 * credit
        + 0.5 * (term == 60)
        + 2.5 * (amount / income - 0.2)
        + 0.025 * (dti - 15)
        + 0.1 * inquiries
    )
    bad = random.random(loans) < sigmoid(risk + pd.Series(purpose).map(_PURPOSES).to_numpy())
    paid_months = np.where(bad, random.integers(1, term * 2 // 3), term)
    installment = np.round(amount * rate / 1200 / (1 - (1 + rate / 1200) ** -term), 2)
    letters = np.array(list("ABCDEFG"), object)[grade // 5]
    return pd.DataFrame({
        "id": 1_000_000 * (seed + 1) + np.arange(loans),
        "loan_amnt": amount,
        "term": np.where(term == 60, " 60 months", " 36 months"),
        "int_rate": pd.Series(rate).map("{:6.2f}%".format),
        "installment": installment,
        "grade": letters,
        "sub_grade": letters + (grade % 5 + 1).astype(str).astype(object),
        "emp_length": pick(_YEARS),
        "home_ownership": pick(["RENT", "MORTGAGE", "OWN"]),
        "annual_inc": income,
        "issue_d": months(issued),
        "loan_status": np.where(bad, "Charged Off", "Fully Paid"),
        "purpose": purpose,
        "addr_state": pick(_STATES),
        "dti": dti,
        "delinq_2yrs": np.where(random.random(loans) < 0.03, np.nan, random.poisson(0.2, loans)),
        "earliest_cr_line": months(issued - random.integers(36, 480, loans)),
        "inq_last_6mths": inquiries,
        "revol_util": np.round(100 * sigmoid(0.6 * credit + random.normal(size=loans)), 1),
        "total_pymnt": np.round(installment * paid_months, 2),
        "recoveries": np.where(bad, np.round(amount * random.uniform(0.01, 0.1, loans), 2), 0),
        "last_pymnt_d": months(issued + paid_months),
        "last_credit_pull_d": months(np.where(random.random(loans) < 0.5, 84, issued + paid_months)),
    })  # fmt: skip
