// Review: one page of regions at a time, most doubtful first. A decided region stays in place until the page turns.

import { getJson } from "./api.js";
import { cardContent, detail, keyed, outcome } from "./cards.js";
import { attempt, button, count, errorLine, field, fill, h, loadingLine, select } from "./dom.js";
import { exportHelp } from "./export.js";
import { createOutbox } from "./outbox.js";
import { createPicker } from "./picker.js";
import { createPictures } from "./pictures.js";

const PAGE = 24;
const SHOW = { open: "To review", skipped: "Skipped", decided: "Decided", all: "All" };
const ANSWERS = { any: "Any", differs: "Differs from given", verified: "Verified", unsure: "Unsure", no_match: "No match", failed: "Failed" };

export async function reviewScreen(id, signal) {
  const base = `web/runs/${id}`;
  const run = await getJson(base, { signal });
  const [pictures, picker] = [createPictures(base, signal), createPicker(run.classes)];
  const outbox = createOutbox(base, run.key, signal, showSaving);
  const history = [];
  let page = { regions: [] }, cards = [], current = 0, whole = false, category = null, loading = null;

  const problem = errorLine();
  const [sheet, side] = [h("div.sheet", { role: "listbox", "aria-label": "Regions" }, loadingLine()), h("aside.panel", { "aria-label": "The chosen region", hidden: true })];
  const [bar, tally, saved, range] = [h("progress", { "aria-label": "Reviewed" }), h("span.tally"), h("span.saved.muted"), h("span.muted")];
  const [banner, last] = [h("div.banner.row", { role: "alert", hidden: true }), h("span.muted.recent", { role: "status" })];
  const [show, answer] = [SHOW, ANSWERS].map((options) => select(options, { onchange: () => load({}, { focus: !keyboard }) }));
  const byClass = button("Any class", filterByClass);
  const [back, forward] = [keyed("P", "Previous", () => press("p")), keyed("N", "Next", () => press("n"))];
  const undoButton = keyed("U", "Undo", undo, { disabled: true });
  const help = () => exportHelp(base, run, outbox.flush);
  const exporting = h("dialog", { "aria-label": "Export" }, h("div.stack", h("div.row", h("h2", "Export"), button("Close", () => exporting.close(), { class: "quiet last" })), help()));
  // Arrow keys step through a closed list and change it each time, so the focus must stay there.
  let keyboard = false;
  addEventListener("pointerdown", () => (keyboard = false), { signal });

  function showCounts({ total, decided, skipped }) {
    Object.assign(bar, { max: total || 1, value: decided });
    fill(tally, `${count(decided)} of ${count(total)} decided`, skipped > 0 && `, ${count(skipped)} skipped`);
  }

  function showSaving({ unsaved, error, counts }) {
    if (counts) showCounts(counts);
    fill(saved, unsaved ? (error ? "Not saved" : "Saving…") : "Saved");
    banner.hidden = !error;
    if (!error) return;
    const discard = () => {
      outbox.discard();
      location.reload();
    };
    const text = `${count(unsaved, "decision")} not saved. ${error.message.replace(/\.?$/, ".")} This browser keeps trying, also after a reload.`;
    fill(banner, h("span", text), button("Try now", outbox.flush, { class: "last" }), error.status === 422 && button("Discard the refused one", discard));
  }

  /** `cursor` is `{after}` or `{before}` a region's id, or empty for the first page. */
  function load(cursor, { focus = true } = {}) {
    const ticket = (loading = {});
    return attempt(problem, async () => {
      try {
        await outbox.flush();
        const query = { show: show.value, answer: answer.value, limit: PAGE, ...cursor, ...(category !== null && { category }) };
        const fresh = await getJson(`${base}/regions?${new URLSearchParams(query)}`, { signal });
        if (loading !== ticket) return;
        if (!fresh.regions.length && Object.keys(cursor).length) return load({});
        for (const region of fresh.regions) if (outbox.waiting.has(region.id)) region.decision = outbox.waiting.get(region.id).decision;
        showCounts(fresh.counts);
        showPage(fresh, 0, focus);
      } finally {
        if (loading === ticket) loading = null;
      }
    });
  }

  function showPage(shown, index, focus = true) {
    page = shown;
    const { regions, following, offset, matching } = page;
    pictures.keep(regions, following);
    const card = (region, at) => h("div.card", { role: "option", tabindex: -1, "aria-selected": "false", onclick: () => choose(at) }, cardContent(region, pictures.view(region)));
    cards = regions.map(card);
    fill(sheet, cards, !cards.length && nothingLeft());
    sheet.role = cards.length ? "listbox" : null;
    fill(range, cards.length > 0 && `${count(offset + 1)}–${count(offset + cards.length)} of ${count(matching)}`);
    [back.disabled, forward.disabled, side.hidden] = [!offset, !following.length, !cards.length];
    if (cards.length) choose(index, focus);
  }

  function nothingLeft() {
    const { total, decided, skipped } = page.counts;
    if (!total || decided + skipped < total || show.value !== "open") {
      return h("div.empty", h("h2", total ? "No region matches these filters" : "This run has no results yet"), button("Look again", () => load({})));
    }
    return h("div.empty", h("h1", page.finished ? "Review done" : "Reviewed so far; the run has not finished"), !page.finished && button("Look again", () => load({})), help());
  }

  function choose(index, focus = true) {
    current = Math.min(Math.max(index, 0), cards.length - 1);
    cards.forEach((card, at) => Object.assign(card, { ariaSelected: at === current, tabIndex: at === current ? 0 : -1 }));
    const region = page.regions[current];
    fill(side, detail(region, pictures.view(region, { whole, first: true }), whole, press));
    if (!focus) return;
    cards[current].focus({ preventScroll: true });
    // On a narrow window the large view lies above the sheet, and it is what must stay in sight.
    (getComputedStyle(side).position === "sticky" ? cards[current] : side).scrollIntoView({ block: "nearest" });
  }

  function record(decision) {
    const [region, card] = [page.regions[current], cards[current]];
    region.decision = decision;
    fill(card, cardContent(region, card.firstChild));
    fill(last, `${region.image}, region ${region.region_id}: ${decision ? outcome(decision) : "undone"}`);
    undoButton.disabled = !history.length;
    outbox.put(region.id, decision);
  }

  function decide(action, choice) {
    if (!choice) return;
    history.push({ page, index: current, before: page.regions[current].decision });
    record({ action, category: choice.category, label: choice.label });
    if (current + 1 < cards.length) choose(current + 1);
    else if (page.following.length || show.value === "open") load({ after: page.regions[current].id });
    else choose(current);
  }

  function undo() {
    const step = history.pop();
    if (!step) return;
    loading = null;
    if (step.page !== page) showPage(step.page, step.index);
    current = step.index;
    record(step.before);
    choose(current);
  }

  async function filterByClass() {
    const choice = category === null ? await picker.pick("Show regions given or suggested as") : null;
    category = choice?.category ?? null;
    fill(byClass, choice ? [h("bdi", choice.label), " ×"] : "Any class");
    load({});
  }

  function commands(region) {
    const columns = getComputedStyle(sheet).gridTemplateColumns.split(" ").length;
    const moves = { arrowleft: -1, arrowright: 1, arrowup: -columns, arrowdown: columns };
    return {
      a: () => decide("accept", region.suggested),
      k: () => decide("keep", region.given),
      s: () => decide("skip", {}),
      c: async () => decide("change", await picker.pick("Change the label to", true)),
      w() {
        whole = !whole;
        choose(current);
      },
      n: () => forward.disabled || load({ after: page.regions.at(-1).id }),
      p: () => back.disabled || load({ before: page.regions[0].id }),
      ...Object.fromEntries(Object.entries(moves).map(([key, step]) => [key, () => choose(current + step)])),
      ...Object.fromEntries(region.alternatives.map((choice, index) => [index + 1, () => decide("change", choice)])),
    };
  }

  /** Whether the key means something. While a page loads it does nothing, so nobody decides on what they have not seen. */
  function press(key) {
    const command = key === "u" ? undo : cards.length > 0 && commands(page.regions[current])[key];
    if (command && (!loading || key === "u")) command();
    return Boolean(command);
  }

  function onKey(event) {
    keyboard = true;
    if (document.querySelector("dialog[open]") || event.target.matches("select") || event.altKey) return;
    // On a keyboard without Latin letters, a key goes by its place.
    const key = (/^[ -~]/.test(event.key) ? event.key : event.code.replace(/^(Key|Digit)/, "")).toLowerCase();
    const chord = event.ctrlKey || event.metaKey;
    if (chord ? key !== "z" || event.shiftKey : event.repeat && !key.startsWith("arrow")) return;
    if (press(chord ? "u" : key)) event.preventDefault();
  }

  addEventListener("keydown", onKey, { signal });
  load({});
  return h(
    "div.review",
    h(
      "div.toolbar",
      h("div.title", h("h1", run.title), bar, h("div.row", tally, saved)),
      h("div.fields", field("Show", show), field("Answer", answer), run.classes && byClass),
      h("div.row.last", undoButton, button("Export…", () => exporting.showModal())),
    ),
    banner,
    problem,
    h("div.desk", h("div.stack", sheet, h("div.row.pager", back, forward, range, last)), side),
    picker.element,
    exporting,
  );
}
