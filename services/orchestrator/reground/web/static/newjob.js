// The form for a new job. It shows what the job would work on, or why it cannot, before it is started.

import { getJson } from "./api.js";
import { FREE_TEXT, classChoice, methodChoice } from "./choices.js";
import { choosePath } from "./datasets.js";
import { button, count, errorLine, fill, form, h, select } from "./dom.js";
import { caveatList, entry, showRefusal } from "./fields.js";

const TYPING_MS = 500;
const KINDS = {
  audit: "Audit: find wrong labels",
  "audit missing": "Audit: wrong labels, missing objects and bad boxes",
  label: "Label: name every region",
  "label find": "Label: find and name the objects of bare photos",
  evaluate: "Evaluate: measure accuracy",
  "evaluate find": "Evaluate: measure finding",
};
const SHOWN_CLASSES = 12;

const tally = (counts) => Object.entries(counts).map(([name, number]) => `${name} (${count(number)})`);
const classCount = (number) => `${count(number)} ${number === 1 ? "class" : "classes"}`;
// `randomUUID` is closed to pages that come over plain HTTP from another computer.
const newKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

function facts(seen) {
  if (!seen.format) return h("p.muted", "Its counts, classes and problems will show here.");
  const [classes, splits] = [tally(seen.classes), tally(seen.splits)];
  const rest = seen.class_count - SHOWN_CLASSES;
  return [
    h("p.strong", `${count(seen.regions, "region")} in ${count(seen.images, "image")}, format ${seen.format}`),
    splits.length > 0 && h("p", `Images by split: ${splits.join(", ")}`),
    h("p", classes.length ? `${classCount(seen.class_count)}: ${classes.slice(0, SHOWN_CLASSES).join(", ")}${rest > 0 ? ` and ${count(rest)} more` : ""}` : seen.regions ? "The regions have no labels." : "The regions will be found first."),
    caveatList(seen.caveats),
    seen.problem_count > 1 && h("details", h("summary", `The first ${seen.problems.length} problems`), h("ul", seen.problems.map((line) => h("li", line)))),
    !seen.problem_count && h("p.muted", "No problems were found in its records."),
  ];
}

