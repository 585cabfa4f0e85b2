"""The sections on a loan model's calibration, stability and fairness, on test loans or on later ones."""

from collections.abc import Mapping

import pandas as pd

from fitmill.core.errors import name_some
from fitmill.reports.page import Section
from fitmill.reports.tables import label

Tables = Mapping[str, pd.DataFrame]


def list_doubts(tables: Tables) -> list[str]:
    doubts = []
    for name, heading in (("bands", "band"), ("vintages", "vintage")):
        for finding in ("too low", "too high") if "probabilities" in tables.get(name, ()) else ():
            if len(groups := tables[name][heading][tables[name]["probabilities"] == finding]):
                doubts.append(
                    f"Its probabilities are {finding} in the {heading} {name_some(map(repr, groups))}."
                )
    if "stability" in tables and len(shifted := tables["stability"].query("status == 'shifted'")):
        doubts.append(f"These loans differ much from its training loans in {name_some(shifted['feature'])}.")
    if "fairness" in tables and len(low := tables["fairness"].query("approval == 'under four fifths'")):
        groups = (f"{row.column} {row.group} ({row.approval_ratio:.0%})" for row in low.itertuples())
        doubts.append(
            f"Some groups are approved at under four fifths of the best group's rate: {name_some(groups, 8)}."
        )
    return doubts


def build_sections(tables: Tables) -> list[Section]:
    builders = {
        "bands": _bands_section,
        "vintages": _vintages_section,
        "stability": _stability_section,
        "fairness": _fairness_section,
    }
    return [build(tables[name]) for name, build in builders.items() if name in tables]


def _bands_section(bands: pd.DataFrame) -> Section:
    from fitmill.reports.charts import draw_paired_bars

    text = (
        "The p value is that of Jeffreys' test. Below 0.025 the probabilities are too low for the real rate, "
        "and above 0.975 too high. One group in twenty is marked so by chance alone."
    )
    rates = bands.set_index("band")[["mean_probability", "bad_rate"]].rename(columns=label)
    chart = draw_paired_bars(rates, "Probability and real rate, by band")
    return Section("Calibration by band", [text], bands.rename(columns=label), {"Bands": chart})


def _vintages_section(vintages: pd.DataFrame) -> Section:
    return Section("By vintage", table=vintages.rename(columns=label))


def _stability_section(stability: pd.DataFrame) -> Section:
    counts = stability["status"][1:].value_counts()
    text = (
        "The population stability index (PSI) compares these loans with the training loans. That of the "
        f"score is {stability['psi'][0]:.3f}, which is {stability['status'][0]}. Of {counts.sum()} features, "
        f"{counts.get('shifted', 0)} have shifted, with over 0.25, and {counts.get('watch', 0)} are to "
        "watch, with over 0.1."
    )
    shown = stability.rename(columns={"blank_now": "blank_here"}).rename(columns=label)
    return Section("Stability", [text], shown, folded=len(stability) > 12)


def _fairness_section(fairness: pd.DataFrame) -> Section:
    text = (
        f"A loan counts as approved up to a probability of {fairness['cutoff'][0]:.1%}: score.cutoff, or "
        "else the level that declines the riskiest fifth of the training loans. The approval ratio is a "
        "group's rate over that of the most approved group of at least 50 loans. Under 0.8 it calls for a "
        "review, and does not by itself show unlawful treatment."
    )
    shown = fairness.drop(columns="cutoff").rename(columns=label)
    return Section("Fairness by protected group", [text], shown)
