// The corrected dataset as a download: what it will hold, and the choices that are the user's.

import { call, getBlob, getJson } from "./api.js";
import { attempt, button, count, errorLine, field, fill, h, saveBlob, select } from "./dom.js";
import { caveatList, checkbox, inPageWords, openDialog, tick } from "./fields.js";

const FORMATS = { "": "The dataset's own", coco: "COCO", yolo: "YOLO", "label-studio": "Label Studio" };
const UNNAMED = {
  "skip-images": "Leave out their images, so that nothing wrong is trained",
  drop: "Leave out the regions, which then train as background",
  class: "Keep them, as a class of their own",
};

function account({ regions, proved, unverified, changed, waiting }) {
  const parts = [
    [regions.person, "decided by people"],
    [proved, "named by the model at a proved precision"],
    [(regions.model ?? 0) - proved - unverified, "named by the model and verified"],
    [unverified, "named by the model and not checked"],
    [regions.given, "as the dataset gave them"],
    [regions.removed, "removed as not an object"],
  ];
  const origins = parts.filter(([number]) => number > 0).map(([number, text]) => `${count(number)} ${text}`);
  return [
    h("p.strong", changed ? `${count(changed, "region")} will change.` : "No label will change yet: only decisions and checked answers are written."),
    origins.length > 0 && h("p", `Regions: ${origins.join(", ")}.`),
    waiting > 0 && h("p", `Not written: ${count(waiting, "suggestion")} whose precision review has not proved.`),
  ];
}

function changeList({ first_changes: changes, changed }) {
  const cells = (tag, texts) => h("tr", texts.map((text) => h(tag, String(text))));
  const before = (row) => (row.change === "added" ? "no box" : (row.before ?? "no label"));
  const after = (row) => (row.change === "moved" ? "box moved" : (row.after ?? "removed"));
  const rows = changes.map((row) => cells("td", [row.image, row.region_id, before(row), after(row), row.by]));
  const title = changes.length < changed ? `The first ${changes.length} changes` : "The changes";
  return h("details", h("summary", title), h("div.changes", h("table", cells("th", ["Image", "Region", "Before", "After", "By"]), rows)));
}

/** `base` is the run's address, as `jobs/ID`. */
export function exportPanel(base, name = "corrected") {
  const [format, withImages, attributes, replace, unproved] = [select(FORMATS), checkbox(true), checkbox(), checkbox(), checkbox()];
  const [facts, legend, problem, saved] = [h("div.stack", h("p.muted", "Counting…")), h("legend.strong"), errorLine(), h("div", { role: "status" })];
  const fates = Object.keys(UNNAMED).map((value) => h("input", { type: "radio", name: "unnamed", value }));
  const unnamed = h("fieldset", { hidden: true }, legend, fates.map((input) => tick(UNNAMED[input.value], input)));
  const [replaceText, unprovedText] = [h("span"), h("span")];
  const [replacing, trusting] = [tick(replaceText, replace), tick(unprovedText, unproved)];
  const annotating = tick("Add the doubt and the suggestion to undecided regions", attributes);
  const file = name.replace(/[^\p{L}\p{N}]+/gu, "-").replace(/^-|-$/g, "").slice(0, 40) || "corrected";
  let planning;

  const query = (options) => new URLSearchParams(Object.entries({ format: format.value, replace: replace.checked, uncalibrated: unproved.checked, ...options }).filter(([, value]) => value));
  const inWords = (work) => () => work().catch((error) => Promise.reject(Object.assign(error, error.name === "AbortError" ? {} : { message: inPageWords(error.message) })));

  async function plan() {
    planning?.abort();
    const told = await getJson(`${base}/export/plan?${query()}`, { signal: (planning = new AbortController()).signal });
    fill(format.options[0], `${FORMATS[""]} (${told.own_format})`);
    format.options[0].disabled = told.needs_format;
    if (told.needs_format && !format.value) return (format.value = "coco"), plan();
    const unfinished = told.unanswered > 0 && `The run is not finished: no answer yet for ${count(told.unanswered, "region")}.`;
    fill(facts, account(told), told.changed > 0 && changeList(told), caveatList([unfinished, ...told.problems.slice(0, 5)].filter(Boolean)));
    fill(legend, `Still unnamed: ${count(told.unnamed, "region")}`);
    fill(replaceText, `Let the model's answers replace given labels${told.protected ? ` (${count(told.protected)} differ)` : ""}`);
    fill(unprovedText, `Write the confident suggestions all the same${told.withheld ? ` (${count(told.withheld)})` : ""}`);
    unnamed.hidden = !told.unnamed;
    replacing.hidden = !told.protected && !replace.checked;
    trusting.hidden = !told.withheld && !unproved.checked;
    annotating.hidden = !/^(coco|label-studio)/.test(format.value || told.own_format);
    download.disabled = false;
  }

  async function save() {
    const fate = unnamed.hidden ? undefined : fates.find((input) => input.checked)?.value;
    if (!unnamed.hidden && !fate) throw new Error("Choose what becomes of the regions that are still unnamed.");
    fill(saved);
    const options = { name: file, unnamed: fate, attributes: attributes.checked && !annotating.hidden, with_images: !withImages.checked && "none" };
    const response = await call(`${base}/export?${query(options)}`);
    saveBlob(await response.blob(), `${file}.zip`);
    const notes = JSON.parse(response.headers.get("Reground-Notes") ?? "[]");
    fill(saved, h("p.muted", `${file}.zip holds the dataset, and the list of changes as ${file}.changes.csv.`), caveatList(notes));
  }

  const download = button("Download the dataset", () => attempt(problem, inWords(save), download), { class: "primary", disabled: true });
  const lines = button("Results as JSON lines", () => attempt(problem, async () => saveBlob(await getBlob(`${base}/results`), "results.jsonl"), lines));
  const replan = () => attempt(problem, inWords(plan));
  for (const control of [format, replace, unproved]) control.addEventListener("change", replan);
  unnamed.addEventListener("change", () => fill(problem));
  replacing.hidden = trusting.hidden = true;
  replan();
  return h("div.stack.export", facts, field("Format", format), trusting, replacing, unnamed, tick("Include the images, ready for training", withImages), annotating, h("div.row", download, lines), problem, saved);
}

export const exportDialog = (base, name) => openDialog("export-dialog", `Download “${name}”`, exportPanel(base, name));
