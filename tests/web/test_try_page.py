"""The Try screen, in Chromium."""

import io
import itertools

import pytest
from PIL import ExifTags, Image
from playwright.sync_api import expect

from tests import fakes
from tests.front.swatches import write_swatches
from tests.web import scenes

GIVE_FILE = """([kind, bytes]) => {
    const data = new DataTransfer();
    data.items.add(new File([new Uint8Array(bytes)], "photo"));
    dispatchEvent(kind === "paste" ? new ClipboardEvent(kind, { clipboardData: data }) : new DragEvent(kind, { dataTransfer: data }));
}"""  # noqa: E501


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    write_swatches((folder := tmp_path_factory.mktemp("try")) / "data" / "swatches")
    with scenes.serving("serve", "--port", 0, "--data-dir", "data", cwd=folder, REGROUND_CACHE_DIR="cache") as url:
        yield url


@pytest.fixture
def page(page, url):
    page.goto(url)
    expect(page.get_by_text("Drop or paste a photo")).to_be_visible()
    return page


def sideways(format="PNG"):
    """The stripes, ten times as large, stored as a phone held upright stores them."""
    exif, file = Image.Exif(), io.BytesIO()
    exif[ExifTags.Base.Orientation] = 6
    fakes.stripes().resize((2000, 800)).rotate(90, expand=True).save(file, format, exif=exif)
    return file.getvalue()


def pick(page, content):
    page.locator("input[type=file]").set_input_files({"name": "photo", "mimeType": "image/png", "buffer": content})


def drag(page, start, end):
    """Between two fractions of the photo."""
    shown = page.locator(".stage").bounding_box()
    for (x, y), then in ((start, page.mouse.down), (end, page.mouse.up)):
        page.mouse.move(shown["x"] + x * shown["width"], shown["y"] + y * shown["height"])
        then()


def ground(page, classes):
    page.get_by_role("combobox", name="Classes").select_option("typed")
    page.get_by_label("Your classes").fill(classes)
    with page.expect_request("**/ground") as sent:
        page.get_by_role("button", name="Name regions").click()
    return sent.value.post_data_json


@pytest.mark.parametrize("format", ["JPEG", "WEBP"])
def test_boxes_are_pixels_of_the_upright_photo(page, format):
    pick(page, sideways(format))
    expect(page.get_by_text("2000 × 800 pixels")).to_be_visible()  # noqa: RUF001
    drag(page, (0.7, 0.9), (0.55, 0.1))
    drag(page, (0.3, 0.2), (0.4, 0.6))
    drag(page, (0.8, 0.5), (1.02, 1.1))
    page.get_by_label("Remove region 2").click()
    boxes = [region["box_xyxy"] for region in ground(page, "red, green, blue, yellow")["regions"]]
    assert boxes == [pytest.approx(box, abs=3) for box in ([1100, 80, 1400, 720], [1600, 400, 2000, 800])]
    expect(page.locator(".regions h3")).to_have_text(["blue", "yellow"])
    expect(page.locator(".regions .badge")).to_have_text(["verified", "verified"])


@pytest.mark.parametrize("kind", ["paste", "drop"])
def test_a_phrase_is_located_in_a_pasted_or_dropped_photo(page, kind):
    page.evaluate(GIVE_FILE, [kind, list(sideways())])
    expect(page.locator(".stage")).to_be_visible()
    page.get_by_label("Phrase").fill("the blue one")
    page.keyboard.press("Enter")
    expect(page.get_by_text("point 1250, 400 · box 1000, 0, 1500, 800")).to_be_visible()
    expect(page.locator(".stage canvas")).to_be_visible()
    stage, point = (page.locator(part).bounding_box() for part in (".stage", ".point"))
    assert (point["x"] + point["width"] / 2 - stage["x"]) / stage["width"] == pytest.approx(0.625, abs=0.01)


def test_typed_boxes_show_their_dialogue_and_markup_stays_text(page):
    pick(page, sideways())
    for corners in ("10, 10, 400, 700", "5000 0 6000 10"):
        page.get_by_label("Box corners").fill(corners)
        page.keyboard.press("Enter")
    page.get_by_label("Method").select_option("paper")
    assert ground(page, "<b>red, <b>")["method"] == "paper"
    first, second = (page.locator(".regions > li").nth(index) for index in range(2))
    expect(first.locator("h3")).to_have_text("<b>red")
    expect(first.locator(".rounds")).to_contain_text("<b>red? yes")
    expect(second).to_contain_text("outside the 2000x800 image")


