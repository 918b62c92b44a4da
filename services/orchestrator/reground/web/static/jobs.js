// Jobs: follow, cancel or resume those that the server has, and read a job's report.

import { call, getBlob, getJson } from "./api.js";
import { attempt, badge, button, count, errorLine, fill, h, saveBlob } from "./dom.js";
import { exportDialog } from "./export.js";
import { caveatList, inPageWords } from "./fields.js";
import { newJobForm } from "./newjob.js";

const POLL_MS = 1500;
const RESUMING = { unfinished: "Resume", changed: "Resume with the changes", retry: "Retry the failed regions" };
const CHANGED = "The dataset has changed since this job ran. Resuming computes only what is new.";
const NO_JOBS = "No jobs yet. Choose or upload a dataset to start one.";

function duration(seconds) {
  if (seconds < 60) return `${Math.ceil(seconds)} s`;
  const minutes = Math.round(seconds / 60);
  return minutes < 60 ? `${minutes} min` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

const joined = (...parts) => parts.filter(Boolean).join(" · ");

function choices({ kind, dataset, method, classes, examples, limit }) {
  const own = kind !== "label" ? "the dataset's classes" : examples.length ? "the examples' classes" : "free text";
  return joined(`${kind} ${dataset}`, method && `method ${method}`, classes ?? own, examples.length && `examples: ${examples.join(", ")}`, limit && `first ${count(limit, "image")}`);
}

/** A row is updated in place, so that a refresh takes neither the focus nor a click away. */
function jobRow(first, refresh) {
  const { id, name, kind, created } = first;
  const [state, bar, words, finding] = [h("span"), h("progress", { "aria-label": "Progress" }), h("span.muted"), h("p.strong")];
  const [notes, cause, problem] = [h("div"), h("p.error"), errorLine()];
  const act = (verb) => attempt(problem, () => call(`jobs/${id}/${verb}`, { method: "POST" }).then(refresh));
  const [cancel, resume] = [button("Cancel", () => act("cancel")), button("Resume", () => act("resume"))];
  const [report, review] = [h("a.button", { href: `#/jobs/${id}` }, "Report"), h("a.button.primary", { href: `#/review/${id}` }, "Review")];
  const download = button("Download", () => exportDialog(`web/runs/${id}`, name));
  const when = new Date(created).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
  const title = h("div.row", h("h3", name), state, h("span.muted.last", `${when} · ${id}`));
  const buttons = h("div.row.last", cancel, resume, report, download, review);
  let shown;
  return {
    element: h("li.panel", title, h("p.muted", choices(first)), bar, finding, cause, notes, h("div.row", words, buttons), problem),
    update(job) {
      if (shown === (shown = JSON.stringify(job))) return;
      const active = ["queued", "running"].includes(job.state);
      fill(state, badge(job.state));
      Object.assign(bar, { max: job.total || 1, value: job.done, hidden: job.state === "done" });
      fill(words, joined(
        `${count(job.done)} of ${count(job.total, "region")}`,
        job.failed && `${count(job.failed)} failed`,
        job.stage,
        active && job.eta_seconds != null && `about ${duration(job.eta_seconds)} left`,
        job.waiting && `paused: ${job.waiting}`,
      ));
      fill(finding, job.finding);
      fill(cause, inPageWords(job.error));
      fill(notes, caveatList([...job.caveats, ...(job.resume === "changed" ? [CHANGED] : [])]));
      fill(resume, RESUMING[job.resume]);
      notes.hidden = !notes.textContent;
      cancel.hidden = !active;
      resume.hidden = !job.resume;
      report.hidden = !job.done;
      review.hidden = download.hidden = job.done === job.failed || kind === "evaluate";
    },
  };
}

export function jobsScreen(signal) {
  const rows = new Map();
  const [list, none, problem] = [h("ol.stack"), h("div.empty.muted", { hidden: true }, NO_JOBS), errorLine()];

  async function load() {
    const jobs = await getJson("jobs", { signal });
    jobs.forEach((job, index) => {
      if (!rows.has(job.id)) rows.set(job.id, jobRow(job, refresh));
      const row = rows.get(job.id);
      row.update(job);
      if (list.children[index] !== row.element) list.insertBefore(row.element, list.children[index]);
    });
    while (list.children.length > jobs.length) list.lastChild.remove();
    none.hidden = jobs.length > 0;
    fill(problem);
  }

  const refresh = () => load().catch((error) => fill(problem, error.message));

  async function poll() {
    if (!document.hidden) await refresh();
    if (!signal.aborted) setTimeout(poll, POLL_MS);
  }

  poll();
  return h("div.jobs", h("section.stack", problem, list, none), newJobForm(refresh, signal));
}

export function reportScreen(id, signal) {
  const frame = h("iframe", { src: "static/report.html", sandbox: "allow-same-origin", title: "Report", hidden: true });
  const loaded = new Promise((resolve) => (frame.onload = resolve));
  const [problem, waiting, downloads] = [errorLine(), h("p.muted", "Making the report…"), h("div.row.last")];
  const save = (text, name, get) => button(text, () => attempt(problem, async () => saveBlob(await get(), name)));

  attempt(problem, async () => {
    const [job, page] = await Promise.all([getJson(`jobs/${id}`, { signal }), getBlob(`web/runs/${id}/report`, { signal }), loaded]);
    // The one place where markup is parsed: the server has escaped it, and the frame can neither run nor load anything.
    frame.contentDocument.documentElement.innerHTML = await page.text();
    frame.hidden = false;
    fill(
      downloads,
      save("Save the report", "report.html", () => page),
      save("Results", "results.jsonl", () => getBlob(`jobs/${id}/results`)),
      job.kind === "audit" && job.state === "done" && save("Suspects", "suspects.csv", () => getBlob(`jobs/${id}/suspects`)),
      job.summary?.duplicates !== undefined && save("Missing objects", "missing.csv", () => getBlob(`jobs/${id}/missing`)),
      job.kind !== "evaluate" && job.done > job.failed && [
        button("Download", () => exportDialog(`web/runs/${id}`, job.name)),
        h("a.button.primary", { href: `#/review/${id}` }, "Review"),
      ],
    );
  }).then(() => waiting.remove());
  return h("div.stack.report", h("div.row", h("a", { href: "#/jobs" }, "← Jobs"), waiting, downloads), problem, frame);
}
