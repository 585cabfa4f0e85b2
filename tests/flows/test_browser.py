"""Both UIs in headless Chromium.

With FITMILL_SCREENSHOTS set to a folder, this takes the manual's pictures.
"""

import json
import os
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from fitmill.ratings.sample import generate_ratings
from harness import QUICK, command, failing_fit, patched, ran, sets, wait_for


def photograph(page, name):
    if folder := os.environ.get("FITMILL_SCREENSHOTS"):
        page.wait_for_timeout(2500)
        page.screenshot(path=Path(folder) / f"{name}.png")


def log_in(page, urls):
    page.locator("input").first.fill(Path(urls["secret_file"]).read_text())
    page.keyboard.press("Enter")
    expect(page.get_by_role("link", name="Dashboard")).to_be_visible()


def choose_for_run(page, run, action):
    page.goto(run.data.tags["prefect.url"])
    page.get_by_role("button", name="Open menu").first.click()
    page.get_by_role("menuitem", name=action).click()
    page.get_by_role("alertdialog").or_(page.get_by_role("dialog")).get_by_role(
        "button", name=re.compile("Retry|Confirm|Cancel .*[Rr]un")
    ).click()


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
    log_in(page, urls)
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
    expect(page.get_by_role("link", name="ratings").nth(2)).to_be_visible()  # In the column of models.
    for row in rows.all():
        row.click()
    page.get_by_role("button", name="Compare").click()
    expect(page.get_by_text("Comparing 2 Runs")).to_be_visible()
    for text in (first["run_id"], failed.info.run_id, "model.factors", "validation_rmse"):
        expect(page.get_by_text(text).first).to_be_attached()
    photograph(page, "mlflow-compare")


@pytest.mark.slow
def test_prefects_page_and_the_commands_agree(fresh, page):
    def state():
        return json.loads(command(fresh, "schedule", "list", "--json"))["schedules"][0]["state"]

    def find_run(condition):
        return wait_for(lambda: fresh.mlflow_runs(f"tags.`fitmill.pipeline` = 'ratings' and {condition}"))[0]

    train = ["ratings", "train", fresh.save("generated.csv", generate_ratings()), *QUICK]
    fresh.run("schedule", "add", "weekly", *train, "--every", "7d")
    urls = fresh.json("ui")
    page.goto(urls["prefect"])
    log_in(page, urls)

    # Pause and resume, from either side.
    page.goto(f"{urls['prefect']}/deployments")
    page.get_by_role("link", name="weekly").first.click()
    switch = page.get_by_role("switch", name="toggle Every 1 week")
    switch.click()
    wait_for(lambda: state() == "paused")
    for action, is_on in (("resume", True), ("pause", False)):
        command(fresh, "schedule", action, "weekly")
        page.reload()
        expect(switch).to_be_checked(checked=is_on)
    (deployment,) = fresh.prefect("deployments/filter")
    fresh.prefect(f"deployments/{deployment['id']}/schedules", [{"schedule": {"cron": "0 6 1 1 *"}}])
    assert state() == "active"
    command(fresh, "schedule", "pause", "weekly")
    assert state() == "paused" and not fresh.flow_states()

    # The custom form.
    page.goto(page.url.partition("?")[0] + "/run")
    expect(page.get_by_text('{"model.learning_rate": 0.02}')).to_be_visible()
    settings = {"model.learning_rate": 0.02, "model.iterations": 5, "ranking.enabled": False}
    page.locator(".cm-content").first.click()
    page.keyboard.press("Control+A")
    page.keyboard.insert_text(json.dumps(settings))
    page.wait_for_timeout(1500)  # The form takes a change up after a pause.
    page.get_by_role("button", name="Submit").click()
    custom = find_run("params.`model.learning_rate` = '0.02' and attributes.status = 'FINISHED'")
    assert int(custom.data.params["model.factors"]) > 0  # What it used, though nothing set it.
    assert fresh.prefect("flow_runs/filter")[0]["name"] == f"{custom.info.run_id[:8]} generated.csv"

    # Cancel, for a run from the terminal.
    endless = "for _ in range(100): time.sleep(1); training.report_progress(0, 1)"
    process = patched(fresh, failing_fit(0.06, endless)).start(*train, *sets(name="cancelled"))
    running = find_run("params.name = 'cancelled'")
    choose_for_run(page, running, "Cancel")
    assert "cancelled" in process.communicate(timeout=120)[1] and process.returncode == 1
    assert fresh.flow_states()[-1] == "Cancelled" and len(fresh.mlflow().search_model_versions()) == 1
    assert fresh.mlflow().get_run(running.info.run_id).info.status == "KILLED"

    # Retry, for a run from the terminal whose conf file has been mended.
    (conf := fresh.root / "mine.toml").write_text('name = "mended"\ndata.rating = "stars"')
    fresh.refusal(*train, "--config", conf)
    failed = find_run("params.name = 'mended'")
    conf.write_text('name = "mended"')
    choose_for_run(page, failed, "Retry")
    mended = find_run("params.name = 'mended' and attributes.status = 'FINISHED'")
    assert "data.rating" not in mended.data.params
    artifacts = fresh.prefect("artifacts/filter", {"artifacts": {"key": {"any_": ["mlflow-run"]}}})
    (link,) = (each for each in artifacts if each["flow_run_id"] == failed.data.tags["prefect.flow_run_id"])
    assert mended.info.run_id in link["data"]

    # MLflow's page opens by the printed link only.
    assert page.goto(urls["mlflow"]).status == 401
    page.goto(urls["mlflow_runs"])
    page.goto(link["data"].partition("](")[2].rstrip(")"))
    expect(page.get_by_text("is the champion").first).to_be_visible()
