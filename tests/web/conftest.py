import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.web import scenes

OFFLINE = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
OFFLINE += ["--disable-component-update", "--disable-sync"]


# Not for the whole session: while Playwright is open, its event loop keeps asynchronous tests from running.
@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("no Chromium on PATH")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=OFFLINE)


@pytest.fixture
def page(browser):
    """A test fails if the page throws, breaks its security policy, or asks anything of another host."""
    faults, context = [], browser.new_context(viewport={"width": 1280, "height": 800})
    page = context.new_page()
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
    page.on("request", lambda request: "//127.0.0.1:" in request.url or faults.append(request.url))
    yield page
    context.close()
    assert not faults


@pytest.fixture(scope="session")
def dataset(tmp_path_factory):
    return scenes.write_dataset(tmp_path_factory.mktemp("web") / "data")


@pytest.fixture(scope="session")
def finished_audit(dataset):
    scenes.reground("audit", dataset, "--out", "audit", cwd=dataset.parents[1])
    return dataset.parents[1] / "audit"


@pytest.fixture
def audit(finished_audit, tmp_path):
    """A run of the test's own."""
    return shutil.copytree(finished_audit, tmp_path / "my audit")
