// The review screen: a page of cards with the chosen region large beside it, or else a sheet of one class.

import { cardText, detail, keyed, named, outcome, place } from "./cards.js";
import { button, count, field, fill, h, loadingLine, select } from "./dom.js";
import { createEditor } from "./editor.js";
import { exportPanel } from "./export.js";
import { createNotices, fillIfChanged } from "./notices.js";
import { createPicker } from "./picker.js";
import { createPictures, pathOf } from "./pictures.js";
import { PAGE, createQueue } from "./queue.js";
import { openSession } from "./session.js";
import { arrows, createSheet } from "./sheet.js";

const SHOW = { open: "To review", skipped: "Skipped", decided: "Decided", all: "All" };
const ANSWERS = { any: "Any", differs: "Differs from given", verified: "Verified", unsure: "Unsure", no_match: "No match", failed: "Failed" };
const FLAGS = { found: "Found", loose: "Loose box", duplicate: "Duplicate" };
const POLL_MS = 3000;
// A key that comes sooner after a region appeared by itself was not meant for it.
const NOTICE_MS = 300;

export async function reviewScreen(id, signal) {
  const session = await openSession(id, signal);
  const { outbox } = session;
  const [pictures, picker] = [createPictures(session.base, signal), createPicker(session)];
  const sheet = createSheet(session, pictures, picker, closeSheet);
  const notices = createNotices(session, pictures, { lookAgain, exportNow, filterBy });
  const editor = createEditor(session, picker, { regionOf, onClose: () => (showCards(true), render(true), queue.refresh()) });
  const cards = new WeakMap();
  let queue, category = null, whole = false, appeared = -Infinity, keyboard = false, wasWaiting = false;

  const [grid, side] = [h("div.cards", { "aria-label": "Regions" }), h("aside.panel", { "aria-label": "The chosen region" })];
  const [range, last] = [h("span.muted"), h("span.muted.recent", { role: "status" })];
  const [show, answer] = [SHOW, { ...ANSWERS, ...FLAGS }].map((options) => select(options, { onchange: restart }));
  const byClass = button("Any class", filterByClass);
  const author = h("input", { value: session.author, maxlength: 80, size: 8, onchange: rename, onkeydown: ({ key }) => key === "Enter" && author.blur() });
  const [back, forward] = [keyed("P", "Previous", () => press("p")), keyed("N", "Next", () => press("n"))];
  const [undoButton, sheetButton] = [keyed("U", "Undo", undo), keyed("B", "Sheet", () => press("b"), { title: "Accept many regions of one class at once" })];
  const filters = h("div.fields", field("Show", show), field("Answer", answer), byClass);
  const singly = h("div.singly", h("div.stack", grid, h("div.row.pager", back, forward, range, last)), side);
  const [unsaved, exported] = [h("p.error", { role: "alert" }), h("div")];
  const exporting = h("dialog.export-dialog", { "aria-label": "Export" }, h("div.stack", h("div.row", h("h2", "Export"), button("Close", () => exporting.close(), { class: "quiet last" })), unsaved, exported));

  function restart() {
    const own = (queue = createQueue(session, { show: show.value, answer: answer.value, category }, (arrived) => {
      if (queue !== own) return;
      if (arrived && wasWaiting) appeared = performance.now();
      // Arrow keys step through a closed list and change it each time, so the focus must stay there.
      render(arrived && !(keyboard && document.activeElement.matches("select, input")));
    }));
    wasWaiting = false;
    render();
    queue.refresh();
  }

  function lookAgain() {
    pictures.retry();
    (sheet.isOpen ? sheet : queue).refresh();
    if (editor.isOpen) editor.refresh();
  }

  function regionOf(id) {
    return queue.regions.find((region) => region.id === id);
  }

  function showCards(shown) {
    singly.hidden = filters.hidden = sheetButton.hidden = !shown;
  }

  function filterBy(flag) {
    if (singly.hidden) press("escape");
    [show.value, answer.value] = ["open", flag];
    restart();
  }

  function card(region) {
    if (cards.get(region)?.path !== pathOf(region)) {
      const [text, onclick] = [h("div"), () => choose(queue.regions.indexOf(region))];
      cards.set(region, { text, path: pathOf(region), element: h("div.card", { role: "option", onclick }, pictures.view(region), text) });
    }
    const { element, text } = cards.get(region);
    fillIfChanged(text, [region, session.author], () => cardText(region, session.author));
    return Object.assign(element, { ariaSelected: region === queue.chosen, tabIndex: region === queue.chosen ? 0 : -1 });
  }

  function render(focus = false) {
    const { regions, start, current, chosen, reply } = queue;
    if (singly.hidden) return;
    pictures.prefer([...regions.slice(current, start + 2 * PAGE), ...regions.slice(start, current)]);
    const page = regions.slice(start, start + PAGE).map(card);
    // Cards that keep their place stay in the document, and so keep the focus.
    for (const child of [...grid.children]) if (!page.includes(child)) child.remove();
    page.forEach((element, at) => grid.children[at] === element || grid.insertBefore(element, grid.children[at] ?? null));
    grid.role = page.length ? "listbox" : null;
    fill(range, page.length > 0 && `${count(start + 1)}–${count(start + page.length)} of ${count(regions.length + (reply?.more ?? 0))}`);
    [back.disabled, forward.disabled] = [!start, regions.length <= start + PAGE];
    if (chosen) fillIfChanged(side, [chosen, whole, session.author], () => detail(chosen, session.author, pictures.view(chosen, { whole, first: true }), whole, press));
    else fillIfChanged(side, ending(), () => ending(true));
    wasWaiting = !chosen && Boolean(reply);
    if (!focus || !chosen || document.querySelector("dialog[open]")) return;
    card(chosen).focus({ preventScroll: true });
    // On a narrow window the large view lies above the cards, and it is what must stay in sight.
    (getComputedStyle(side).position === "sticky" ? card(chosen) : side).scrollIntoView({ block: "nearest" });
  }

  /** Why no region is chosen: as a heading, or in full with what to do next. */
  function ending(inFull) {
    const { reply, regions } = queue;
    if (!reply || reply.more) return inFull ? loadingLine() : "";
    const passed = show.value === "open" ? regions.filter(({ decision, gone }) => !decision && !gone).length : 0;
    const isFiltered = show.value !== "open" || answer.value !== "any" || category;
    const heading =
      passed ? `You passed over ${count(passed, "region")}`
      : reply.with_others ? `The last ${count(reply.with_others, "region")} went to others`
      : isFiltered ? `No ${regions.length ? "other " : ""}region matches these filters`
      : reply.unanswered ? "Reviewed so far; the run has not finished"
      : "Review done";
    const next = passed ? button("Go back to them", restart) : !isFiltered && button("Export…", exportNow, { class: "primary" });
    return inFull ? h("div.empty", h("h2", heading), h("div.row", next, keyed("E", "Edit boxes", () => press("e")))) : heading;
  }

  function choose(index) {
    const { start } = queue;
    queue.choose(Math.min(index, queue.regions.length - 1));
    render(true);
    if (queue.start !== start) queue.refresh();
  }

  function decide(action, choice) {
    const region = queue.chosen;
    if (!region || (!choice && action !== "skip" && action !== "remove")) return;
    // A skip displaces no decision.
    if (action !== "skip" || !region.decision) {
      session.decide([region], choice && choice.name === region.suggested?.name ? "accept" : action, choice);
      fill(last, `${place(region)}: ${outcome(region)}`);
    }
    queue.advance();
    render(true);
  }

  /** It opens even with no region to name, so that the letters of a name are never taken for commands. */
  async function change() {
    const choice = await picker.pick("Change the label to", true);
    if (choice && !queue.chosen) fill(last, "No region was chosen, so nothing was changed.");
    decide("change", choice);
  }

  async function undo() {
    if (editor.isOpen) await editor.finish();
    const act = session.undo();
    if (!act) return;
    const { before: regions, inPlace } = act;
    fill(last, regions.length === 1 ? `${place(regions[0])}: undone` : "Undone");
    if (inPlace) {
      for (const region of regions) Object.assign(regionOf(region.id) ?? {}, region);
      return render();
    }
    if (sheet.isOpen && regions.length > 1) return sheet.restore(regions);
    if (singly.hidden) press("escape");
    queue.restore(regions);
    render(true);
  }

  function closeSheet(odd) {
    showCards(true);
    restart();
    if (odd.length) queue.restore(odd);
    render(true);
  }

  async function filterByClass() {
    category = category ? null : await picker.pick("Show the regions of one class");
    fill(byClass, category ? [named(category), " ×"] : "Any class");
    restart();
  }

  function rename() {
    author.value = session.rename(author.value.trim() || session.author);
    render();
  }

  async function exportNow() {
    fill(exported, loadingLine());
    exporting.showModal();
    await outbox.flush();
    fill(exported, exportPanel(session.base));
  }

  function commands() {
    const region = queue.chosen;
    const isSeen = performance.now() - appeared > NOTICE_MS;
    const decisions = region && isSeen && {
      a: () => decide("accept", region.suggested),
      k: () => decide("change", region.given),
      x: () => decide("remove"),
      s: () => decide("skip"),
      f: () => region.better && !region.move && (session.move(region, region.better), render(true)),
      ...Object.fromEntries(region.alternatives.map((other, index) => [index + 1, () => decide("change", other.category)])),
    };
    return {
      ...decisions,
      ...arrows(grid, (step) => choose(queue.current + step)),
      b: () => (showCards(false), sheet.open(category ?? region?.suggested)),
      e: () => queue.reply && (showCards(false), editor.open((region ?? queue.regions.at(-1))?.image ?? session.run.first_image, region?.id)),
      c: change,
      n: () => forward.disabled || choose(queue.start + PAGE),
      p: () => back.disabled || choose(queue.start - PAGE),
      w() {
        whole = !whole;
        render();
      },
    };
  }

  /** Whether the key means something. */
  function press(key, shift) {
    const command = key === "u" ? undo : (editor.isOpen ? editor.commands(shift) : sheet.isOpen ? sheet.commands() : commands())[key];
    command?.();
    return Boolean(command);
  }

  function onKey(event) {
    keyboard = true;
    // For a moment, the focus may still be in a dialog that has closed.
    const isTyping = event.target.matches("select, input") && !event.target.closest("dialog");
    if (document.querySelector("dialog[open]") || isTyping || event.altKey) return;
    // On a keyboard without Latin letters, a key goes by its place.
    const key = (/^[ -~]/.test(event.key) ? event.key : event.code.replace(/^(Key|Digit)/, "")).toLowerCase();
    const chord = event.ctrlKey || event.metaKey;
    if (chord ? key !== "z" || event.shiftKey : event.repeat && !key.startsWith("arrow")) return;
    if (press(chord ? "u" : key, event.shiftKey)) event.preventDefault();
  }

  session.on("status", () => {
    undoButton.disabled = !session.history.length;
    const number = outbox.unsaved(outbox.error ? undefined : outbox.held());
    fill(unsaved, number > 0 && `${count(number, "decision")} in this browser ${number > 1 ? "are" : "is"} not saved yet, and will be missing from the export.`);
  });
  session.on("saved", ({ act, outcome: { stranded } }) => {
    const lost = act.decisions.find(({ id }) => stranded.includes(id));
    if (lost) fill(last, `${lost.region.id ? place(lost.region) : lost.region.image} is no longer in the dataset: the decision is kept, but not applied.`);
    if (outbox.waiting().length || sheet.isOpen) return;
    queue.refresh(true);
    if (editor.isOpen) editor.refresh();
  });
  addEventListener("keydown", onKey, { signal });
  addEventListener("pointerdown", () => (keyboard = false), { signal });
  const polling = setInterval(lookAgain, POLL_MS);
  signal.addEventListener("abort", () => clearInterval(polling));
  outbox.flush();
  restart();
  return h(
    "div.review",
    h(
      "div.toolbar",
      h("div.title", h("h1", session.run.title), notices.progress),
      filters,
      h("div.fields.last", field("Your name", author), sheetButton, undoButton, button("Export…", exportNow)),
    ),
    notices.alerts,
    notices.lines,
    singly,
    sheet.element,
    editor.element,
    picker.element,
    exporting,
  );
}
