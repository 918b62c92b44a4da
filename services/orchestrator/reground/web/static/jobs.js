// Jobs: submit one, and follow, cancel or resume those that the server has.

import { call, getJson } from "./api.js";
import { classChoice, methodChoice } from "./choices.js";
import { attempt, badge, button, count, errorLine, field, fill, form, h, percent, select } from "./dom.js";

const POLL_MS = 1500;
const KINDS = { audit: "Audit: find wrong labels", label: "Label: name every region", evaluate: "Evaluate: measure accuracy" };

function duration(seconds) {
  if (seconds < 60) return `${Math.ceil(seconds)} s`;
  const minutes = Math.round(seconds / 60);
  return minutes < 60 ? `${minutes} min` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

function submission(onSubmitted) {
  const [kind, classes, method] = [select(KINDS), classChoice("The dataset's own"), methodChoice()];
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
function jobRow({ id, kind, dataset }, act) {
  const [state, bar, words, cause] = [h("span"), h("progress", { "aria-label": "Progress" }), h("span.muted"), h("p.error")];
  const [cancel, resume] = [button("Cancel", () => act(id, "cancel")), button("Resume", () => act(id, "resume"))];
  const [report, review] = [h("a.button", { href: `#/jobs/${id}` }, "Report"), h("a.button.primary", { href: `#/review/${id}` }, "Review")];
  const title = h("div.row", h("h3", kind), h("span", dataset), state, h("span.muted.last", id));
  return {
    element: h("li.panel", title, bar, h("div.row", words, h("div.row.last", cancel, resume, report, review)), cause),
    update(job) {
      const active = ["queued", "running"].includes(job.state);
      fill(state, badge(job.state));
      Object.assign(bar, { max: job.total || 1, value: job.done });
      fill(words, [
        job.total == null ? "Not started" : `${count(job.done)} of ${count(job.total, "region")}`,
        job.failed && `${count(job.failed)} failed`,
        active && job.eta_seconds != null && `about ${duration(job.eta_seconds)} left`,
        kind === "evaluate" && job.summary?.accuracy != null && `accuracy ${percent(job.summary.accuracy)}`,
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

export const reportScreen = () => h("p");