def test_a_sample_brings_its_regions_and_fits_a_phone(page):
    page.set_viewport_size({"width": 360, "height": 700})
    page.get_by_role("button", name="coffee").click()
    expect(page.locator(".stage")).to_be_visible()
    page.get_by_role("button", name="Name regions").click()
    expect(page.locator(".regions h3")).to_have_count(page.locator(".tag").count())
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_bad_input_gets_its_cause(page):
    pick(page, b"no image")
    expect(page.get_by_text("not an image in a known format")).to_be_visible()
    pick(page, sideways())
    expect(page.locator(".stage")).to_be_visible()
    ground(page, "red, red")
    expect(page.get_by_text("classes are named 'red'").filter(visible=True)).to_have_count(1)


def add_boxes(page, *boxes):
    pick(page, sideways())
    for corners in boxes:
        page.get_by_label("Box corners").fill(corners)
        page.keyboard.press("Enter")


def test_the_classes_are_shown_as_understood_and_a_weak_choice_is_named(page):
    page.get_by_role("combobox", name="Classes").select_option("typed")
    page.get_by_label("Your classes").fill("cat, dog,\n# and\n<b>blanket")
    expect(page.get_by_text("3 classes: cat, dog, <b>blanket")).to_be_visible()
    page.get_by_label("Method").select_option("paper")
    expect(page.get_by_text("needs a larger model")).to_be_visible()


def test_examples_in_the_data_folder_give_the_classes(page):
    add_boxes(page, "1100, 10, 1400, 700")
    page.get_by_label("Examples to learn from").fill("swatches")
    page.keyboard.press("Enter")
    expect(page.locator(".regions h3")).to_have_text("gamma")


def test_a_corrected_request_replaces_the_one_that_runs(page):
    add_boxes(page, "10, 10, 400, 700")
    held = []
    page.route("**/ground", lambda route: held.append(route), times=1)
    with page.expect_event("requestfailed", lambda request: request.url.endswith("/ground")):
        ground(page, "dark red, green")
        ground(page, "light red, green")
    expect(page.locator(".regions h3")).to_have_text("light red")
    page.get_by_label("Your classes").fill("blue, green")
    expect(page.locator(".regions h3")).to_have_count(0)
    expect(page.locator(".tag")).to_have_text("1")


def test_what_was_rejected_or_is_absent_is_not_drawn_as_found(page):
    add_boxes(page, "10, 10, 400, 700")
    ground(page, "car, bus")
    expect(page.locator(".tag")).to_have_text("1 no match")
    expect(page.locator(".regions h3")).to_have_text("No match")
    page.get_by_label("Phrase").fill("a giraffe")
    page.keyboard.press("Enter")
    expect(page.get_by_text("not found")).to_be_visible()
    expect(page.locator(".point")).to_have_count(0)
    expect(page.locator(".stage canvas")).to_be_hidden()


def test_scrolling_during_a_drag_leaves_the_first_corner(page):
    page.set_viewport_size({"width": 600, "height": 400})
    add_boxes(page)
    expect(page.locator(".stage")).to_be_visible()
    for scroll, (x, y), then in ((0, (0.1, 0.25), page.mouse.down), (40, (0.2, 0.75), page.mouse.up)):
        page.evaluate("(y) => scrollTo(0, y)", scroll)
        assert page.evaluate("scrollY") == scroll
        shown = page.locator(".stage").bounding_box()
        page.mouse.move(shown["x"] + x * shown["width"], shown["y"] + y * shown["height"])
        then()
    assert ground(page, "red, blue")["regions"][0]["box_xyxy"] == pytest.approx([200, 200, 400, 600], abs=6)


def test_on_a_phone_the_answer_is_in_view_and_no_tag_hides_another(page):
    page.set_viewport_size({"width": 360, "height": 560})
    add_boxes(page, *(f"{1550 + 20 * step}, {10 * step}, 2000, 700" for step in range(6)))
    ground(page, "red, green, blue, yellow")
    for part in (page.locator(".regions h3").first, page.locator(".stage")):
        expect(part).to_be_in_viewport(ratio=1)
    page.locator(".regions h3").first.click(trial=True)
    tags = [tag.bounding_box() for tag in page.locator(".tag").all()]
    assert len(tags) == 6 and all(tag["x"] + tag["width"] <= 360 for tag in tags)
    for one, other in itertools.permutations(tags, 2):
        assert not all(one[at] <= other[at] < one[at] + one[size] for at, size in (("x", "width"), ("y", "height")))


def test_found_objects_replace_those_found_before(page):
    pick(page, sideways())
    expect(page.locator(".stage")).to_be_visible()
    for _ in range(2):
        with page.expect_response("**/find"):
            page.get_by_role("button", name="Find objects").click()
        expect(page.locator(".regions h3")).to_have_text(list(fakes.COLOURS))
