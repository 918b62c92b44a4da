// A sheet of regions with one suggested class. The odd ones are clicked out, and one key accepts the rest.
// Those that were clicked out stay undecided: they are handed back, to be named one by one.

import { keyed, named, place } from "./cards.js";
import { button, count, fill, h, loadingLine } from "./dom.js";

const SIZE = 40;
// A key that comes sooner after a sheet appeared was meant for the last one.
const GLANCE_MS = 600;

/** `onClose(odd)` gets the regions that were clicked out. */
export function createSheet(session, pictures, picker, onClose) {
  const [title, tiles, accept] = [h("h2"), h("div.tiles", { onshown: showCount }), h("span")];
  const acceptButton = keyed("A", accept, acceptRest, { class: "keyed primary" });
  const hint = h("p.muted", "Click the ones that do not belong. You will name those one by one afterwards.");
  const bar = h("div.row.pager", acceptButton, keyed("C", "Another class…", chooseClass), keyed("B", "Back to one by one", close, { class: "keyed last" }));
  const element = h("section.stack.sheet", { "aria-label": "Sheet", hidden: true }, h("div.row", title, hint), tiles, bar);
  const odd = new Map();
  let category, regions = [], ticket, failed = false, glance = null;

  const isOut = (region) => odd.has(region.id);
  /** Nobody accepts what they have not seen. */
  const accepted = () => regions.filter((region, at) => !isOut(region) && tiles.children[at].querySelector("img"));
  const isReady = () => regions.length > 0 && !glance && !tiles.querySelector(".picture:empty");

  function showCount() {
    fill(accept, `Accept ${count(accepted().length)} as `, named(category));
    acceptButton.disabled = !isReady();
  }

  function tile(region) {
    const toggle = () => {
      if (!odd.delete(region.id)) odd.set(region.id, region);
      made.ariaPressed = isOut(region);
      showCount();
    };
    const differs = region.given && region.given.name !== category.name;
    const content = [pictures.view(region), differs && h("span.differs", "given: ", named(region.given))];
    const made = button(content, toggle, { class: "tile", "aria-pressed": String(isOut(region)), "aria-label": `Leave out ${place(region)}`, title: place(region) });
    return made;
  }

  function show(shown, ofClass) {
    [regions, category] = [shown, ofClass];
    pictures.prefer(regions);
    // Fewer tiles are larger.
    tiles.style.setProperty("--tile", `${Math.min(59 / Math.sqrt(regions.length), 19)}%`);
    clearTimeout(glance);
    glance = setTimeout(() => ((glance = null), showCount()), GLANCE_MS);
    fill(title, category ? ["Suggested as ", named(category)] : "Sheet");
    const none = h("div.empty", h("h2", category ? "No more regions are suggested as this class" : "No open region has a suggested class"));
    fill(tiles, regions.length ? regions.map(tile) : none);
    showCount();
    tiles.querySelector("button")?.focus({ preventScroll: true });
  }

  /** With `orAnother`, a class that has no regions left gives way to the commonest. */
  async function load(wanted, orAnother) {
    const own = (ticket = {});
    [regions, category] = [[], wanted];
    fill(tiles, loadingLine());
    showCount();
    await session.outbox.flush();
    const reply = await session.ask({ sheet: true, category: wanted, passed: [...odd.keys(), ...session.unsaved()], count: SIZE });
    if (ticket !== own || (failed = !reply)) return;
    if (!reply.dealt.length && wanted && orAnother) return load(null);
    show(reply.dealt, reply.dealt[0]?.suggested ?? wanted);
  }

  function acceptRest() {
    if (!isReady()) return;
    const chosen = accepted();
    for (const region of regions) if (!chosen.includes(region)) odd.set(region.id, region);
    if (chosen.length) session.decide(chosen, "accept", category);
    load(category, true);
  }

  async function chooseClass() {
    const chosen = await picker.pick("Show a sheet of");
    if (chosen) load(chosen);
  }

  function close() {
    [ticket, element.hidden] = [null, true];
    onClose([...odd.values()]);
    odd.clear();
  }

  function move(step) {
    const at = [...tiles.children].indexOf(document.activeElement);
    tiles.children[Math.min(Math.max(at + step, 0), regions.length - 1)]?.focus();
  }

  return {
    element,
    get isOpen() {
      return !element.hidden;
    },
    open(wanted) {
      element.hidden = false;
      load(wanted, true);
    },
    /** After an undo. */
    restore(shown) {
      ticket = null;
      show(shown, shown[0].suggested);
    },
    /** Keeps these regions from being dealt to others, and the figures fresh. */
    refresh: () => (failed ? load(category) : regions.length > 0 && session.ask({ kept: regions.map(({ id }) => id), count: 0 })),
    commands: () => ({ a: acceptRest, c: chooseClass, b: close, escape: close, ...arrows(tiles, move) }),
  };
}

/** The arrow keys, as steps through a grid. */
export function arrows(grid, move) {
  const columns = getComputedStyle(grid).gridTemplateColumns.split(" ").length;
  const steps = { arrowleft: -1, arrowright: 1, arrowup: -columns, arrowdown: columns };
  return Object.fromEntries(Object.entries(steps).map(([key, step]) => [key, () => move(step)]));
}