export function newJobForm(onSubmitted, signal) {
  const [classes, method, kind, split] = [classChoice(""), methodChoice(), select(KINDS), select({ "": "All" })];
  const dataset = h("input", { required: true, placeholder: "A folder, or an annotation file" });
  const images = h("input", { placeholder: "Found if left empty" });
  const examples = h("textarea", { rows: 1, placeholder: "None" });
  const limit = h("input", { type: "number", min: 1, placeholder: "All" });
  const precision = h("input", { type: "number", min: 1, max: 99.9, step: "any", value: 95, required: true });
  const name = h("input", { maxlength: 200, placeholder: "After the dataset" });
  const [start, problem, started] = [h("button.primary", "Start job"), errorLine(), h("p.muted", { role: "status" })];
  const [preview, understood] = [h("div.preview", { "aria-live": "polite" }), h("p.hint.muted")];
  let [looking, timer, lookedAt, sent] = [];

  const lines = (text) => text.split("\n").map((line) => line.trim()).filter(Boolean);
  const browse = (what, options, use) =>
    button("Choose…", () => choosePath({ title: `Choose ${what}`, ...options() }, (path) => (use(path), look())), { "aria-label": `Choose ${what}` });
  const useDataset = (path) => ([dataset.value, images.value, split.value] = [path, "", ""]);
  const addExamples = (path) => (examples.value = [...new Set([...lines(examples.value), path])].join("\n"));
  const entries = {
    kind: entry("Kind", kind),
    dataset: entry("Dataset, within the data folder or uploaded", dataset, { beside: browse("or upload a dataset", () => ({}), useDataset) }),
    images: entry("Image folder", images, {
      beside: browse("the image folder", () => ({ files: false, start: dataset.value.match(/^upload:[^/]+/)?.[0] }), (path) => (images.value = path)),
    }),
    classes: entry("Classes", classes.list, { below: [classes.typed, understood] }),
    examples: entry("Examples", examples, { beside: browse("or upload examples", () => ({}), addExamples), hint: "A labelled dataset, or a folder for each class. Start with five of each." }),
    method: entry("Method", method.list),
    split: entry("Split", split),
    limit: entry("First images", limit),
    precision: entry("Precision to prove, in %", precision),
    name: entry("Name", name),
  };

  // A choice is a kind of job, and perhaps an option that it switches on.
  const chosen = () => kind.value.split(" ");

  function arrange() {
    entries.examples.element.hidden = chosen()[0] === "audit";
    entries.precision.element.hidden = precision.disabled = chosen()[0] !== "label";
    entries.split.element.hidden = split.options.length < 3 && !split.value;
    examples.rows = Math.max(lines(examples.value).length, 1);
    fill(classes.list.options[0], chosen()[0] !== "label" ? "The dataset's own" : lines(examples.value).length ? "The examples' own" : FREE_TEXT);
  }

  const request = () => ({
    kind: chosen()[0],
    ...(chosen()[1] && { [chosen()[1]]: true }),
    dataset: dataset.value.trim(),
    images: images.value.trim() || undefined,
    classes: classes.value(),
    examples: chosen()[0] === "audit" ? undefined : lines(examples.value),
    split: split.value || undefined,
    limit: limit.value ? limit.valueAsNumber : undefined,
    ...method.value(),
  });

  function show(seen) {
    fill(preview, facts(seen));
    fill(understood, seen.run_classes);
    // With one split chosen, the others are not read.
    if (!split.value) fill(split, ["", ...Object.keys(seen.splits ?? {})].map((value) => h("option", { value }, value || "All")));
    arrange();
    showRefusal(entries, problem, seen.refusal);
  }

  async function look() {
    clearTimeout(timer);
    arrange();
    const json = request();
    if (JSON.stringify(json) === lookedAt) return;
    lookedAt = JSON.stringify(json);
    looking?.abort();
    const own = (looking = new AbortController());
    fill(started);
    preview.ariaBusy = "true";
    if (json.dataset && !preview.querySelector(".strong")) fill(preview, h("p.muted", "Reading the dataset…"));
    const failed = (error) => ((lookedAt = own.signal.aborted ? lookedAt : undefined), { refusal: error.message });
    const seen = json.dataset ? await getJson("jobs/preview", { json, signal: AbortSignal.any([signal, own.signal]) }).catch(failed) : {};
    if (own.signal.aborted) return;
    preview.ariaBusy = null;
    show(seen);
  }

  async function submit() {
    if (start.ariaBusy) return;
    const json = { ...request(), name: name.value, precision: precision.disabled ? undefined : precision.valueAsNumber / 100 };
    // The same form has the same key, so a second click, or a retry after a lost reply, gives the first job.
    if (sent?.body !== JSON.stringify(json)) sent = { body: JSON.stringify(json), key: newKey() };
    start.ariaBusy = "true";
    try {
      const job = await getJson("jobs", { json, headers: { "Idempotency-Key": sent.key } });
      showRefusal(entries, problem);
      fill(started, `“${job.name}” is in the list. To start another, change a field.`);
      onSubmitted();
    } catch (error) {
      showRefusal(entries, problem, error.message).scrollIntoView({ block: "nearest" });
    } finally {
      start.ariaBusy = null;
    }
  }

  const [first, last] = [["kind", "dataset"], ["images", "classes", "examples"]].map((names) => names.map((own) => entries[own].element));
  const pair = h("div.pair", ["method", "split", "limit", "precision"].map((own) => entries[own].element));
  const element = form(submit, first, preview, last, pair, entries.name.element, start, problem, started);
  element.addEventListener("change", look);
  element.addEventListener("input", ({ target }) => {
    if (target === dataset) split.value = "";
    clearTimeout(timer);
    timer = setTimeout(look, TYPING_MS);
  });
  show({});
  return h("div.panel", h("h2", "New job"), element);
}
