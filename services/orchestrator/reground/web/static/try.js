// Try: name the regions of one photo, or locate a phrase in it.

import { call, getBlob, getJson } from "./api.js";
import { FREE_TEXT, classChoice, methodChoice } from "./choices.js";
import { dialogue } from "./dialogue.js";
import { attempt, badge, button, errorLine, field, fill, form, h, percent, showBlob } from "./dom.js";
import { colourOf, createStage } from "./stage.js";

let screen;

/** It is built once, so the photo and its answers outlast a look at Jobs. */
export async function tryScreen(signal) {
  screen ??= build(await getJson("web/samples", { signal }));
  const take = (event, files) => {
    if (!files?.length) return;
    event.preventDefault();
    screen.open(files[0]);
  };
  addEventListener("paste", (event) => take(event, event.clipboardData.files), { signal });
  addEventListener("drop", (event) => take(event, event.dataTransfer.files), { signal });
  addEventListener("dragover", (event) => event.preventDefault(), { signal });
  return screen.element;
}

const dataUrl = (blob) =>
  new Promise((resolve, reject) => {
    const reader = Object.assign(new FileReader(), { onload: () => resolve(reader.result), onerror: () => reject(reader.error) });
    reader.readAsDataURL(blob.slice());
  });

function build(samples) {
  let photo, regions = [], location = null, working = new AbortController();
  const stage = createStage(add);
  const [classes, method] = [classChoice(FREE_TEXT), methodChoice()];
  const [photoError, groundError, locateError] = [errorLine(), errorLine(), errorLine()];
  const [list, found, remark, size] = [h("ol.regions"), h("div", { role: "status" }), h("p.muted", { role: "status" }), h("span.muted")];
  const picker = h("input", { type: "file", accept: "image/*,.tif,.tiff", hidden: true, onchange: pick });
  const corners = h("input", { placeholder: "x1, y1, x2, y2", "aria-label": "Box corners", required: true });
  const phrase = h("input", { placeholder: "a silver spoon", "aria-label": "Phrase", required: true });
  const [groundButton, locateButton] = [h("button.primary", "Name regions"), h("button", "Locate")];
  const choose = (text) => button(text, () => picker.click());
  const frame = h("div.frame", h("div.empty", h("h1", "Drop or paste a photo"), choose("Choose a file"), h("p.muted", "or start from a sample below")));
  const tools = h("div.row.tools", { hidden: true }, choose("Another photo"), size, form(addTyped, corners, h("button", "Add box")));

  function pick() {
    if (picker.files.length) open(picker.files[0]);
    picker.value = "";
  }

  function open(file, given = []) {
    working.abort();
    const { signal } = (working = new AbortController());
    return attempt(photoError, async () => {
      const [response, image] = await Promise.all([call("web/preview", { method: "POST", body: file, signal }), dataUrl(file)]);
      const sizeWh = response.headers.get("X-Image-Size").split("x").map(Number);
      await stage.load(await response.blob(), sizeWh);
      photo = { image, sizeWh };
      regions = given.map((region) => ({ region }));
      fill(size, `${sizeWh.join(" × ")} pixels. Drag to draw a box.`);
      fill(frame, stage.element);
      for (const line of [remark, groundError, locateError]) fill(line);
      tools.hidden = false;
      render();
    });
  }

  function add(region) {
    regions.push({ region });
    render();
  }

  function addTyped() {
    const box = corners.value.split(/[\s,]+/).filter(Boolean).map(Number);
    const good = box.length === 4 && box.every(Number.isFinite);
    fill(photoError, !good && "A box is four numbers: left, top, right, bottom.");
    if (!good) return;
    corners.value = "";
    add({ box_xyxy: box });
  }

  function ask(path, fields) {
    if (!photo) throw new Error("Choose a photo first.");
    return getJson(path, { json: { image: photo.image, ...fields }, signal: working.signal });
  }

  async function ground() {
    if (photo && !regions.length) add({ box_xyxy: [0, 0, ...photo.sizeWh] });
    const [asked, started] = [[...regions], performance.now()];
    const answer = await ask("ground", { regions: asked.map(({ region }) => region), classes: classes.value(), ...method.value() });
    asked.forEach((entry, index) => (entry.result = answer.regions[index]));
    const seconds = `Answered in ${((performance.now() - started) / 1000).toFixed(1)} s.`;
    fill(remark, seconds, !answer.calibrated && " This model and method have no threshold of their own, so “verified” is a rough guide.");
    render();
  }

  const locate = async () => render(await ask("locate", { phrase: phrase.value }));

  function entry({ region, result }, index) {
    const remove = () => {
      regions.splice(index, 1);
      render();
      groundButton.focus({ preventScroll: true });
    };
    const place = region.box_xyxy?.join(", ") ?? "polygon";
    const title = result
      ? [h("h3", { title: place }, result.label ?? "No name"), badge(result.status), result.label && h("span.muted", percent(result.confidence))]
      : h("span.muted", place);
    const number = h("span.number", { style: { background: colourOf(index) } }, index + 1);
    const cross = button("×", remove, { class: "quiet last", "aria-label": `Remove region ${index + 1}` });
    return h("li.panel", h("div.row", number, title, cross), result && dialogue(result));
  }

  function render(located = null) {
    location = located;
    stage.show(regions, location);
    fill(list, regions.map(entry));
    const where = () => `point ${location.point_xy.map(Math.round).join(", ")} · box ${location.box_xyxy.join(", ")}`;
    const hide = button("Hide", () => render(), { class: "quiet last" });
    const chance = () => badge(location.present >= 0.5 ? "verified" : "unsure", `${percent(location.present)} present`);
    fill(found, location && h("div.row", chance(), h("span.muted", where()), hide));
  }

  function sample({ name, regions: given, classes: suggested }) {
    const image = h("img", { alt: "" });
    const file = getBlob(`web/samples/${name}`);
    attempt(photoError, async () => showBlob(image, await file));
    const use = async () => {
      classes.suggest(suggested);
      open(await file, given);
    };
    return button([image, name], use, { class: "sample" });
  }

  const element = h(
    "div.try",
    h("section", frame, tools, photoError, h("div.row.samples", samples.map(sample)), picker),
    h(
      "section",
      h("div.panel", h("h2", "Name regions"), form(
        () => attempt(groundError, ground, groundButton),
        h("div.fields", field("Classes", classes.list), field("Method", method.list), groundButton),
        classes.typed,
      ), groundError, remark),
      list,
      h("div.panel", h("h2", "Locate a phrase"), form(
        () => attempt(locateError, locate, locateButton),
        h("div.fields", phrase, locateButton),
      ), locateError, found),
    ),
  );
  return { element, open };
}
