"""Both UIs in headless Chromium.

With FITMILL_SCREENSHOTS set to a folder, this takes the manual's pictures.
"""

import json
import os
from pathlib import Path

import pytest
from playwright.sync_api import expect

from fitmill.ratings.sample import generate_ratings
from harness import QUICK, failing_fit, patched, ran, sets, wait_for


def photograph(page, name):
    if folder := os.environ.get("FITMILL_SCREENSHOTS"):
        page.wait_for_timeout(2500)
        page.screenshot(path=Path(folder) / f"{name}.png")


@pytest.mark.slow
def test_compare_in_mlflow_and_retry_in_prefect(fresh, page):
    train = [
        "ratings",
        "train",
        fresh.save("generated.csv", generate_ratings()),
        *QUICK,
        *sets(model__learning_rate=[0.03, 0.06]),
    ]
    first = fresh.json(*train)
    patched(fresh, failing_fit(0.06, "raise RuntimeError('A planted fault')")).run(
        *train, *sets(model__factors=16), status=1
    )
    (failed,) = fresh.mlflow_runs("attributes.status = 'FAILED'")
    urls = fresh.json("ui")

    page.goto(failed.data.tags["prefect.url"])
    page.locator("input").first.fill(Path(urls["secret_file"]).read_text())
    page.keyboard.press("Enter")
    expect(page.get_by_text("A planted fault").first).to_be_visible()
    page.get_by_role("button", name="Open menu").first.click()
    expect(page.get_by_role("menuitem", name="Retry")).to_be_visible()
    photograph(page, "prefect-retry")
    page.get_by_role("menuitem", name="Retry").click()
    page.get_by_role("button", name="Retry").click()
    wait_for(lambda: fresh.mlflow().get_run(failed.info.run_id).info.status == "FINISHED")
    steps = json.loads(Path(fresh.mlflow().download_artifacts(failed.info.run_id, "steps.json")).read_text())
    assert [name for name in ran(steps) if name.startswith(("train", "clean"))] == [
        "train sgd learning_rate=0.06"
    ]
    assert len(fresh.children(failed.info.run_id)) == 2
    wait_for(lambda: fresh.flow_states() == ["Completed", "Completed"])

    page.goto(urls["mlflow_runs"])
    rows = page.get_by_role("checkbox", name="toggle row selection")
    expect(rows).to_have_count(2)
    page.get_by_role("button", name="Close").click()  # The assistant's panel.
    for row in rows.all():
        row.click()
    page.get_by_role("button", name="Compare").click()
    expect(page.get_by_text("Comparing 2 Runs")).to_be_visible()
    for text in (first["run_id"], failed.info.run_id, "model.factors", "validation_rmse"):
        expect(page.get_by_text(text).first).to_be_attached()
    photograph(page, "mlflow-compare")
