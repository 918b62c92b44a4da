// Jobs: submit one, and follow, cancel or resume those that the server has.

import { call, getBlob, getJson } from "./api.js";
import { FREE_TEXT, classChoice, methodChoice } from "./choices.js";
import { attempt, badge, button, count, errorLine, field, fill, form, h, saveBlob, select } from "./dom.js";

const POLL_MS = 1500;
const OWN_CLASSES = "The dataset's own";
const KINDS = { audit: "Audit: find wrong labels", label: "Label: name every region", evaluate: "Evaluate: measure accuracy" };

function duration(seconds) {
  if (seconds < 60) return `${Math.ceil(seconds)} s`;
  const minutes = Math.round(seconds / 60);
  return minutes < 60 ? `${minutes} min` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

function submission(onSubmitted) {
  const [classes, method] = [classChoice(OWN_CLASSES), methodChoice()];
  const kind = select(KINDS, { onchange: () => fill(classes.list.options[0], kind.value === "label" ? FREE_TEXT : OWN_CLASSES) });
  const dataset = h("input", { required: true, placeholder: "street/instances.json" });
  const images = h("input", { placeholder: "Found if left empty" });
  const limit = h("input", { type: "number", min: 1, placeholder: "All" });
  const [start, problem] = [h("button.primary", "Start job"), errorLine()];

  async function submit() {
    const paths = { dataset: dataset.value.trim(), images: images.value.trim() || undefined };
    await call("jobs", { json: { kind: kind.value, ...paths, classes: classes.value(), limit: limit.valueAsNumber || undefined, ...method.value() } });
    await onSubmitted();
  }

  return h("div.panel", h("h2", "New job"), form(
    () => attempt(problem, submit, start),
    field("Kind", kind),
    field("Dataset, within the server's data folder", dataset),
    field("Image folder", images),
    field("Classes", classes.list),
    classes.typed,
    h("div.fields", field("Method", method.list), field("First images", limit)),
    start,
  ), problem);
}

/** A row is updated in place, so that a refresh takes neither the focus nor a click away. */
function jobRow({ id, kind, dataset, created }, act) {
  const [state, bar, words, cause] = [h("span"), h("progress", { "aria-label": "Progress" }), h("span.muted"), h("p.error")];
  const [cancel, resume] = [button("Cancel", () => act(id, "cancel")), button("Resume", () => act(id, "resume"))];
  const [report, review] = [h("a.button", { href: `#/jobs/${id}` }, "Report"), h("a.button.primary", { href: `#/review/${id}` }, "Review")];
  const when = new Date(created).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
  const title = h("div.row", h("h3", kind), h("span", dataset), state, h("span.muted.last", `${when} · ${id}`));
  return {
    element: h("li.panel", title, bar, h("div.row", words, h("div.row.last", cancel, resume, report, review)), cause),
    update(job) {
      const active = ["queued", "running"].includes(job.state);
      fill(state, badge(job.state));
      Object.assign(bar, { max: job.total || 1, value: job.done });
      fill(words, [
        `${count(job.done)} of ${count(job.total, "region")}`,
        job.failed && `${count(job.failed)} failed`,
        active && job.eta_seconds != null && `about ${duration(job.eta_seconds)} left`,
        job.waiting && `paused: ${job.waiting}`,
      ].filter(Boolean).join(" · "));
      fill(cause, job.error);
      cancel.hidden = !active;
      resume.hidden = active || (job.state === "done" && !job.failed);
      report.hidden = !job.done;
      review.hidden = !job.done || kind === "evaluate";
    },
  };
}

export function jobsScreen(signal) {
  const rows = new Map();
  const [list, none] = [h("ol.stack"), h("div.empty.muted", { hidden: true }, "No jobs yet.")];
  const [listError, actError] = [errorLine(), errorLine()];

  const act = (id, verb) => attempt(actError, () => call(`jobs/${id}/${verb}`, { method: "POST" }).then(refresh));

  async function refresh() {
    const jobs = await getJson("jobs", { signal });
    jobs.forEach((job, index) => {
      if (!rows.has(job.id)) rows.set(job.id, jobRow(job, act));
      const row = rows.get(job.id);
      row.update(job);
      if (list.children[index] !== row.element) list.insertBefore(row.element, list.children[index]);
    });
    while (list.children.length > jobs.length) list.lastChild.remove();
    none.hidden = jobs.length > 0;
    fill(listError);
  }

  async function poll() {
    if (!document.hidden) await refresh().catch((error) => fill(listError, error.message));
    if (!signal.aborted) setTimeout(poll, POLL_MS);
  }

  poll();
  return h("div.jobs", h("section.stack", listError, actError, list, none), submission(refresh));
}

export function reportScreen(id, signal) {
  const frame = h("iframe", { src: "static/report.html", sandbox: "allow-same-origin", title: "Report", hidden: true });
  const loaded = new Promise((resolve) => (frame.onload = resolve));
  const [problem, waiting, downloads] = [errorLine(), h("p.muted", "Making the report…"), h("div.row.last")];
  const download = (text, name, get) => button(text, () => attempt(problem, async () => saveBlob(await get(), name)));

  attempt(problem, async () => {
    const [job, page] = await Promise.all([getJson(`jobs/${id}`, { signal }), getBlob(`web/runs/${id}/report`, { signal }), loaded]);
    // The one place where markup is parsed: the server has escaped it, and the frame can neither run nor load anything.
    frame.contentDocument.documentElement.innerHTML = await page.text();
    frame.hidden = false;
    fill(
      downloads,
      download("Save the report", "report.html", () => page),
      download("Results", "results.jsonl", () => getBlob(`jobs/${id}/results`)),
      job.kind === "audit" && job.state === "done" && download("Suspects", "suspects.csv", () => getBlob(`jobs/${id}/suspects`)),
      job.kind !== "evaluate" && h("a.button.primary", { href: `#/review/${id}` }, "Review"),
    );
  }).then(() => waiting.remove());
  return h("div.stack.report", h("div.row", h("a", { href: "#/jobs" }, "← Jobs"), waiting, downloads), problem, frame);
}
