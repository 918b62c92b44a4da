// Fixing the boxes of one photo: adjust one, draw a missing one, rename or remove one. Each change is saved at once.

import { getBlob, getJson } from "./api.js";
import { createCanvas } from "./canvas.js";
import { keyed } from "./cards.js";
import { attempt, errorLine, fill, h } from "./dom.js";

const [GIVE_UP_SECONDS, NUDGING_MS] = [30, 500];
const STEPS = { arrowleft: [-1, 0], arrowright: [1, 0], arrowup: [0, -1], arrowdown: [0, 1] };
const HINT = "Drag a box or its edges to adjust it. Drag elsewhere, or with Shift, to draw a missing one. Scroll to zoom.";

/** `regionOf(id)` gives a region that the review has on its cards. */
export function createEditor(session, picker, { regionOf, onClose }) {
  const canvas = createCanvas({ onPick: pick, onMove: move, onDraw: draw });
  const [title, problem] = [h("h2"), errorLine()];
  const keys = { c: "Rename…", x: "Remove", w: "Zoom", p: "Previous photo", n: "Next photo", e: "Back to the cards" };
  const buttons = Object.fromEntries(Object.entries(keys).map(([key, text]) => [key, keyed(key.toUpperCase(), text, () => commands()[key]())]));
  const bar = h("div.row", Object.values(buttons));
  const element = h("section.stack.editor", { "aria-label": "Boxes", hidden: true }, h("div.row", title, h("p.muted", HINT)), problem, canvas.element, bar);
  let photo, chosen, ticket, nudging, pending = 0, acting = Promise.resolve(), wanted;

  const get = (read, path, query) => read(`${session.base}/${path}?${new URLSearchParams(query)}`, { seconds: GIVE_UP_SECONDS });

  function show() {
    canvas.show(photo?.boxes ?? [], chosen);
    buttons.c.disabled = buttons.x.disabled = !chosen;
    [buttons.p.disabled, buttons.n.disabled] = [photo?.previous == null, photo?.next == null];
  }

  function open(image, id) {
    settle();
    const own = (ticket = {});
    [photo, chosen, wanted, element.hidden] = [null, null, [image, id], false];
    fill(title, h("bdi", image));
    canvas.element.ariaBusy = "true";
    show();
    return attempt(problem, async () => {
      await acting.then(session.outbox.flush);
      const loaded = await get(getJson, "boxes", { image });
      if (ticket !== own) return;
      // A photo that cannot be shown must not block the way to the next.
      photo = { previous: loaded.previous, next: loaded.next, boxes: [] };
      show();
      const blob = await get(getBlob, "photo", { image });
      if (ticket !== own) return;
      await canvas.load(blob, loaded.size_wh);
      if (ticket !== own) return;
      [photo, chosen, wanted, canvas.element.ariaBusy] = [loaded, loaded.boxes.find((box) => box.id === id), null, null];
      show();
      element.scrollIntoView({ block: "nearest" });
    });
  }

  /** Take in what has been saved, by anybody, unless the user has gone on meanwhile. */
  async function refresh() {
    if (wanted) return problem.textContent && open(...wanted);
    const [own, began] = [ticket, session.outbox.edition];
    const isQuiet = () => !pending && !session.outbox.waiting().length && !canvas.isDragging && !nudging && !picker.element.open;
    const loaded = isQuiet() && (await get(getJson, "boxes", { image: photo.image }).catch(() => null));
    if (!loaded || ticket !== own || session.outbox.edition !== began || !isQuiet()) return;
    // Boxes keep their meaning only on the picture that is shown.
    if (loaded.seen !== photo.seen) return open(photo.image, chosen?.id);
    [photo, chosen] = [loaded, loaded.boxes.find(({ id }) => id === chosen?.id)];
    show();
  }

  /** Acts keep their order, although a region's card may have to be fetched first. */
  function inTurn(act) {
    pending++;
    acting = acting.then(act).catch((error) => fill(problem, `That change is not saved. ${error.message}`)).finally(() => pending--);
  }

  const withRegion = (box, act) => inTurn(async () => act(regionOf(box.id) ?? (box.region ??= await get(getJson, `regions/${box.id}`))));

  function pick(box) {
    settle();
    chosen = box;
    if (!wanted) fill(problem);
    show();
  }

  /** A drawn box is changed by erasing it and drawing it again. */
  function redraw(box, changes) {
    const [drawnOn, drawn] = [photo, changes && { ...Object.assign(box, changes) }];
    inTurn(() => (box.id = session.draw(drawnOn, drawn, box.id)));
  }

  function move(box_xyxy, box = chosen) {
    if (box.kind === "drawn") redraw(box, { box_xyxy });
    else withRegion(Object.assign(box, { box_xyxy }), (region) => (box.move = session.move(region, box_xyxy, box.move)));
    show();
  }

  /** Arrow keys that follow each other are one move. */
  function nudge(steps, resize) {
    if (!chosen) return canvas.pan(steps);
    const box = canvas.nudged(steps, resize);
    if (box[2] - box[0] < 1 || box[3] - box[1] < 1) return;
    chosen.box_xyxy = box;
    clearTimeout(nudging);
    nudging = setTimeout(settle, NUDGING_MS);
    show();
  }

  function settle() {
    if (!nudging) return;
    nudging = clearTimeout(nudging);
    move(chosen.box_xyxy);
  }

  async function draw(box_xyxy) {
    if (wanted) return;
    pick({ box_xyxy, kind: "drawn" });
    const [box, category] = [chosen, await picker.pick("Name the new box", true)];
    if (category) {
      redraw(box, { category, name: category.name });
      photo.boxes.push(box);
    }
    pick(null);
  }

  async function rename() {
    settle();
    const box = chosen;
    const category = await picker.pick("Change the label to", true);
    if (!box || !category) return;
    if (box.kind === "drawn") redraw(box, { category });
    else decide(box, "change", category);
    box.name = category.name;
    pick(box);
  }

  function decide(box, action, category) {
    withRegion(box, (region) => {
      session.decide([Object.assign(region, { basis: box.decision })], action, category, { inPlace: true });
      box.decision = region.decision.id;
    });
  }

  function remove() {
    if (!chosen) return;
    settle();
    if (chosen.kind === "drawn") redraw(chosen);
    else decide(chosen, "remove");
    photo.boxes = photo.boxes.filter((box) => box !== chosen);
    pick(null);
  }

  function close() {
    settle();
    [ticket, element.hidden] = [null, true];
    onClose();
  }

  const commands = (shift) => ({
    ...Object.fromEntries(Object.entries(STEPS).map(([key, steps]) => [key, () => nudge(steps, shift)])),
    c: rename,
    x: remove,
    delete: remove,
    w: canvas.toggleZoom,
    p: () => photo?.previous != null && open(photo.previous),
    n: () => photo?.next != null && open(photo.next),
    e: close,
    escape: close,
  });

  return {
    element,
    open,
    refresh,
    commands,
    get isOpen() {
      return !element.hidden;
    },
    /** Resolves once all that the user has done is in the outbox. */
    finish: () => (settle(), acting),
  };
}
