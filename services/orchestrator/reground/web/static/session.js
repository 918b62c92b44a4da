// One person's review of one run: who they are, what they have done, and what the server last said.
// It fires "status" when any of that changes, and "saved" when the server has taken an act.

import { call, getJson } from "./api.js";
import { createOutbox, newId } from "./outbox.js";

const AUTHOR = "reground.author";
const [SLOW_MS, GIVE_UP_SECONDS, IDLE_MS, REMEMBERED_ACTS] = [6000, 90, 120_000, 20];

export async function openSession(id, signal) {
  const base = `web/runs/${id}`;
  const run = await getJson(base, { signal });
  const viewer = (sessionStorage["reground.viewer"] ??= newId());
  const historyKey = `reground.history.${run.key}`;
  const history = JSON.parse(sessionStorage[historyKey] ?? "[]");
  const events = new EventTarget();
  const fire = (name, detail) => events.dispatchEvent(new CustomEvent(name, { detail }));
  const outbox = createOutbox(base, run.key, signal, () => fire("status"), (act, outcome) => fire("saved", { act, outcome }));
  const typed = new Set();
  let touched = Date.now();
  if (!run.author) localStorage[AUTHOR] ??= `guest ${newId().slice(0, 4)}`;

  function remember() {
    try {
      sessionStorage[historyKey] = JSON.stringify(history.slice(-REMEMBERED_ACTS));
    } catch {
      sessionStorage.removeItem(historyKey);
    }
  }

  function fail(error) {
    session.error = error;
    fire("status");
  }

  const about = ({ id, seen, image, region_id }, what) => ({ id: newId(), ...what, region: { id, seen, image, region_id } });
  const shown = ({ id, action, category, to_xyxy }) => ({ id, action, category, to_xyxy, author: session.author });

  /** An act that is made `inPlace` leaves the chosen card as it is, also when it is undone. */
  function act(decisions, before, inPlace) {
    history.push({ author: session.author, ids: decisions.map(({ id }) => id), before, inPlace });
    remember();
    outbox.put({ author: session.author, decisions });
  }

  const session = {
    base,
    run,
    outbox,
    history,
    /** The ids of the regions that have a decision on its way. */
    unsaved: () => outbox.waiting().flatMap(({ decisions }) => decisions.flatMap(({ region }) => region.id ?? [])),
    author: localStorage[AUTHOR] ?? run.author,
    /** The counts, the proof and the problems, from the last reply. */
    standing: null,
    error: null,
    on: (name, listener) => events.addEventListener(name, ({ detail }) => listener(detail)),
    rename: (name) => (session.author = localStorage[AUTHOR] = name),

    classes() {
      const listed = new Set(run.classes.map(({ name }) => name));
      const own = new Set([...(session.standing?.own_classes ?? []), ...typed]).difference(listed);
      return [...run.classes, ...[...own].map((name) => ({ name, description: null }))];
    },

    /** Regions for the screen. */
    async ask(query) {
      const slow = setTimeout(fail, SLOW_MS, new Error("The server is slow to answer."));
      try {
        const json = { viewer, author: session.author, active: Date.now() - touched < IDLE_MS, ...query };
        const reply = await getJson(`${base}/regions`, { json, signal, seconds: GIVE_UP_SECONDS });
        if (reply.version !== run.version) Object.assign(run, await getJson(base, { signal }));
        if (!outbox.waiting().length) typed.clear();
        Object.assign(session, { standing: reply, error: null });
        fire("status");
        return reply;
      } catch (error) {
        if (!signal.aborted) fail(error);
        return null;
      } finally {
        clearTimeout(slow);
      }
    },

    /** Each decision is about the region as it was shown, and rests on the decision that the user saw. */
    decide(regions, action, category, { inPlace } = {}) {
      const before = regions.map((region) => ({ ...region }));
      const decisions = regions.map((region) => about(region, { action, category, based_on: region.basis }));
      regions.forEach((region, at) => Object.assign(region, { decision: shown(decisions[at]), basis: decisions[at].id }));
      if (action === "change") typed.add(category.name);
      act(decisions, before, inPlace);
    },

    /** Give a region another box. `basedOn` is the move that the user saw; the new one's id is returned. */
    move(region, to_xyxy, basedOn) {
      const [before, decision] = [{ ...region }, about(region, { action: "move", to_xyxy, based_on: basedOn })];
      region.move = shown(decision);
      act([decision], [before], true);
      return decision.id;
    },

    /** Draw a box on a photo, or take one away, or both. The new one's id is returned. */
    draw({ seen, image }, box, erased) {
      const added = box && about({ seen, image }, { action: "add", category: box.category, to_xyxy: box.box_xyxy });
      if (box) typed.add(box.category.name);
      act([erased && about({ seen, image }, { action: "erase", based_on: erased }), added].filter(Boolean), [], true);
      return added?.id;
    },

    /** Take back this tab's last act. It has its regions as they were `before`. */
    undo() {
      const last = history.pop();
      if (!last) return null;
      remember();
      outbox.put({ author: last.author, undo: last.ids });
      return last;
    },
  };

  for (const name of ["keydown", "pointerdown"]) addEventListener(name, () => (touched = Date.now()), { signal });
  const leave = () => call(`${base}/viewers/${viewer}`, { method: "DELETE", keepalive: true }).catch(() => {});
  addEventListener("pagehide", leave, { signal });
  signal.addEventListener("abort", leave);
  return session;
}
