import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

from fitmill.core.environment import quiet_variables
from harness import QuickShell, Shell

os.environ.update(quiet_variables())
# Tests run side by side, where the libraries' threads only wait for each other. fitmill keeps its own.
os.environ.update(OMP_THREAD_LIMIT="1", OPENBLAS_NUM_THREADS="1")
for name in (
    "PREFECT_API_URL",
    "MLFLOW_TRACKING_URI",
    "FITMILL_WORKSPACE",
    "FITMILL_DEBUG",
    "FITMILL_NOTIFY",
):
    os.environ.pop(name, None)
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real():
    """The folder of real files, which may not be redistributed."""
    if not (folder := os.environ.get("FITMILL_TEST_DATA")):
        pytest.skip("FITMILL_TEST_DATA does not name a folder of real data; see docs/development.md")
    return Path(folder).resolve()


@pytest.fixture
def fresh(tmp_path):
    """An empty workspace."""
    with Shell(tmp_path / "work space") as shell:
        yield shell


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    """A workspace whose server many tests share. Each of them uses a model name of its own."""
    with QuickShell(tmp_path_factory.mktemp("shared")) as shell:
        yield shell


@pytest.fixture
def page():
    """In headless Chromium, which reaches only loopback and files."""
    from playwright.sync_api import expect, sync_playwright

    if not (
        chromium := next(
            filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
        )
    ):
        pytest.skip("Chromium is not on the PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page(viewport={"width": 1400, "height": 1000})
        page.route(
            lambda url: not url.startswith(("http://127.0.0.1:", "file:")), lambda route: route.abort()
        )
        page.set_default_timeout(60_000)
        expect.set_options(timeout=60_000)
        yield page
