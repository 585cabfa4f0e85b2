"""The reports in Chromium: on a desktop, on a phone and on A4."""

import io
import re

import numpy as np
import pytest
from pypdf import PdfReader

import fitmill
from fitmill.loans.sample import generate_loans

pytestmark = pytest.mark.xdist_group("loans")
A4_TEXT_WIDTH = 688
"""In CSS pixels, between the margins."""


def with_people(loans):
    return loans.assign(gender=np.where(loans.index % 2, "<i>f</i>", "m"), age=20 + loans.index % 50)


@pytest.fixture(scope="module")
def runs(shared):
    settings = {"name": "signed", "rounds": 30, "baselines": "logistic"}
    trained = fitmill.train(
        "loans", with_people(generate_loans(3000)), settings=settings, workspace=shared.root
    )
    later = with_people(generate_loans(1000, seed=1))
    return trained, fitmill.evaluate("loans", later, "signed", workspace=shared.root)


def test_a_report_says_what_it_is_about(shared, runs, page):
    for run in runs:
        page.goto(run.report.as_uri())
        facts = dict(zip(*(page.locator(tag).all_inner_texts() for tag in ("dt", "dd")), strict=True))
        assert facts["Run"] == run.run_id and facts["Version"].startswith("signed version 1")
        assert facts["Data digest"] == shared.mlflow().get_run(run.run_id).data.tags["fitmill.data_digest"]
        assert re.match(r"\d{4}-\d\d-\d\d", facts["Date"]) and facts["Verdict"]
        headings = page.locator("h2").all_inner_texts()
        assert headings[0] == "What it is good for" and headings[-1] == "Settings as used"
        assert {"Calibration by band", "Stability", "Fairness by protected group"} <= set(headings)
        assert page.get_by_role("cell", name="<i>f</i>").count() == 1
    page.goto(runs[0].report.as_uri())
    assert runs[0].verdict in page.inner_text(
        "dl"
    ) and "refit with the same choices on all 3,000" in page.inner_text("dl")


def test_a_report_fits_a_phone_and_prints_whole(runs, page):
    for run in runs:
        page.emulate_media(media="screen")
        page.set_viewport_size({"width": 390, "height": 800})
        page.goto(run.report.as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        assert (
            min(page.locator("img").evaluate_all("all => all.map(img => img.width / img.naturalWidth)"))
            > 0.75
        )

        page.emulate_media(media="print")
        page.set_viewport_size({"width": A4_TEXT_WIDTH, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") == A4_TEXT_WIDTH
        sheets = [
            re.sub(r"\s", "", sheet.extract_text())
            for sheet in PdfReader(io.BytesIO(page.pdf(format="A4"))).pages
        ]
        printed = "".join(sheets).replace("\ufb01", "fi").replace("\ufb02", "fl").replace("\ufb00", "ff")
        rows = page.locator("tbody tr").evaluate_all("all => all.map(row => row.textContent)")
        assert len(rows) > 50 and not [row for row in rows if re.sub(r"\s", "", row) not in printed]
    assert page.locator("table").count() == page.locator("table > thead").count()
