"""`reground review`, in Chromium."""

import json
import shlex
from urllib.parse import urlsplit

from playwright.sync_api import expect

from reground.runs import Run
from tests.web import scenes

KEY = "correct horse"


def review(run, port=0, **variables):
    return scenes.serving("review", run, "--no-open", "--port", port, cwd=run.parent, **variables)


def stored(run):
    return {line["region_id"]: line["review"]["label"] for line in Run.open(run).lines() if "review" in line}


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def on(page, region_id):
    expect(page.locator("aside").get_by_text(f"{region_id // 10}.png · region {region_id}", exact=True)).to_be_visible()


def test_review_undo_and_export_behind_a_key(page, audit, dataset):
    urls = []
    page.on("request", lambda request: urls.append(request.url))
    with review(audit, REGROUND_API_KEY=KEY) as url:
        page.goto(url)
        page.get_by_label("API key", exact=True).fill("wrong")
        press(page, "Enter")
        expect(page.get_by_text("That key is wrong.")).to_be_visible()
        page.get_by_label("API key", exact=True).fill(KEY)
        press(page, "Enter")

        expect(page.locator(".card img")).to_have_count(24)
        on(page, 31)
        expect(page.locator(".card").first.locator("dd")).to_have_text(["<b>", "green"])
        press(page, "a", "a", "u")
        on(page, 52)
        second = page.locator("[aria-keyshortcuts='2'] bdi").inner_text()
        press(page, "2", "c")
        page.keyboard.type("<\n")
        on(page, 1)
        press(page, "k", "s", "a", "Control+z")
        stamps = ["accepted: green", f"changed: {second}", "changed: <b>", "kept: green", "skipped"]
        expect(page.locator(".card .stamp")).to_have_text(stamps)
        expect(page.locator(".saved")).to_have_text("Saved")
        assert stored(audit) == {31: "green", 52: second, 0: "<b>", 1: "green", 2: None}
        assert not page.locator("main b").count()

        page.reload()
        on(page, 3)
        expect(page.locator(".tally")).to_have_text("4 of 32 decided, 1 skipped")
        page.get_by_label("Show").select_option("decided")
        expect(page.locator(".card .stamp")).to_have_text(stamps[:4])
        page.get_by_role("button", name="Export").click()
        command = shlex.split(page.locator("dialog pre").inner_text())
        with page.expect_download() as download:
            page.get_by_role("button", name="Download").click()
        lines = [json.loads(line) for line in download.value.path().read_text().splitlines()]
        assert len(lines) == scenes.REGIONS

    assert not [url for url in urls if "horse" in url]
    scenes.reground(*command[1:], cwd=audit.parent)
    assert scenes.labels(audit.parent / "reviewed.json") == scenes.labels(dataset) | {31: "green", 0: "<b>", 52: second}


def test_pages_turn_until_the_review_is_done(page, audit):
    with review(audit) as url:
        page.goto(url)
        on(page, 31)
        page.get_by_role("button", name="Any class").click()
        page.keyboard.type("<B>\n")
        expect(page.locator(".card")).to_have_count(1)
        page.locator(".toolbar").get_by_role("button", name="<b>").click()
        expect(page.locator(".card")).to_have_count(24)

        press(page, "c")
        page.keyboard.type("purple\n")
        expect(page.get_by_text("No class matches.")).to_be_visible()
        press(page, "ArrowDown", "Enter")
        on(page, 52)
        press(page, *"a" * 23)
        expect(page.locator(".card")).to_have_count(8)
        press(page, "u")
        expect(page.locator(".card .stamp")).to_have_count(23)
        press(page, "a")
        expect(page.locator(".card")).to_have_count(8)
        page.set_viewport_size({"width": 360, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        press(page, *"a" * 8)
        expect(page.get_by_role("heading", name="Review done")).to_be_visible()
        expect(page.locator(".sheet pre")).to_contain_text("reground export")
    decided = stored(audit)
    assert (len(decided), decided[31], decided[52]) == (scenes.REGIONS, "purple", "blue")


def test_the_next_page_is_fetched_ahead_and_no_picture_twice(page, audit):
    asked = []
    page.on("request", lambda request: "/pictures/" in request.url and asked.append(request.url))
    with review(audit) as url:
        with page.expect_response("**/pictures/7000003"):
            page.goto(url)
        press(page, "n")
        expect(page.locator(".card img")).to_have_count(8)
    assert len(asked) == len(set(asked)) == scenes.REGIONS


def test_a_failed_save_is_shown_and_outlasts_the_tab_and_the_server(page, audit):
    with review(audit) as url:
        page.goto(url)
        on(page, 31)
    press(page, "a", "k")
    expect(page.locator(".banner")).to_contain_text("2 decisions not saved")
    assert stored(audit) == {}
    later = page.context.new_page()
    page.close()
    with review(audit, urlsplit(url).port):
        later.goto(url)
        expect(later.locator(".tally")).to_have_text("2 of 32 decided")
    assert stored(audit) == {31: "green", 52: "red"}
