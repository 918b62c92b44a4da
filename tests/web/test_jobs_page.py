"""The Jobs screen, in Chromium."""

from urllib.parse import urlsplit

from playwright.sync_api import expect

from tests.web import scenes

KEY = "open sesame"


def test_a_job_from_submission_to_its_report_and_review(page, dataset, tmp_path):
    def serve(port, latency):
        variables = {"REGROUND_DATA_DIR": dataset.parent, "REGROUND_API_KEY": KEY, "FAKE_LATENCY": latency}
        return scenes.serving("serve", "--port", port, cwd=tmp_path, **variables)

    def submit(path):
        page.get_by_label("Dataset, within").fill(path)
        page.get_by_role("button", name="Start job").click()

    state = page.locator(".jobs .badge")
    # This server's model never answers, so the job is still there to cancel.
    with serve(0, latency=3600) as url:
        page.goto(f"{url}/#/jobs")
        page.get_by_label("API key", exact=True).fill(KEY)
        page.keyboard.press("Enter")
        expect(page.get_by_text("No jobs yet.")).to_be_visible()
        submit("missing.json")
        expect(page.locator(".jobs .error", has_text="missing.json")).to_be_visible()
        submit(dataset.name)
        page.get_by_role("button", name="Cancel").click()
        expect(state).to_have_text("cancelled")
    expect(page.get_by_text("The server does not answer.")).to_be_visible()

    with serve(urlsplit(url).port, latency=0):
        page.get_by_role("button", name="Resume").click()
        expect(state).to_have_text("done")
        expect(page.get_by_text("32 of 32 regions")).to_be_visible()

        page.get_by_role("link", name="Report").click()
        report = page.frame_locator("iframe")
        expect(report.locator("body")).to_contain_text("<b>")
        expect(report.locator("body")).not_to_have_css("max-width", "none")
        expect(report.locator("img").first).not_to_have_js_property("naturalWidth", 0)
        with page.expect_download() as download:
            page.get_by_role("button", name="Suspects").click()
        assert download.value.path().read_text().splitlines()[1].startswith("3.png,31,<b>,green")

        page.get_by_role("link", name="Review").click()
        expect(page.locator(".card img")).to_have_count(24)
        page.keyboard.press("a")
        expect(page.locator(".tally")).to_have_text("1 of 32 decided")
    assert len(list(tmp_path.glob("runs/*/reviews.jsonl"))) == 1
