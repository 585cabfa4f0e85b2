"""What is known about LendingClub's columns."""

from collections.abc import Iterable

from fitmill.core.text import normalize_name

ROLES = {
    "label": "loan_status",
    "time": "issue_d",
    "term": "term",
    "amount": "loan_amnt",
    "grade": "sub_grade",
}
LAST_PAYMENT = "last_pymnt_d"
LAST_SEEN = (LAST_PAYMENT, "last_credit_pull_d")
GOOD = ("fully paid",)
BAD = ("charged off", "default")
TELLING_STATUSES = frozenset({"fully paid", "charged off", "current"})
OUTSIDE_POLICY = "does not meet the credit policy"
LENDER_MODEL = ("grade", "sub_grade", "int_rate", "installment")
TUTORIAL_CATEGORIES = ("grade", "sub_grade", "home_ownership", "addr_state", "term")


def _names(text: str) -> tuple[str, ...]:
    return tuple(text.split())


CATEGORIES = _names("""
    home_ownership verification_status purpose addr_state initial_list_status application_type
    verification_status_joint disbursement_method
""")
NUMBERS = _names("""
    loan_amnt int_rate installment annual_inc dti delinq_2yrs fico_range_low fico_range_high inq_last_6mths
    mths_since_last_delinq mths_since_last_record open_acc pub_rec revol_bal revol_util total_acc
    collections_12_mths_ex_med mths_since_last_major_derog annual_inc_joint dti_joint acc_now_delinq
    tot_coll_amt tot_cur_bal open_acc_6m open_act_il open_il_6m open_il_12m open_il_24m mths_since_rcnt_il
    total_bal_il il_util open_rv_12m open_rv_24m max_bal_bc all_util total_rev_hi_lim inq_fi total_cu_tl
    inq_last_12m acc_open_past_24mths avg_cur_bal bc_open_to_buy bc_util chargeoff_within_12_mths
    delinq_amnt mo_sin_old_il_acct mo_sin_old_rev_tl_op mo_sin_rcnt_rev_tl_op mo_sin_rcnt_tl mort_acc
    mths_since_recent_bc mths_since_recent_bc_dlq mths_since_recent_inq mths_since_recent_revol_delinq
    num_accts_ever_120_pd num_actv_bc_tl num_actv_rev_tl num_bc_sats num_bc_tl num_il_tl num_op_rev_tl
    num_rev_accts num_rev_tl_bal_gt_0 num_sats num_tl_120dpd_2m num_tl_30dpd num_tl_90g_dpd_24m
    num_tl_op_past_12m pct_tl_nvr_dlq percent_bc_gt_75 pub_rec_bankruptcies tax_liens tot_hi_cred_lim
    total_bal_ex_mort total_bc_limit total_il_high_credit_limit revol_bal_joint sec_app_fico_range_low
    sec_app_fico_range_high sec_app_inq_last_6mths sec_app_mort_acc sec_app_open_acc sec_app_revol_util
    sec_app_open_act_il sec_app_num_rev_accts sec_app_chargeoff_within_12_mths
    sec_app_collections_12_mths_ex_med sec_app_mths_since_last_major_derog
""")
AT_APPLICATION = (
    dict.fromkeys(CATEGORIES, "category")
    | dict.fromkeys(NUMBERS, "number")
    | {"term": "duration", "emp_length": "years", "grade": "grade", "sub_grade": "grade"}
    | {"earliest_cr_line": "history", "sec_app_earliest_cr_line": "history"}
)
"""The allow-list, with how each column is read."""
RATIOS = {
    "loan_to_income": ("loan_amnt", "annual_inc"),
    "installment_to_income": ("installment", "annual_inc"),
    "revol_bal_to_income": ("revol_bal", "annual_inc"),
}
DIRECTIONS = dict.fromkeys(
    _names("""
        int_rate grade sub_grade term dti inq_last_6mths revol_util pub_rec pub_rec_bankruptcies delinq_2yrs
        loan_to_income installment_to_income
    """),
    1,
) | dict.fromkeys(("annual_inc", "fico_range_low", "fico_range_high"), -1)
"""The way in which each may move the risk of default, all else equal."""
AFTER_ISSUE = _names("""
    out_prncp out_prncp_inv total_pymnt total_pymnt_inv total_rec_prncp total_rec_int total_rec_late_fee
    recoveries collection_recovery_fee last_pymnt_d last_pymnt_amnt next_pymnt_d last_credit_pull_d
    pymnt_plan last_fico_range_high last_fico_range_low hardship_flag hardship_type hardship_reason
    hardship_status hardship_amount hardship_start_date hardship_end_date hardship_length hardship_dpd
    hardship_loan_status hardship_payoff_balance_amount hardship_last_payment_amount settlement_status
    settlement_date settlement_amount settlement_percentage settlement_term debt_settlement_flag
    debt_settlement_flag_date deferral_term payment_plan_start_date
    orig_projected_additional_accrued_interest
""")
LEFT_OUT = (
    dict.fromkeys((*AFTER_ISSUE, "loan_status"), "known only after issue")
    | dict.fromkeys(("id", "member_id", "url"), "an id")
    | dict.fromkeys(("emp_title", "title", "desc"), "free text")
    | dict.fromkeys(("funded_amnt", "funded_amnt_inv"), "set by investors after the application")
    | {
        "zip_code": "a postcode",
        "policy_code": "the lender's product code",
        "issue_d": "serves only as the issue date",
    }
)

_BY_NORMAL_NAME = {normalize_name(name): name for name in (*AT_APPLICATION, *LEFT_OUT)}
_GENERIC = frozenset(
    _names("id url title desc purpose term grade dti installment zip_code member_id loan_status")
)


def is_export(names: Iterable[str]) -> bool:
    """Whether these are the columns of a LendingClub file: mostly theirs, and some theirs alone."""
    spelt = [_BY_NORMAL_NAME.get(normalize_name(name)) for name in names]
    theirs = [name for name in spelt if name]
    own = sum(name not in _GENERIC for name in theirs)
    return own >= 12 or (own >= 3 and len(theirs) > 0.6 * len(spelt))
