// How the review stands: progress, saving, conflicts and whatever else the user should know.

import { place, said } from "./cards.js";
import { button, count, fill, h } from "./dom.js";

const FLAGS = { found: "found region", loose: "loose fit", duplicate: "duplicate" };
const sentence = (text) => text[0].toUpperCase() + text.slice(1).replace(/[.]?$/, ".");

/** Fill it only when its content changes, so that a button does not vanish under a click, nor a screen reader repeat. */
export function fillIfChanged(element, state, content) {
  const text = JSON.stringify(state ?? null);
  if (element.shown !== text) fill(element, content()).shown = text;
  return element;
}

export function createNotices(session, pictures, { lookAgain, exportNow, filterBy }) {
  const { outbox } = session;
  const [bar, tally, saved] = [h("progress", { "aria-label": "Reviewed" }), h("span.tally"), h("span.saved.muted")];
  const company = h("span.company.muted", { title: "They are reviewing too, and get other regions" });
  const [outage, held] = [h("div.banner.row", { role: "alert" }), h("div.conflicts.stack", { role: "alert" })];
  const [proof, notes] = [h("div.proof.row", { role: "status" }), h("div.notes.stack")];
  const [problemCount, problemList] = [h("summary"), h("ul.stack")];
  const problems = h("details.problems", { hidden: true }, problemCount, problemList);

  function outageText() {
    const [error, unsaved] = [outbox.error ?? session.error, outbox.unsaved(outbox.waiting())];
    if (!error) return null;
    const keeping = outbox.storageFull ? "Keep this tab open: the browser's storage is full." : "This browser keeps trying, also after a reload.";
    return unsaved ? `${count(unsaved, "decision")} not saved. ${sentence(error.message)} ${keeping}` : `${sentence(error.message)} This page keeps trying.`;
  }

  function heldRow(act) {
    const { standing, decisions } = act;
    const settle = (how) => () => (outbox[how](act), lookAgain());
    if (!standing) {
      const text = `${count(outbox.unsaved([act]), "decision")} refused. ${sentence(act.refusal)}`;
      return h("div.banner.row", h("span", text), button("Try again", settle("insist")), button("Discard", settle("discard")));
    }
    const [mine, other] = [decisions[0], standing.author === act.author ? "Another window of yours" : standing.author || "Somebody"];
    return h(
      "div.banner.row",
      pictures.view(mine.region),
      h("span", h("strong", h("bdi", other), " decided this region meanwhile. Yours is not saved."), h("br"), place(mine.region)),
      button(["Keep theirs: ", h("bdi", said(standing))], settle("discard")),
      button(["Use mine: ", h("bdi", said(mine))], settle("insist")),
    );
  }

  function showProof(figures) {
    proof.dataset.state = figures?.state === "proved" ? "done" : "";
    fillIfChanged(proof, figures, () => figures && [
      h("span", figures.text),
      figures.state === "checking" && h("progress", { "aria-label": "The random check", max: figures.checked + figures.needed, value: figures.checked }),
      figures.exportable > 0 && button("Export them…", exportNow, { class: "quiet" }),
    ]);
  }

  function show() {
    const [text, { standing }] = [outageText(), session];
    fill(saved, outbox.held().length || (outbox.error && outbox.unsaved()) ? "Not saved" : outbox.unsaved() ? "Saving…" : "Saved");
    fillIfChanged(outage, text, () => text && [h("span", text), button("Try now", () => (outbox.flush(), lookAgain()))]);
    fillIfChanged(held, outbox.held(), () => outbox.held().map(heldRow));
    if (!standing) return;
    const { total, decided, skipped, unanswered, others, warning, trouble, problem_count, flagged } = standing;
    Object.assign(bar, { max: total || 1, value: decided });
    fill(tally, `${count(decided)} of ${count(total)} decided`, skipped > 0 && `, ${count(skipped)} skipped`);
    fill(company, others.length > 0 && ["with ", h("bdi", others.join(", "))]);
    showProof(standing.proof);
    fillIfChanged(notes, [warning, trouble, unanswered, flagged], () => [
      [warning, trouble].map((line) => line && h("p.warning", sentence(line))),
      unanswered > 0 && h("p.muted", `No answer yet for ${count(unanswered, "region")}. They appear here as the run reaches them; if it has ended, run its command again.`),
      Object.values(flagged).some(Boolean) && h("p.flags", "To look at: ", Object.entries(FLAGS).map(([name, noun]) => flagged[name] > 0 && button(count(flagged[name], noun), () => filterBy(name), { class: "quiet" }))),
    ]);
    problems.hidden = !problem_count;
    fill(problemCount, `${count(problem_count, "problem")} with the dataset or with earlier decisions`);
    const more = problem_count - standing.problems.length;
    fillIfChanged(problemList, [standing.problems, more], () => [standing.problems.map((line) => h("li", line)), more > 0 && h("li.muted", `And ${count(more)} more, which the export lists.`)]);
  }

  session.on("status", show);
  show();
  return { progress: [bar, h("div.row", tally, company, saved)], alerts: h("div.alerts", outage, held), lines: [proof, notes, problems] };
}
