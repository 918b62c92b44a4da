"""The real Label Studio, in Chromium. Install it in an environment of its own, and put `label-studio` on PATH."""

import os
import socket
import subprocess
import time
from contextlib import suppress

import httpx
import pytest
from playwright.sync_api import expect

from tests.front.swatches import CODES
from tests.integrations import guides
from tests.integrations.test_label_studio import CONFIG, box, config, names, picture
from tests.web import scenes
from tests.web.conftest import browser  # noqa: F401

pytestmark = pytest.mark.external
USER, PASSWORD = "someone@example.com", "a password for tests"
QUIET = {"COLLECT_ANALYTICS": "false", "LATEST_VERSION_CHECK": "false", "SENTRY_DSN": "", "FRONTEND_SENTRY_DSN": ""}
# As in the guide: it may call a back end on this machine, and no other private address.
LOOPBACK = dict(
    line.removeprefix("export ").split("=") for line in guides.blocks("label-studio", "sh")[1].split("\n")[:2]
)


@pytest.fixture(scope="module")
def studio_url(tmp_path_factory):
    folder = tmp_path_factory.mktemp("label-studio")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = ["label-studio", "start", "--no-browser", "--internal-host", "127.0.0.1", "--port", str(port)]
    command += ["--data-dir", folder, "--username", USER, "--password", PASSWORD]
    env = {"PATH": os.environ["PATH"], "HOME": str(folder), **LOOPBACK, **QUIET}
    with (folder / "log").open("w") as log, subprocess.Popen(command, env=env, stdout=log, stderr=log) as process:
        try:
            while process.poll() is None:
                with suppress(httpx.TransportError):
                    httpx.get(f"http://127.0.0.1:{port}/health")
                    break
                time.sleep(1)
            assert process.poll() is None, (folder / "log").read_text()
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()


@pytest.fixture(scope="module")
def page(browser, studio_url):  # noqa: F811
    page = browser.new_page(base_url=studio_url, viewport={"width": 1400, "height": 800})
    page.route(lambda url: not url.startswith(studio_url), lambda route: route.abort())
    page.goto("/user/login/")
    page.locator("#email").fill(USER)
    page.locator("#password").fill(PASSWORD)
    page.keyboard.press("Enter")
    page.wait_for_url(lambda url: "login" not in url)
    return page


def api(page, path, **body):
    response = page.request.post(f"/api/{path}", **body)
    assert response.ok, response.text()
    return response.json()


@pytest.fixture(scope="module")
def backend(page, studio_url, tmp_path_factory):
    variables = {"REGROUND_LABEL_STUDIO_URL": studio_url, "REGROUND_LABEL_STUDIO_TOKEN": api(page, "token/")["token"]}
    folder = tmp_path_factory.mktemp("reground")
    variables |= {"REGROUND_API_KEY": "key", "REGROUND_CACHE_DIR": folder / "cache"}
    with scenes.serving("serve", "--port", 0, cwd=folder, **variables) as url:
        yield f"{url}/label-studio"


def new_project(page, backend, label_config, pictures):
    """Its id, and those of its tasks."""
    project = api(page, "projects/", data={"title": "stripes", "label_config": label_config})["id"]
    for number in range(pictures):
        file = {"name": f"{number}.png", "mimeType": "image/png", "buffer": picture(number)}
        api(page, f"projects/{project}/import", multipart={"file": file})
    model = {"project": project, "title": "Reground", "url": backend, "is_interactive": True}
    api(page, "ml/", data=model | {"auth_method": "BASIC_AUTH", "basic_auth_user": "me", "basic_auth_pass": "key"})
    return project, sorted(task["id"] for task in page.request.get(f"/api/tasks/?project={project}").json()["tasks"])


def regions(page):
    return page.locator(".lsf-outliner-item__title")


def test_a_prediction_that_was_learnt_from_annotations_shows_in_the_browser(page, backend, tmp_path):
    interface = config("RectangleLabels", CODES, '<Rectangle name="box" toName="image"/>')
    project, (*done, new) = new_project(page, backend, interface, 5)
    for task in done:
        api(page, f"tasks/{task}/annotations/", data={"result": [box(place, code) for place, code in enumerate(CODES)]})
    api(page, "predictions/", data={"task": new, "model_version": "detector", "result": [box(3), box(0), box(2)]})
    page.goto(f"/projects/{project}/data?labeling=1")
    try:
        expect(regions(page)).to_have_text(["delta", "alpha", "gamma"])
    finally:
        page.screenshot(path=tmp_path / "prediction.png")


def test_a_changed_annotation_counts_and_a_region_may_stay_unnamed(page, backend):
    project, (*done, new) = new_project(page, backend, CONFIG, 13)

    def predicted():
        api(page, "predictions/", data={"task": new, "model_version": "detector", "result": [box(2), box(3)]})
        api(page, f"dm/actions?id=retrieve_tasks_predictions&project={project}", data=chosen)
        [*_, ours] = sorted(page.request.get(f"/api/predictions/?task={new}").json(), key=lambda item: item["id"])
        assert ours["model_version"] == "reground"
        page.request.delete(f"/api/predictions/{ours['id']}/")
        return names(ours)

    chosen = {"selectedItems": {"all": False, "included": [new]}}
    assert predicted() == ["blue"]
    made = [api(page, f"tasks/{task}/annotations/", data={"result": [box(2, "blue")]})["id"] for task in done]
    assert predicted()[0] == "blue"
    for id in made[:8]:
        assert page.request.patch(f"/api/annotations/{id}/", data={"result": [box(2, "blue"), box(3, "reject")]}).ok
    assert predicted() == ["blue", "reject"]


def test_a_box_that_is_drawn_gets_its_name(page, backend, tmp_path):
    project, [task] = new_project(page, backend, CONFIG, 1)
    page.goto(f"/projects/{project}/data?task={task}")
    try:
        page.wait_for_load_state("networkidle")
        page.get_by_text("Auto-Annotation").click()
        page.get_by_text("Auto-accept Suggestions").click()
        page.locator(".lsf-tool_smart").first.click()
        shown = page.locator(".konvajs-content").bounding_box()
        for (x, y), then in (((0.55, 0.3), page.mouse.down), ((0.7, 0.8), page.mouse.up)):
            page.mouse.move(shown["x"] + x * shown["width"], shown["y"] + y * shown["height"], steps=5)
            # A quicker drag counts as a click.
            page.wait_for_timeout(300)
            then()
        expect(regions(page)).to_have_text(["blue"])
    finally:
        page.screenshot(path=tmp_path / "drawn.png")
