// Try: find and name the regions of one photo, or locate a phrase in it.

import { call, getBlob, getJson } from "./api.js";
import { FREE_TEXT, classChoice, methodChoice } from "./choices.js";
import { dialogue } from "./dialogue.js";
import { attempt, badge, button, errorLine, field, fill, form, h, percent, showBlob } from "./dom.js";
import { colourOf, createStage, isFound } from "./stage.js";

const NEED_A_LARGER_MODEL = ["paper", "paper-som"];
const TYPING_MS = 300;
const OPEN_DIALOGUES = 2;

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

/** One kind of request, of which only the newest counts: starting one stops the one before. */
function newest(line, control) {
  let running;
  function stop() {
    running?.abort();
    fill(line);
    if (control) control.ariaBusy = null;
  }
  async function start(work) {
    stop();
    const { signal } = (running = new AbortController());
    if (control) control.ariaBusy = "true";
    await attempt(line, () => work(signal).catch((error) => signal.aborted || Promise.reject(error)));
    if (control && !signal.aborted) control.ariaBusy = null;
  }
  return { start, stop };
}

function build(samples) {
  let photo, regions = [];
  const stage = createStage(add);
  const [classes, method] = [classChoice(FREE_TEXT), methodChoice()];
  const [photoError, classesError, groundError, locateError] = [errorLine(), errorLine(), errorLine(), errorLine()];
  const [understood, caution] = [h("p.muted.understood"), h("p.caution")];
  const [list, found, remark, size] = [h("ol.regions"), h("div.found", { role: "status" }), h("p.muted", { role: "status" }), h("span.muted")];
  const picker = h("input", { type: "file", accept: "image/*,.tif,.tiff,.heic", hidden: true, onchange: pick });
  const corners = h("input", { placeholder: "x1, y1, x2, y2", "aria-label": "Box corners", required: true });
  const phrase = h("input", { placeholder: "a silver spoon", "aria-label": "Phrase", required: true });
  const examples = h("input", { placeholder: "A dataset, a folder for each class, or a run" });
  const [groundButton, locateButton] = [h("button.primary", "Name regions"), h("button", "Locate")];
  const findButton = button("Find objects", find);
  const finding = newest(groundError, findButton);
  const [opening, reading] = [newest(photoError), newest(classesError)];
  const [grounding, locating] = [newest(groundError, groundButton), newest(locateError, locateButton)];
  const answers = h("div.answers", remark, list);
  const choose = (text) => button(text, () => picker.click());
  const frame = h("div.frame", h("div.empty", h("h1", "Drop or paste a photo"), choose("Choose a file"), h("p.muted", "or start from a sample below")));
  const tools = h("div.row.tools", { hidden: true }, choose("Another photo"), size, form(addTyped, corners, h("button", "Add box")));

  function pick() {
    if (picker.files.length) open(picker.files[0]);
    picker.value = "";
  }

  function open(file, given = []) {
    return opening.start(async (signal) => {
      const [response, image] = await Promise.all([call("web/preview", { method: "POST", body: file, signal }), dataUrl(file)]);
      const sizeWh = response.headers.get("X-Image-Size").split("x").map(Number);
      await stage.load(await response.blob(), sizeWh);
      photo = { image, sizeWh };
      regions = given.map((region) => ({ region }));
      fill(size, `${sizeWh.join(" × ")} pixels. Drag to draw a box.`);
      fill(frame, stage.element);
      tools.hidden = false;
      locating.stop();
      forgetNames();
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

  function ask(path, fields, signal) {
    if (!photo) throw new Error("Choose a photo first.");
    return getJson(path, { json: { image: photo.image, ...fields }, signal });
  }

  /** An answer never stands beside an input that it was not given for. */
  function forgetNames() {
    grounding.stop();
    finding.stop();
    for (const entry of regions) delete entry.result;
    fill(remark);
    render();
  }

  function forgetPlace() {
    locating.stop();
    render();
  }

  function changeChoices() {
    forgetNames();
    classes.list.options[0].text = examples.value.trim() ? "The examples'" : FREE_TEXT;
    const needsMore = NEED_A_LARGER_MODEL.includes(method.list.value);
    fill(caution, needsMore && "This method needs a larger model than the default SmolVLM, which names almost nothing with it.");
    fill(understood);
    reading.start(async (signal) => {
      await new Promise((resolve) => setTimeout(resolve, TYPING_MS));
      if (!classes.typed.hidden && classes.value()) fill(understood, await getJson("web/classes", { json: { classes: classes.value() }, signal }));
    });
  }

  const choices = () => ({ classes: classes.value(), examples: [examples.value.trim()].filter(Boolean), ...method.value() });

  function ground() {
    forgetNames();
    grounding.start(async (signal) => {
      if (photo && !regions.length) add({ box_xyxy: [0, 0, ...photo.sizeWh] });
      const [asked, started] = [[...regions], performance.now()];
      const answer = await ask("ground", { regions: asked.map(({ region }) => region), ...choices() }, signal);
      asked.forEach((entry, index) => (entry.result = answer.regions[index]));
      showAnswer(answer, started);
    });
  }

  /** What is found takes the place of what was found before. Boxes that a person drew stay. */
  function find() {
    regions = regions.filter((entry) => !entry.isFound);
    forgetNames();
    finding.start(async (signal) => {
      const started = performance.now();
      const answer = await ask("find", { boxes_only: true, ...choices() }, signal);
      regions.push(...answer.regions.map((result) => ({ region: { box_xyxy: result.box_xyxy }, result, isFound: true })));
      showAnswer(answer, started);
    });
  }

  function showAnswer(answer, started) {
    const seconds = `Answered in ${((performance.now() - started) / 1000).toFixed(1)} s.`;
    const rough = !answer.calibrated && " No threshold was made for these classes with this model and method, so “verified” is a rough guide.";
    fill(remark, seconds, answer.regions.length ? rough : " Nothing was found. A few labelled photos, as examples, teach what to look for.");
    render();
    answers.scrollIntoView({ block: "nearest" });
  }

  function locate() {
    forgetPlace();
    locating.start(async (signal) => {
      render(await ask("locate", { phrase: phrase.value }, signal));
      found.scrollIntoView({ block: "nearest" });
    });
  }

  function verdict({ status, label, confidence }, place) {
    if (status === "no_match") return [h("h3", { title: place }, "No match"), h("span.muted", "nearest: ", h("bdi", label))];
    return [h("h3", { title: place }, label ?? "No name"), badge(status), label && h("span.muted", percent(confidence))];
  }

  function entry({ region, result }, index) {
    const remove = () => {
      regions.splice(index, 1);
      render();
      groundButton.focus({ preventScroll: true });
    };
    const place = region.box_xyxy?.join(", ") ?? "polygon";
    const number = h("span.number", { style: { background: colourOf(index) } }, index + 1);
    const cross = button("×", remove, { class: "quiet last", "aria-label": `Remove region ${index + 1}` });
    const open = regions.length <= OPEN_DIALOGUES || Boolean(result?.error);
    return h(
      "li.panel",
      h("div.row", number, result ? verdict(result, place) : h("span.muted", place), cross),
      result && h("details", { open }, h("summary", "How it was answered"), dialogue(result)),
    );
  }

  function whereabouts(location) {
    const chance = `${percent(location.present)} present`;
    if (!isFound(location)) return [badge("no_match", "not found"), h("span.muted", chance)];
    const where = `point ${location.point_xy.map(Math.round).join(", ")} · box ${location.box_xyxy.join(", ")}`;
    return [badge("verified", chance), h("span.muted", where), button("Hide", () => render(), { class: "quiet last" })];
  }

  function render(location) {
    stage.show(regions, location && isFound(location) && location);
    fill(list, regions.map(entry));
    fill(found, location && h("div.row", whereabouts(location)));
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

  const naming = form(
    ground,
    h("div.fields", field("Classes", classes.list), field("Method", method.list), groundButton, findButton),
    classes.typed,
    field("Examples to learn from, in the server's data folder (optional)", examples),
  );
  // The choices show and hide their parts on "change", which comes after "input".
  for (const choice of [classes.list, method.list]) choice.addEventListener("change", changeChoices);
  classes.typed.addEventListener("input", changeChoices);
  examples.addEventListener("input", changeChoices);
  phrase.addEventListener("input", forgetPlace);

  const element = h(
    "div.try",
    h("section", frame, tools, photoError, h("div.row.samples", samples.map(sample)), picker),
    h(
      "section",
      h("div.panel.naming", h("h2", "Name regions"), naming, understood, classesError, caution, groundError),
      answers,
      h("div.panel", h("h2", "Locate a phrase"), form(locate, h("div.fields", phrase, locateButton)), locateError, found),
    ),
  );
  return { element, open };
}
