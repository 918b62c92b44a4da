"""`reground review`, in Chromium."""

import re
from urllib.parse import urlsplit

from playwright.sync_api import expect

from benchmarks.large_run import write_run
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


def chosen(page):
    return int(page.locator("aside").get_by_text(re.compile(r" · region \d+$")).inner_text().split()[-1])


def saved(page):
    expect(page.locator(".saved")).to_have_text("Saved")


def test_every_key_and_the_export_behind_an_api_key(page, audit):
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
        page.get_by_label("Your name").fill("Ann Lee")
        press(page, "Enter")

        first = chosen(page)
        page.get_by_role("button", name="Accept").dblclick()
        assert {first, chosen(page)} == scenes.WRONG.keys()
        expected, stamps = {first: scenes.CLASSES[first % 10]}, [f"accepted: {scenes.CLASSES[first % 10]}"]
        press(page, "a", "u")
        for keys, label, stamp in [
            ("c<\n", "<b>", "changed: <b>"),
            (["c", *"teapot", "\n", "ArrowDown", "\n"], "teapot", "changed: teapot"),
            ("ctea\n", "teapot", "changed: teapot"),
            ("x", None, "not an object"),
            ("s", None, "skipped"),
        ]:
            expected[chosen(page)], stamps = label, [*stamps, stamp]
            press(page, *keys)
        press(page, "k", "Control+z")
        expect(page.locator(".card .stamp")).to_have_text([re.compile(stamp.split()[-1]) for stamp in stamps])
        saved(page)
        assert stored(audit) == expected
        assert {line["review"]["author"] for line in Run.open(audit).lines() if "review" in line} == {"Ann Lee"}
        assert not page.locator("main b").count()

        page.reload()
        expect(page.locator(".tally")).to_have_text("5 of 32 decided, 1 skipped")
        press(page, "u")
        expect(page.locator(".tally")).to_have_text("5 of 32 decided")
        page.get_by_label("Show").select_option("decided")
        expect(page.locator(".card .stamp")).to_have_count(5)
        page.get_by_role("button", name="Export").first.click()
        with page.expect_download() as download:
            page.get_by_role("button", name="Download").first.click()
        assert download.value.suggested_filename.endswith(".zip")
    assert not [url for url in urls if "horse" in url]


def test_an_outage_loses_nothing_and_overwrites_nothing(page, audit):
    with review(audit) as url:
        page.goto(url)
        expect(page.locator(".card")).to_have_count(24)
        first = chosen(page)
    # More keys than there are regions, and then a name whose letters are commands.
    press(page, *"k" * 34, "c", *"ask", "ArrowDown", "Enter")
    expect(page.locator(".banner")).to_contain_text("32 decisions not saved")
    page.get_by_role("button", name="Export").first.click()
    expect(page.get_by_role("dialog")).to_contain_text("32 decisions in this browser are not saved")
    Run.open(audit).decide(f"{first // 10}.png", first, "yellow", author="bob")
    later = page.context.new_page()
    page.close()
    with review(audit, urlsplit(url).port):
        later.goto(url)
        expect(later.get_by_role("heading", name="Review done")).to_be_visible()
        expect(later.locator(".banner:visible")).to_contain_text("bob decided this region meanwhile")
        assert stored(audit)[first] == "yellow"
        later.get_by_role("button", name="Use mine").click()
        saved(later)
    given = {id: scenes.CLASSES[id % 10] for id in stored(audit)} | scenes.WRONG
    assert (stored(audit), len(given)) == (given, scenes.REGIONS)


def test_a_hung_server_is_noticed_and_the_page_recovers(page, audit):
    page.clock.install()
    page.route("**/pictures/*", lambda route: route.abort())
    with review(audit) as url:
        page.goto(url)
        expect(page.locator(".card .picture p")).to_have_count(24)
        hung = []
        page.route("**/decisions", lambda route: hung.append(route), times=1)
        with page.expect_request("**/decisions"):
            press(page, "a")
        page.clock.run_for(5000)
        expect(page.locator(".banner")).to_contain_text("1 decision not saved. The server does not answer.")
        hung[0].continue_()
        saved(page)
        page.unroute("**/pictures/*")
        page.clock.run_for(3000)
        expect(page.locator(".card img")).to_have_count(24)
        expect(page.locator(".banner")).to_be_hidden()


def test_boxes_are_adjusted_drawn_and_removed(page, audit):
    def drag(*corners):
        photo = page.locator(".canvas img").bounding_box()
        x1, y1, x2, y2 = (photo["xy"[at % 2]] + value * photo["width"] / 200 for at, value in enumerate(corners))
        page.mouse.move(x1, y1), page.mouse.down(), page.mouse.move(x2, y2), page.mouse.up()

    with review(audit) as url:
        page.goto(url)
        first = chosen(page)
        left = 50 * (first % 10)
        press(page, "e")
        expect(page.locator(".canvas .chosen")).to_be_visible()
        drag(left + 25, 79.5, left + 25, 59.5)
        drag(160, 10, 190, 40)
        page.keyboard.type("yellow\n")
        drag(10, 10, 10, 10)
        press(page, "x")
        drag(10, 10, 20, 20)
        press(page, *"red", "Enter", "u", "e")
        expect(page.locator("aside")).to_contain_text("The box has been moved")
        saved(page)
    state = Run.open(audit).state
    assert list(state.reviews.moves.values()) == [(left, 0, left + 50, 60)]
    assert [(box.box_xyxy, box.decision.label) for box in state.reviews.drawn] == [((160, 10, 190, 40), "yellow")]
    assert stored(audit) == {first // 10 * 10: None}


def test_a_sheet_accepts_all_but_the_odd_ones(page, tmp_path):
    run = write_run(tmp_path, regions=200, classes=2, crowded=0)
    warned = {"warning": "the models cannot see these classes"}
    page.route("**/regions", lambda route: route.fulfill(json=route.fetch().json() | warned), times=1)
    with review(run) as url:
        page.goto(url)
        expect(page.locator(".warning")).to_have_text("The models cannot see these classes.")
        expect(page.locator(".proof")).not_to_be_empty()
        press(page, "b")
        expect(page.get_by_role("button", name="Accept 40")).to_be_enabled()
        name = page.locator(".sheet h2 bdi").inner_text()
        ids = [int(tile.get_attribute("title").split()[-1]) for tile in page.locator(".tile").all()]
        page.locator(".tile").nth(3).click()
        press(page, "ArrowRight", "Space", "a")
        expect(page.locator(".tally")).to_have_text("38 of 200 decided")
        assert stored(run) == dict.fromkeys(ids[:3] + ids[5:], name)
        press(page, "u")
        expect(page.locator(".tally")).to_have_text("0 of 200 decided")
        press(page, "b")
        assert chosen(page) == ids[3]
        page.set_viewport_size({"width": 360, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") == 360
