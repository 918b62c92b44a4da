"""The Jobs screen, in Chromium."""

import shutil
import zipfile
from urllib.parse import urlsplit

from playwright.sync_api import expect

from tests.web import scenes

KEY = "open sesame"


def test_from_an_archive_to_the_corrected_dataset(page, dataset, tmp_path):
    def serve(port, latency):
        variables = {"REGROUND_DATA_DIR": dataset.parent, "REGROUND_API_KEY": KEY, "FAKE_LATENCY": latency}
        return scenes.serving("serve", "--port", port, cwd=tmp_path, **variables)

    def press(name):
        page.get_by_role("button", name=name, exact=True).click()

    def error_beside(label):
        return page.locator(".entry", has_text=label).locator(".error")

    state = page.locator(".jobs .badge")
    # This server's model never answers, so the job is still there to cancel.
    with serve(0, latency=3600) as url:
        page.goto(f"{url}/#/jobs")
        page.get_by_label("API key", exact=True).fill(KEY)
        page.keyboard.press("Enter")
        press("Choose or upload a dataset")
        press(dataset.name)
        expect(page.locator(".preview")).to_contain_text("32 regions in 8 images, format coco")
        page.get_by_label("Method").select_option("one-shot")
        expect(error_beside("Method")).to_contain_text("An audit needs")

        press("Choose or upload a dataset")
        page.get_by_label("Archive").set_input_files(shutil.make_archive(tmp_path / "week", "zip", dataset.parent))
        expect(page.locator("dialog[open]")).to_have_count(0)
        page.get_by_label("Image folder", exact=True).fill("photos")
        expect(error_beside("Image folder")).to_have_text("There is no file or folder photos")
        page.get_by_label("Image folder", exact=True).fill("")
        page.get_by_label("Method").select_option("paper")
        page.get_by_label("Name", exact=True).fill("<i>week one")
        expect(error_beside("Image folder")).to_be_hidden()
        page.get_by_role("button", name="Start job").dblclick()
        press("Cancel")
        expect(state).to_have_text(["cancelled"])
    expect(page.get_by_text("The server does not answer.")).to_be_visible()

    with serve(urlsplit(url).port, latency=0):
        press("Resume")
        expect(state).to_have_text(["done"])
        expect(page.locator(".jobs li.panel")).to_contain_text("<i>week one")
        expect(page.locator(".jobs li.panel")).to_contain_text("Of 32 labels checked, 2 look wrong.")
        expect(page.get_by_role("button", name="Resume")).to_be_hidden()

        page.get_by_role("link", name="Review").click()
        expect(page.locator(".card img").first).to_be_visible()
        with page.expect_response("**/decisions"):
            page.keyboard.press("a")
        page.get_by_role("link", name="Jobs").click()
        page.get_by_role("link", name="Report").click()
        report = page.frame_locator("iframe")
        expect(report.locator(".opening")).to_contain_text("People have decided 1.")
        expect(report.locator("body")).not_to_have_css("max-width", "none")
        expect(report.locator("img").first).not_to_have_js_property("naturalWidth", 0)

        press("Download")
        expect(page.get_by_text("1 region will change.")).to_be_visible()
        with page.expect_download() as download:
            press("Download the dataset")
        with zipfile.ZipFile(download.value.path()) as archive:
            archive.extractall(tmp_path / "got")
    before, after = scenes.labels(dataset), scenes.labels(tmp_path / "got/i-week-one/stripes.json")
    [changed] = [id for id in before if before[id] != after[id]]
    assert changed in scenes.WRONG and after[changed] == scenes.CLASSES[changed % 10]
    assert len(list(tmp_path.glob("got/i-week-one/*.png"))) == scenes.IMAGES
    assert len((tmp_path / "got/i-week-one.changes.csv").read_text().splitlines()) == 2
